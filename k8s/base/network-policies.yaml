apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nothing-but-dns
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [ticktree, ticktree-redis]}
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clients
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ticktree}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {ticktree-client: "true"}
      ports:
        - port: grpc
