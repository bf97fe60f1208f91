apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: ticktree-redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: ticktree-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ticktree-redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8.8-alpine
          command: [sh, /etc/redis/start-redis.sh]
          ports:
            - {name: redis, containerPort: 6379}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 6Gi}
          # No liveness probe: a Redis that is loading or waiting for its primary must be left to it.
          readinessProbe:
            exec: {command: [sh, /etc/redis/ping.sh, "6379"]}
            periodSeconds: 5
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: password, mountPath: /run/secrets, readOnly: true}
      volumes:
        - name: config
          configMap: {name: redis}
        - name: password
          secret: {secretName: ticktree-redis, defaultMode: 288}  # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: store
spec:
  podSelector: &store-users
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [ticktree, ticktree-redis]}
      - {key: app.kubernetes.io/component, operator: NotIn, values: [evaluator]}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: *store-users
      ports: &store-ports
        - port: 6379
        - port: 26379
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: ticktree-redis}
      ports: *store-ports
