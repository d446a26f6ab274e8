apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - engines.yaml
images:
  - {name: capsserve, newTag: 0.2.0-tensorrt}
patches:
  - path: deployment.yaml
  - target: {kind: HorizontalPodAutoscaler}
    patch: '[{"op": "replace", "path": "/spec/maxReplicas", "value": 4}]'
