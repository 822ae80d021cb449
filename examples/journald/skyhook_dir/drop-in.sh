#!/bin/sh
# Keeps the package's journald.conf on the host as a drop-in.
set -eu
wanted=$SKYHOOK_DIR/configmaps/journald.conf
drop_in=/etc/systemd/journald.conf.d/50-shoal.conf

case $1 in
  write) install -D -m 644 "$wanted" "$drop_in" ;;
  written) cmp "$wanted" "$drop_in" ;;
  remove) rm -f "$drop_in" ;;
  removed) test ! -e "$drop_in" ;;
  *) echo "unknown action $1" >&2; exit 2 ;;
esac
