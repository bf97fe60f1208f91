#!/bin/sh
# Start Redis in the role that the Sentinels give it.
set -eu
. /etc/redis/members.sh

# A primary that starts empty wipes its replicas. So one that has lost its volume waits for a
# failover, unless the others are empty too, as in a new installation.
may_lead() {
    [ -d /data/appendonlydir ] && return 0
    for other in $members; do
        [ "$other" = "$MEMBER" ] || [ "$(ask "$other" 6379 dbsize)" = 0 ] || return 1
    done
}

set -- --replica-announce-ip "$MEMBER" --min-replicas-to-write 1 --repl-diskless-sync-delay 0 \
    --repl-backlog-size 64mb
while :; do
    primary=$(agreed_primary)
    if [ "$primary" = "$MEMBER" ]; then
        may_lead && exec sh /etc/redis/start-redis.sh "$@"
        echo "This member has no data, so it waits for the others to be empty or to take over."
    elif [ -n "$primary" ]; then
        exec sh /etc/redis/start-redis.sh "$@" --replicaof "$primary" 6379
    else
        echo "Waiting for two Sentinels to agree on the primary."
    fi
    sleep 1
done
