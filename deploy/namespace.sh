#!/bin/sh
# Creates $TEMPORAL_NAMESPACE unless it exists. The server's port opens a little before it takes requests.
set -eu

for _ in $(seq 60); do
    # A describe would succeed a second too early: other calls remember for that long that a namespace was missing.
    if temporal workflow count --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1; then
        exit 0
    fi
    temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 720h || sleep 2
done
echo "create namespace $TEMPORAL_NAMESPACE: gave up" >&2
exit 1
