apiVersion: apps/v1
kind: Deployment
metadata:
  name: ticktree-predictor
spec:
  template:
    spec:
      containers:
        - name: server
          env:
            - name: TICKTREE_STORE
              value: redis://redis:6379
