# The cpu overlay, serving a model repository. A new version reaches running pods without a rollout of the pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../cpu
  - models.yaml
patches:
  - path: deployment.yaml
