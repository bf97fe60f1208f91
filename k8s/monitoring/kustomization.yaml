# The monitoring component alone, to apply beside any overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ticktree
components:
  - ../../monitoring
