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
            - {name: CAPSSERVE_WORKERS, value: "2"}
          # The server sizes its threads by the CPU limit. Pictures being decoded may take 1 GiB of the memory.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
