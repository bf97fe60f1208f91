# Turns the `redis` component into a primary and two replicas, each with a Sentinel beside it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - members.yaml
configMapGenerator:
  - name: redis
    behavior: merge
    files: [config/members.sh, config/start-member.sh, config/start-sentinel.sh]
patches:
  - path: redis.patch.yaml
  - path: predictor.patch.yaml
