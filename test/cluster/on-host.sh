#!/bin/sh
# on-host.sh HOST PROGRAM...: becomes PROGRAM, on a host that wire.sh made.
host=$1
shift
exec ip netns exec "$host" nsenter --uts="/run/uts/$host" \
  env TMPDIR="/run/tmp/$host" "$@"
