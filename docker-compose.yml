# `make up` generates the secrets and starts this; `make up PROFILE=demo` adds simulated prices.
name: ticktree

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:mode=1777"]
  logging: {driver: local}

x-ticktree: &ticktree
  <<: *confined
  build: .
  stop_grace_period: 20s

x-access: &access
  TICKTREE_TLS_CERT_FILE: /run/secrets/tls.crt
  TICKTREE_TLS_KEY_FILE: /run/secrets/tls.key
  TICKTREE_TOKENS_FILE: /run/secrets/tokens

x-checks: &checks
  interval: 5s
  timeout: 5s
  start_period: 120s

services:
  redis:
    <<: *confined
    image: redis:8.8-alpine
    user: redis
    entrypoint: [sh, /etc/redis/start-redis.sh]
    volumes:
      - redis:/data
      - ./k8s/components/redis/config:/etc/redis:ro
    secrets: [redis.password]
    networks: [store]
    healthcheck:
      <<: *checks
      test: [CMD, sh, /etc/redis/ping.sh, "6379"]

  predictor:
    <<: *ticktree
    command: [predictor, --listen, "0.0.0.0:50051", --metrics-listen, "0.0.0.0:9051"]
    environment:
      <<: *access
      TICKTREE_STORE: redis://redis:6379
      TICKTREE_STORE_PASSWORD_FILE: /run/secrets/redis.password
    secrets: [tls.crt, tls.key, tokens, redis.password]
    networks: [default, store]
    ports: ["127.0.0.1:50051:50051"]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://localhost:9051/readyz')"]

  evaluator:
    <<: *ticktree
    command: [evaluator, --listen, "0.0.0.0:50052", --metrics-listen, "0.0.0.0:9052"]
    environment: *access
    secrets: [tls.crt, tls.key, tokens]
    ports: ["127.0.0.1:50052:50052"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://localhost:9052/readyz')"]

  feed:
    <<: *ticktree
    profiles: [demo]
    command: [simulate, --predictor, "predictor:50051", --evaluator, "evaluator:50052"]
    environment:
      TICKTREE_CA_FILE: /run/secrets/ca.crt
      TICKTREE_TOKEN_FILE: /run/secrets/admin.token
    secrets: [ca.crt, admin.token]
    depends_on:
      predictor: {condition: service_healthy}
      evaluator: {condition: service_healthy}

  # It has no login and holds positions, so its port is not published: use Grafana.
  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - prometheus:/prometheus
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
    secrets: [ca.crt, prometheus.token]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, "-", "http://localhost:9090/-/ready"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana.password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - grafana:/var/lib/grafana
      - ./monitoring/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./monitoring/grafana/dashboards:/etc/grafana/dashboards:ro
    secrets: [grafana.password]
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:3000/api/health"]

networks:
  store: {internal: true}

volumes:
  redis:
  prometheus:
  grafana:

secrets:
  admin.token: {file: .secrets/admin.token}
  ca.crt: {file: .secrets/ca.crt}
  grafana.password: {file: .secrets/grafana.password}
  prometheus.token: {file: .secrets/prometheus.token}
  redis.password: {file: .secrets/redis.password}
  tls.crt: {file: .secrets/tls.crt}
  tls.key: {file: .secrets/tls.key}
  tokens: {file: .secrets/tokens}
