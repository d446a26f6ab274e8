# For KServe 0.16 or later. Earlier releases call this mode RawDeployment.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: digits
  annotations:
    serving.kserve.io/deploymentMode: Standard
    serving.kserve.io/autoscalerClass: hpa
spec:
  predictor:
    minReplicas: 2
    maxReplicas: 10
    scaleMetric: cpu
    scaleTarget: 60
    automountServiceAccountToken: false
    enableServiceLinks: false
    terminationGracePeriodSeconds: 45
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      runAsGroup: 10001
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: kserve-container
        image: capsserve:0.2.0
        # KServe routes to the first port, and knows a gRPC port by its name.
        ports:
          - {name: http, containerPort: 3000, protocol: TCP}
          - {name: grpc, containerPort: 8001, protocol: TCP}
        env:
          - name: CAPSSERVE_API_KEY
            valueFrom:
              secretKeyRef: {name: capsserve, key: api-key}
          - {name: PROTOCOL, value: v2}  # For KServe, which otherwise takes the container to speak v1.
          - {name: CAPSSERVE_MODEL, value: digits}
          - {name: CAPSSERVE_WORKERS, value: "2"}
          - {name: CAPSSERVE_SHUTDOWN_DELAY, value: "5"}
        resources:
          requests: {cpu: "2", memory: 2Gi}
          limits: {cpu: "2", memory: 2Gi}
        startupProbe:
          httpGet: {path: /v2/health/ready, port: 3000}
          periodSeconds: 2
          failureThreshold: 60
        readinessProbe:
          httpGet: {path: /v2/health/ready, port: 3000}
          periodSeconds: 5
          timeoutSeconds: 3
        livenessProbe:
          httpGet: {path: /v2/health/live, port: 3000}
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
