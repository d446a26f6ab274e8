apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
images:
  - {name: capsserve, newTag: 0.2.0}
patches:
  - path: deployment.yaml
