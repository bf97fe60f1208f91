# One pod of each service and one Redis, small enough for a single node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ticktree
resources:
  - ../../base
components:
  - ../../components/redis
patches:
  - target: {kind: Deployment|StatefulSet}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources/requests
        value: {cpu: 250m, memory: 384Mi}
