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
manifests=$(kubectl kustomize "k8s/overlays/$overlay")
install() { printf '%s\n' "$manifests" | sed "s|image: ticktree$|image: $image|" | apply -f - "$@"; }

# Predictors of two stored formats must not run together: the newer one's first write to an
# instrument ends the live feeds on the older ones.
format=$(sed -n 's/^ *ticktree-format: "\(.*\)"$/\1/p' k8s/base/predictor.yaml)
others="app.kubernetes.io/name=ticktree,app.kubernetes.io/component=predictor"
others="$others,ticktree-format!=$format"
running=$(kubectl get deployment --namespace ticktree --selector "$others" -o name)
if [ -n "$running" ]; then
    echo "The stored format changes, so the predictors will stop before the new ones start."
    # The evaluator has the same image. It shows that the image runs, before anything is stopped.
    install --selector app.kubernetes.io/component=evaluator
    kubectl rollout status deployment/ticktree-evaluator --namespace ticktree
    kubectl delete "$running" --namespace ticktree
fi
kubectl wait pod --for=delete --namespace ticktree --selector "$others" --timeout=5m
install
if [ -n "$monitoring" ]; then apply -k k8s/monitoring; fi
