apiVersion: apps/v1
kind: Deployment
metadata:
  name: capsserve
spec:
  template:
    spec:
      containers:
        - name: capsserve
          env:
            - {name: CAPSSERVE_MODEL_REPOSITORY, value: /models}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: capsserve-models}
