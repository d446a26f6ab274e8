# For KubeRay 1.5.1 or later. Put the pictures in /data/pictures, on a volume that every node can mount.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: capsserve-score
spec:
  # Exit code 3 says that the table is complete and lists some unreadable files. A retry would not fix those.
  entrypoint: >-
    capsserve score /data/pictures --out /data/scores.parquet --resume --runner ray --address auto || [ $? = 3 ]
  # This mode hands the entrypoint to Ray as written. The default passes it through a second shell.
  submissionMode: HTTPMode
  # Each retry gets a new cluster, and goes on from the progress file beside the table.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: 2.61.0
    # This Ray does not start without a token. KubeRay makes one, and hands it to every node.
    authOptions: {mode: token}
    headGroupSpec:
      # The head lists the folder and writes the table, and scores nothing.
      rayStartParams: {num-cpus: "0"}
      template: &pod
        spec:
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: ray
              image: capsserve:0.2.0-ray
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {cpu: "4", memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: capsserve-data}
    workerGroupSpecs:
      - groupName: scorers
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template: *pod
