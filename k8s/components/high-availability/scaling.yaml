apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: ticktree-predictor
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: ticktree-predictor}
  minReplicas: 3
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 50}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ticktree-predictor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: ticktree, app.kubernetes.io/component: predictor}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: ticktree-evaluator
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: ticktree-evaluator}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ticktree-evaluator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: ticktree, app.kubernetes.io/component: evaluator}
