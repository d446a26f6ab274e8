# The first pod on each kind of GPU builds the TensorRT engines, and later pods load them from here.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: capsserve-engines
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}
