# Both services, without a store: an overlay adds Redis or names a managed one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ticktree
resources:
  - namespace.yaml
  - predictor.yaml
  - evaluator.yaml
  - network-policies.yaml
patches:
  - path: server.patch.yaml
    target: {kind: Deployment}
