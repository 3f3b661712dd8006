#!/usr/bin/env bash
# Times what grows with the data, on three peers on loopback, under Linux.
#
#   bench/scale.sh PEER_PROGRAM KEYS [rates]
#
# With "rates" it stops after the puts, the gets, the listings, the memory and a restart.
# It needs curl. It leaves out the short listings for a program that has none, as at data format 2.
set -euo pipefail
peer=$1 keys=$2 dir=$(mktemp -d)
declare -A pid
trap 'kill -9 "${pid[@]}" 2>/dev/null; wait 2>/dev/null; rm -rf "$dir"' EXIT
export PEER_DATA=$dir/1

up() {
  "$peer" up --data "$dir/$1" --listen 127.0.0.1:0 --api 127.0.0.1:0 "${@:2}" >>"$dir/log" 2>&1 &
  pid[$1]=$!
  until "$peer" status --data "$dir/$1" --json 2>/dev/null | grep -q '"ready": *true'; do kill -0 $!; sleep 0.02; done
}
join() {
  up "$1" --join "$("$peer" invite 2>/dev/null)"
  "$peer" status --ring --wait >/dev/null 2>&1
}
end() { kill -9 "${pid[$1]}"; wait "${pid[$1]}" 2>/dev/null || true; unset "pid[$1]"; }
restart() { end 1; up 1; "$peer" put restarted yes; }
timed() { TIMEFORMAT="$1: %1R s"; time "${@:2}" >/dev/null; }
# Prints the median of 201 listings over one connection, without the start of a program.
listing() {
  local api urls=()
  [[ $("$peer" help list) == *--limit* ]] || return 0
  api=$("$peer" status --json | sed -n 's/.*"api": *"\([^"]*\)".*/\1/p')
  for _ in $(seq 201); do urls+=(-o "$dir/listed" "http://${api#http://}/v1/keys?$2"); done
  curl -sSf --noproxy '*' -H @- -w '%{time_total}\n' "${urls[@]}" <<<"Authorization: Bearer $(cat "$dir/1/token")" |
    sort -n | awk -v what="$1" 'NR == 101 { printf "%s: %.2f ms\n", what, $1 * 1000 }'
  [ "$(grep -o '"key"' "$dir/listed" | wc -l)" -eq 50 ] || { echo "it did not find 50 keys" >&2; exit 1; }
}

up 1; join 2; join 3
for i in $(seq 50); do "$peer" put "config/$i" value >/dev/null; done
listing "list 50 keys, alone" prefix=config/
: >"$dir/rates"
"$peer" bench kv --keys "$keys" --callers 64 >"$dir/rates" &
pid[bench]=$!
until grep -q '^get' "$dir/rates"; do kill -0 $!; sleep 0.02; done
end bench # before it has removed more than a few of its keys
cat "$dir/rates"
listing "list 50 keys, among $keys" prefix=config/
listing "list the first 50 of $keys" 'prefix=peer-bench/&limit=50'
grep -E 'RssAnon|VmRSS' "/proc/${pid[1]}/status"
du -sh "$dir/1" 2>/dev/null | cut -f1 || true # compaction removes files meanwhile
timed "restart after kill -9" restart
[ "${3:-}" != rates ] || exit 0
timed list "$peer" list
timed export "$peer" export "$dir/export"
timed "import over the same keys" "$peer" import --overwrite "$dir/export"
timed "a fourth peer's join, until settled" join 4
for i in 1 2 3 4; do end "$i"; rm -r "${dir:?}/$i"; done
up 1; join 2; join 3
timed "import into an empty ring" "$peer" import "$dir/export"
