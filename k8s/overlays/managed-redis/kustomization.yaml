# Replicated services, on a Redis that someone else runs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ticktree
resources:
  - ../../base
  - network-policy.yaml
components:
  - ../../components/high-availability
patches:
  - path: predictor.patch.yaml
