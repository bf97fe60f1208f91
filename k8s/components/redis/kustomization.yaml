# One durable Redis. docker-compose.yml uses the same config/ folder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - redis.yaml
configMapGenerator:
  - name: redis
    files: [config/redis.conf, config/start-redis.sh, config/ping.sh]
patches:
  - path: predictor.patch.yaml
