apiVersion: apps/v1
kind: Deployment
metadata:
  name: capsserve
spec:
  # No `replicas`: the autoscaler owns the count, and each `apply` would reset it.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      automountServiceAccountToken: false
      # The links to our own Services would be variables named like settings, such as CAPSSERVE_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: capsserve}
      containers:
        - name: capsserve
          image: capsserve
          ports:
            - {name: http, containerPort: 3000}
            - {name: grpc, containerPort: 8001}
          env:
            - name: CAPSSERVE_API_KEY
              valueFrom:
                secretKeyRef: {name: capsserve, key: api-key}
            # Time for every node to learn that a stopping pod gets no more requests.
            - {name: CAPSSERVE_SHUTDOWN_DELAY, value: "5"}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # Patient, because restarting a busy pod only passes its load to the others.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
