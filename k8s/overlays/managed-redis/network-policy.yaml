apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: store
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ticktree, app.kubernetes.io/component: predictor}
  policyTypes: [Egress]
  egress:
    # Add `to: [{ipBlock: {cidr: …}}]` to narrow this to your Redis's network.
    - ports:
        - {port: 6379, endPort: 6380}
