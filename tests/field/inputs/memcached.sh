#!/bin/bash -e
memcached -u nobody -l 127.0.0.1 -p "$PORT" -t 2 &
until exec 3<> "/dev/tcp/127.0.0.1/$PORT"; do sleep 0.01; done 2> /dev/null
awk '{ printf "set %s 0 0 %d\r\n%s\r\n", $1 $2, length, $0 } END { print "quit\r" }' words.txt >&3 &
uniq -c <&3
kill %1
wait %1
