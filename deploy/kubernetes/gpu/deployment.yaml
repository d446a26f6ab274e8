apiVersion: apps/v1
kind: Deployment
metadata:
  name: capsserve
spec:
  progressDeadlineSeconds: 1200
  # A surge would wait for a spare GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: capsserve
          # HTTP and decoding run on the CPU, so it is what fills up first and what the autoscaler watches.
          env:
            - {name: CAPSSERVE_WORKERS, value: "2"}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi, nvidia.com/gpu: 1}
          # Ten minutes, for a start that has to build the engines.
          startupProbe:
            failureThreshold: 300
          volumeMounts:
            - {name: engines, mountPath: /cache}
      volumes:
        - name: engines
          persistentVolumeClaim: {claimName: capsserve-engines}
