#!/bin/sh
# lock-hub.sh TABLE PORTS COMMAND...: runs the hub with its ports closed to every process outside this one's slice.
# The hub authenticates no client, and so must never run without this lock.
set -eu
table="inet $1" ports="tcp dport { $2 } fib daddr type local"
shift 2

slice=$(sed -n 's#^0::/\(.*\)/[^/]*$#\1#p' /proc/self/cgroup)
[ -n "$slice" ] && level=$(echo "$slice" | awk -F / '{ print NF }')
[ -e /sys/fs/cgroup/cgroup.controllers ] || slice=unified/$slice
[ -d "/sys/fs/cgroup/$slice" ] || { echo "this host has no cgroup v2" >&2 && exit 1; }

# Before routing, only a packet that has passed the output hook has a next hop. One from a raw socket on lo has none.
chains="chain output { type filter hook output priority -90; $ports jump sender; }; \
chain sender { tcp flags rst accept; socket cgroupv2 level ${level:?} \"$slice\" accept; meta l4proto tcp reject with tcp reset; }; \
chain prerouting { type filter hook prerouting priority -90; $ports jump origin; }; \
chain origin { rt ip nexthop != 0.0.0.0 accept; rt ip6 nexthop != :: accept; meta l4proto tcp reject with tcp reset; };"

# The table is loaded twice. This copy survives a kill of the nft process below. That process owns the other copy, so
# that no firewall can flush it.
nft "add table $table; delete table $table; add table $table { $chains }"
pipe=/run/yurtctl-lock.$$
mkfifo -m 600 "$pipe"
HOME=/dev/null nft --interactive <"$pipe" >/dev/null &
# The hub inherits this end of the pipe, so the nft process exits when the hub does.
exec 8>"$pipe"
rm "$pipe"
echo "add table $table-held { flags owner; $chains }" >&8
tries=0
until nft "list table $table-held" >/dev/null 2>&1; do
  [ $((tries += 1)) -le 200 ] || { echo "nft cannot own a table" >&2 && exit 1; }
  sleep 0.02
done
exec "$@"
