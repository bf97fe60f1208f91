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
              value: redis+sentinel://redis-0:26379,redis-1:26379,redis-2:26379/ticktree
