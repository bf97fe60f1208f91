#!/bin/sh
# Start Sentinel with what it had learned before, and with today's settings and password.
set -eu
. /etc/redis/members.sh
config=/data/sentinel.conf
umask 077

learned=$(grep -E '^sentinel (monitor|myid|known-|[a-z]+-epoch)' $config 2>/dev/null || true)
if [ -z "$learned" ]; then
    primary=$(agreed_primary)
    # An identity that outlives the volume, or else the others would count this member twice.
    learned="sentinel monitor ticktree ${primary:-${members%% *}} 6379 2
sentinel myid $(printf %s "$MEMBER" | sha1sum | cut -c 1-40)"
fi

cat >$config.new <<END
bind 0.0.0.0
port 26379
requirepass "$REDISCLI_AUTH"
sentinel resolve-hostnames yes
sentinel announce-hostnames yes
sentinel announce-ip $MEMBER
$learned
sentinel auth-pass ticktree "$REDISCLI_AUTH"
sentinel down-after-milliseconds ticktree 2000
sentinel failover-timeout ticktree 10000
END
mv $config.new $config
exec redis-server $config --sentinel
