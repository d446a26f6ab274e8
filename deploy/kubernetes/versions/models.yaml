# NAME/VERSION/ on this volume is a bundle. ../publish.yaml adds one.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: capsserve-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}
