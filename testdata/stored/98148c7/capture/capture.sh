#!/bin/sh
# Writes the fixtures in the directory above. It needs redis-server, and port 23981.
set -eu
cd "$(dirname "$0")/.."
old=$(mktemp -d)
git -C ../../.. archive 98148c7 | tar -x -C "$old"
cp -r capture "$old"
go build -C "$old" -o bin/ . ./capture
export PATH="$old/bin:$PATH" RLOCK_CONFIG="$PWD/config.yaml" RLOCK_LOCAL_DIR="$old/local"
redis-server --bind 127.0.0.1 --port 23981 --requirepass s3cret --save '' >/dev/null &
server=$!
trap 'kill $server; rm -r "$old"' EXIT
sleep 3

# start runs rlock in the background, and gives it time to get the lock or join the queue.
start() {
	rlock "$@" &
	started="$! ${started-}"
	sleep 0.5
}

# save freezes the callers, so that no renewal comes between the keys and what is shown of them.
save() {
	for pid in ${started-}; do kill -STOP "$pid"; done
	capture dump "$1" >"$1.keys"
	rlock inspect "$1" --json >"$1.inspect.json"
	rlock history "$1" --json >"$1.history.json"
	for pid in ${started-}; do kill -CONT "$pid" && kill "$pid" && { wait "$pid" || true; }; done
	started=
}

rm -f token
rlock acquire detached --ttl 1h --token-file token --reason 'release 42' --label team=web --label 'note=a "b" é'
save detached

start run live --ttl 1h --reason 'nightly backup' --label team=ops -- sleep 60
save live

capture brief brief
save brief

rlock acquire queue --ttl 1h --token head
start run queue --ttl 1h --wait forever --reason first -- true
start acquire queue --ttl 1h --wait forever --shared --token second --label place=2
save queue

for slot in 1 2 3; do rlock acquire pool --ttl 1h --limit 4 --token "slot-$slot"; done
rlock release pool --token slot-2
save pool

for reader in 1 2; do rlock acquire shared --ttl 1h --shared --token "reader-$reader"; done
save shared

rlock run marker --once-per 1d -- true
save marker

rlock run history --once-per 1d --reason succeeds -- true
for _ in 1 2; do rlock run history --once-per 1d -- true; done
rlock run history --reason fails -- sh -c 'exit 7' || true
echo '#!/no/such/shell' >"$old/bin/broken" && chmod +x "$old/bin/broken"
rlock run history --reason 'cannot start' -- broken || true
rlock acquire history --ttl 1h --token released
for _ in 1 2 3; do rlock run history -E 0 -- true; done
rlock release history --token released --reason done
rlock run history --reason hangs -- sleep 60 &
sleep 0.5
rlock release history --force --reason hung
capture undone history
rlock acquire history --ttl 100ms --reason lapses
sleep 0.2
rlock acquire history --ttl 1h --reason holds
save history

rlock acquire local --local --ttl 1h --token on-this-machine --reason 'no Redis'
rlock run local-turn --local --once-per 1d -- true
rlock inspect local --local --json >local.inspect.json
rlock history local --local --json >local.history.json
until grep -q finished "$old/local/keys"; do sleep 1; done
cp "$old/local/keys" local.snapshot
echo "$(date +%s)000" >captured
