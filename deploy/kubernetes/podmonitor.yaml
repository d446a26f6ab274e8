# For the Prometheus Operator. The dashboard and the alerts expect the job to be named capsserve.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: capsserve
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: capsserve}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 15s
      authorization:
        credentials: {name: capsserve, key: api-key}
