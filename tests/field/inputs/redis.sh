#!/bin/sh -e
redis-server --bind 127.0.0.1 --port "$PORT" --save '' > /dev/null &
until redis-cli -p "$PORT" ping 2> /dev/null; do sleep 0.01; done
redis-benchmark -h 127.0.0.1 -p "$PORT" -n 10000 -c 4 -t incr,lpush -q > /dev/null
redis-cli -p "$PORT" llen mylist
redis-cli -p "$PORT" shutdown
wait $!
