#!/bin/sh
# wire.sh HOST...: joins new hosts by a bridge. It is the first process of new
# namespaces, and everything in them ends when its standard input closes.
set -eu
[ $$ = 1 ] || exit 2

mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mkdir /run/uts /run/tmp
echo "127.0.0.1 localhost" >/run/hosts
mount --bind /run/hosts /etc/hosts
ip link add switch up type bridge

number=0
for host; do
  number=$((number + 1))
  address=10.0.0.$number
  echo "$address $host" >>/run/hosts
  mkdir "/run/tmp/$host"
  touch "/run/uts/$host"
  unshare --uts="/run/uts/$host" hostname "$host"
  ip netns add "$host"
  ip link add "$host" up master switch type veth peer name eth0 netns "$host"
  ip -n "$host" address add "$address/24" dev eth0
  ip -n "$host" link set lo up
  ip -n "$host" link set eth0 addrgenmode none up
done

echo ready
# Ignoring SIGCHLD reaps the orphans that come to this process.
exec env --ignore-signal=CHLD cat
