#!/bin/sh
# Install or upgrade Ticktree in kubectl's current cluster: deploy.sh OVERLAY IMAGE [monitoring]
set -eu
cd "$(dirname "$0")/.."
overlay=${1:-} image=${2:-} monitoring=${3:-}
if [ ! -f "k8s/overlays/$overlay/kustomization.yaml" ] || [ -z "$image" ]; then
    echo "Give IMAGE, and as OVERLAY one of:" $(ls k8s/overlays) >&2
    exit 2
fi

apply() { kubectl apply --server-side --warnings-as-errors "$@"; }

apply -f k8s/base/namespace.yaml
# An upgrade from another clone must not replace the credentials that are in use.
existing=$(kubectl get secret ticktree-server --namespace ticktree --ignore-not-found -o name)
if [ -z "$existing" ]; then
    sh scripts/generate_secrets.sh
    apply -k "${SECRETS_FOLDER:-.secrets}"
fi
kubectl kustomize "k8s/overlays/$overlay" | sed "s|image: ticktree$|image: $image|" | apply -f -
if [ -n "$monitoring" ]; then apply -k k8s/monitoring; fi
