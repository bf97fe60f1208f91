# Each pod has a Service of its own. A pod's name in a headless Service stops resolving while the
# pod is away, and a Sentinel that cannot resolve a name stalls just when it should fail over.
apiVersion: v1
kind: Service
metadata:
  name: redis-0
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: redis-0}
  ports:
    - {name: redis, port: 6379}
    - {name: sentinel, port: 26379}
---
apiVersion: v1
kind: Service
metadata:
  name: redis-1
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: redis-1}
  ports:
    - {name: redis, port: 6379}
    - {name: sentinel, port: 26379}
---
apiVersion: v1
kind: Service
metadata:
  name: redis-2
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: redis-2}
  ports:
    - {name: redis, port: 6379}
    - {name: sentinel, port: 26379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: redis
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ticktree-redis}
