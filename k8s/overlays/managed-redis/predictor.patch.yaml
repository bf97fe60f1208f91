# Put the address of your Redis here, and its password in .secrets/redis.password.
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
              value: rediss://redis.example.com:6379
