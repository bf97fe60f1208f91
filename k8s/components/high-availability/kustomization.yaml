# Several pods of each service, spread out, scaled by load and never all evicted at once.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaling.yaml
patches:
  - path: spread.patch.yaml
    target: {kind: Deployment}
