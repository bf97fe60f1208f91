# What both start scripts need to know about the three members. MEMBER names this one.
members="redis-0 redis-1 redis-2"
REDISCLI_AUTH=$(cat /run/secrets/redis.password)
export REDISCLI_AUTH

# ask HOST PORT COMMAND...: the reply, or nothing if there is none.
ask() {
    host=$1 port=$2
    shift 2
    timeout 3 redis-cli -h "$host" -p "$port" "$@" 2>/dev/null || true
}

# The primary that at least two Sentinels name, if there is one.
agreed_primary() {
    for member in $members; do
        ask "$member" 26379 sentinel get-master-addr-by-name ticktree | head -n 1
    done | grep -Fx "$(printf '%s\n' $members)" | sort | uniq -d
}
