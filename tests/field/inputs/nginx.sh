#!/bin/sh -e
cat > /tmp/nginx.conf <<END
daemon off; worker_processes 2; pid nginx.pid; events {}
http { access_log off; gzip on; gzip_types *; server { listen 127.0.0.1:$PORT; root .; } }
END
nginx -e stderr -p . -c /tmp/nginx.conf &
until curl -sI --noproxy '*' "http://127.0.0.1:$PORT/page.html" > /dev/null; do sleep 0.01; done
curl -s --noproxy '*' --compressed "http://127.0.0.1:$PORT/words.txt?[1-4]" | md5sum
kill -QUIT $!
wait $!
rm /tmp/nginx.conf
