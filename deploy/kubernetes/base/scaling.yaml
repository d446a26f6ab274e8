apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: capsserve
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: capsserve}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: capsserve
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: capsserve}
