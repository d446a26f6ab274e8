# Rolls out one version of a model to the pods of the versions overlay. Set the three variables, and `kubectl create` it.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: capsserve-publish-
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: publish
          image: capsserve:0.2.0
          env:
            - {name: BUNDLE, value: /data/runs/digits}
            - {name: NAME, value: digits}
            - {name: VERSION, value: "1"}
          # The copy has a name that the servers pass over until it is whole. An existing version is not replaced.
          command:
            - sh
            - -euc
            - |
              mkdir -p "/models/$NAME" && cd "/models/$NAME"
              rm -rf "$VERSION.copying"
              cp -r "$BUNDLE" "$VERSION.copying"
              mv -T "$VERSION.copying" "$VERSION"
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 128Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: models, mountPath: /models}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: capsserve-data}
        - name: models
          persistentVolumeClaim: {claimName: capsserve-models}
