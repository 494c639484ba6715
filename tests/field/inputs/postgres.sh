#!/bin/sh -e
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
as_nobody='setpriv --reuid=nobody --regid=nogroup --clear-groups'
if [ "$1" = init ]; then
	install -d -o nobody data
	exec $as_nobody initdb --no-sync --wal-segsize=1 -A trust -U postgres data
fi
export PGHOST=127.0.0.1 PGPORT="$PORT" PGUSER=postgres
$as_nobody postgres -D data -h 127.0.0.1 -k '' -F -c log_min_messages=panic &
until pg_isready -q; do sleep 0.01; done
psql -c 'create table t as select md5(i::text) from generate_series(1, 100000) i' \
	-c 'select count(distinct left(md5, 4)) from t'
kill $!
wait $!
