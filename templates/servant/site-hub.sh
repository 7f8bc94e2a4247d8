# shellcheck shell=sh
# A private hub listens on the loopback address alone, so that no rule has to keep pods out. This lets in the two kinds
# that need it offline. If it fails they lose the hub, and no other pod gains it.
#
# API_SERVICE is ADDRESS:PORT of the Service default/kubernetes, and HUB_PORT is the hub's port for TLS.

HUB_TABLE=yurtctl-hub
# Marks our routes. No routing daemon has this number.
ROUTE_PROTOCOL=149
# What a pod was given while the hub was open.
OPEN_HUB=169.254.2.1
RELAY_ADDRESS=127.0.0.1:10268

# Words of the form POD-UID:PID-IN-THE-POD:RELAY-PID.
RELAYS=

# The output hook sees what the host's own network sends: kube-proxy and the CNI's agent, but no other pod.
print_hub_rules() {
  printf '%s\n' "add table ip $HUB_TABLE" "flush table ip $HUB_TABLE" \
    "add chain ip $HUB_TABLE output { type nat hook output priority $BEFORE_KUBE_PROXY; }"
  for target in "${API_SERVICE:?}" "$OPEN_HUB:${HUB_PORT:?}"; do
    echo "add rule ip $HUB_TABLE output ip daddr ${target%:*} tcp dport ${target#*:} dnat to 127.0.0.1:$HUB_PORT"
  done
}

# Without the route, a host that boots with no gateway would refuse the connection before any rule saw it.
lead_host_to_hub() {
  print_hub_rules | nft -f - && ip route replace "${API_SERVICE%:*}" dev lo proto "$ROUTE_PROTOCOL"
}

withdraw_from_hub() {
  nft delete table ip "$HUB_TABLE" 2>/dev/null
  ip route flush dev lo proto "$ROUTE_PROTOCOL" 2>/dev/null
  true
}

socket_proxy() {
  for proxy in /usr/lib/systemd/systemd-socket-proxyd /lib/systemd/systemd-socket-proxyd; do
    [ -x "$proxy" ] && echo "$proxy" && return
  done
}

# A rule could tell the DNS pod only by its address, which a pod on the same bridge can take. A socket in the pod's own
# network namespace is out of every other pod's reach.
relay_for_dns_pods() {
  kept=
  for relay in $RELAYS; do
    pids=${relay#*:}
    if [ -d "/proc/${pids%:*}" ] && [ -d "/proc/${pids#*:}" ]; then kept="$kept $relay"; else kill "${pids#*:}" 2>/dev/null; fi
  done
  RELAYS=$kept
  for logs in "${POD_LOGS:?}"/kube-system_yurtctl-local-dns-*; do
    case $RELAYS in *" ${logs##*_}:"*) ;; *) start_relay "${logs##*_}" ;; esac
  done
}

# The systemd cgroup driver writes a uid with underscores. A runtime may keep helpers in the pod's cgroup.
start_relay() {
  [ -d "${KUBELET_ROOT:?}/pods/$1" ] || return 0
  members=$(grep -ls "pod$(printf %s "$1" | tr - .)" /proc/[0-9]*/cgroup | cut -d / -f 3 | sort -n)
  for member in $members; do
    network=$(readlink "/proc/$member/ns/net") || continue
    [ "$network" != "$(readlink /proc/1/ns/net)" ] || continue
    nsenter --net="/proc/$member/ns/net" systemd-socket-activate --listen "$RELAY_ADDRESS" \
      nsenter --net=/proc/1/ns/net "$(socket_proxy)" "127.0.0.1:${HUB_PORT:?}" &
    RELAYS="$RELAYS $1:$member:$!"
    return
  done
}
