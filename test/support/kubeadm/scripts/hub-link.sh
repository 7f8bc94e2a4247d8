#!/bin/bash
# hub-link.sh create|keep: runs on a host. Some kernels have no dummy links, so an empty bridge stands in for the
# hub's. The hub accepts a link that exists, and deletes it on stopping.
set -u

create() {
  ip link show hub-dummy0 >/dev/null 2>&1 && return
  ip -force -batch - <<END
link add hub-dummy0 type bridge
address replace 169.254.2.1/32 dev hub-dummy0
link set hub-dummy0 up
END
}

create
[ "$1" = keep ] || exit 0
# The timeout covers a deletion before the monitor has subscribed.
ip -oneline monitor link | while read -r -t 2 _ || (($? > 128)); do create; done
