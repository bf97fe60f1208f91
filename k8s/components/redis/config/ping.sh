#!/bin/sh
# Succeeds if the Redis or Sentinel on this port has loaded its data and answers.
REDISCLI_AUTH=$(cat /run/secrets/redis.password) redis-cli -h localhost -p "$1" ping | grep -qx PONG
