#!/bin/sh
# remote-shell.sh HOST WORD...: mpirun's ssh. As with ssh, neither the
# environment nor a signal to the caller reaches the other host.
host=$1
shift
exec setsid --fork --wait env -i HOME="$HOME" PATH="$PATH" \
  "$(dirname "$0")/on-host.sh" "$host" sh -c "$*"
