# shellcheck shell=sh
# Decides who can reach this host's hub, and whether its clients can be redirected to the agent, which writes the
# nftables rules for that. A hub is "private" if pods cannot reach it (--private-hub), and otherwise "open". It is
# "locked" if only processes in HUB_SLICE can call it.

# ADDRESS:PORT of the Service default/kubernetes. Set only if the hub is private.
API_SERVICE=
# The cluster IP of default/kubernetes, IPv4 or IPv6.
API_SERVICE_ADDRESS=
# The address that an open hub gives pods in place of the API server's.
HUB_ADDRESS=
HUB_PORT=
# Every port of the hub. Set only if the host has an agent.
HUB_PORTS=
# In order: why the hub cannot be private, why kube-proxy and local DNS go past the agent, and why the hub has no lock.
HUB_GAP=
ROUTE_GAP=
LOCK_GAP=
LOCK_TABLE=yurtctl-lock
NAT_TRIAL="add table ip $HUB_TABLE
add chain ip $HUB_TABLE output { type nat hook output priority -110; }
add rule ip $HUB_TABLE output ip daddr 192.0.2.1 tcp dport 1 dnat to 127.0.0.1:1"
# Without these three filters, each pod keeps the API server's own address.
PRIVATE_HUB_ARGS="--enable-dummy-if=false
--disabled-resource-filters=masterservice,forwardkubesvctraffic,serviceenvupdater"
# For a hub that cannot be private. A pod that started before the conversion would refuse the host's certificate, so
# default/kubernetes keeps its own endpoints.
GAP_HUB_ARGS=--disabled-resource-filters=forwardkubesvctraffic
# The agent does service topology. The hub's filter panics at an endpoint with no node, and alone needs the NodePool.
AGENT_HUB_ARGS="--disabled-resource-filters=servicetopology
--enable-node-pool=false"

is_site_feature() {
  case ,${SITE_FEATURES:-}, in *,"$1",*) ;; *) return 1 ;; esac
}

# Sets the variables above, and adds to HUB_ARGS. Fails where the API server cannot be asked.
choose_hub_exposure() {
  [ -n "${SITE_FEATURES:-}" ] && [ -z "$HUB_PORT" ] || return 0
  ROUTE_GAP=$(why_no_rules "$NAT_TRIAL")
  if is_site_feature private-hub; then
    load_credentials && reach_api && service=$(api /api/v1/namespaces/default/services/kubernetes) || return 1
    API_SERVICE=$(printf %s "$service" | sed -n 's/.*"port":\([0-9]*\).*"clusterIP":"\([0-9.]*\)".*/\2:\1/p')
    API_SERVICE_ADDRESS=$(printf %s "$service" | sed -n 's/.*"clusterIP":"\([0-9a-f.:]*\)".*/\1/p')
    HUB_GAP=$(why_hub_stays_open)
    if [ -z "$HUB_GAP" ]; then added=$PRIVATE_HUB_ARGS; else added=$GAP_HUB_ARGS API_SERVICE=; fi
    HUB_ARGS=$(printf '%s\n' "$added" "$HUB_ARGS")
  fi
  HUB_PORT=$(hub_flag proxy-secure-port 10268)
  HUB_PORTS="${HUB_URL##*:},${HUB_HEALTH_URL##*:},$HUB_PORT,$(hub_flag multiplexer-port 10269)"
  [ -n "$API_SERVICE$ROUTE_GAP" ] || choose_open_address
  [ -n "$ROUTE_GAP" ] || HUB_ARGS=$(printf '%s\n' "$AGENT_HUB_ARGS" "$HUB_ARGS")
}

choose_open_address() {
  if [ "$(hub_flag enable-dummy-if true)" = false ]; then HUB_ADDRESS=127.0.0.1; else HUB_ADDRESS=$(hub_flag dummy-if-ip 169.254.2.1); fi
  case $HUB_ADDRESS in *[!0-9.]*) HUB_ADDRESS='' ROUTE_GAP="the hub's address for pods is no IPv4 address" ;; esac
}

why_hub_stays_open() {
  if [ -z "$API_SERVICE" ]; then
    echo "the Service default/kubernetes has no IPv4 address"
  elif printf '%s\n' "$HUB_ARGS" | grep -qxE -e '--enable[-_]dummy[-_]if(=[tT1].*)?' || [ "$(hub_flag node-ip 127.0.0.1)" != 127.0.0.1 ]; then
    echo "a --hub-arg gives the hub an address that pods can reach"
  elif ! command -v ip >/dev/null; then
    echo "this host has no ip; install iproute2"
  elif is_site_feature local-dns && ! command -v nsenter >/dev/null; then
    echo "this host has no nsenter"
  else
    printf %s "$ROUTE_GAP"
  fi
}

# The hub is not locked if its clients cannot be redirected to the agent. The test locks port 1, which nobody uses.
choose_hub_lock() {
  [ -n "${SITE_FEATURES:-}" ] || return 0
  LOCK_GAP=$ROUTE_GAP
  [ -z "$LOCK_GAP" ] || return 0
  refusal=$(in_hub_slice sh "$HERE/lock-hub.sh" "$LOCK_TABLE-trial" 1 true 2>&1) ||
    LOCK_GAP="the host lacks Linux 5.13, nft 1.0 or cgroup v2 ($(printf '%s\n' "$refusal" | head -n 1))"
  nft delete table inet "$LOCK_TABLE-trial" 2>/dev/null
  true
}

is_hub_locked() {
  [ -n "${SITE_FEATURES:-}" ] && [ -z "$LOCK_GAP" ]
}

# print_lock_command GENERATION: prints the lock-hub.sh wrapper that precedes the hub in its ExecStart.
print_lock_command() {
  ! is_hub_locked || printf '%s ' "$PROGRAMS/$1/lock-hub.sh" "$LOCK_TABLE" "$HUB_PORTS"
}

# With KillMode=mixed only the hub gets SIGTERM, so that its ports stay locked until it has exited.
print_lock_settings() {
  ! is_hub_locked || printf '%s\n' '[Service]' "Slice=$HUB_SLICE" KillMode=mixed SyslogIdentifier=yurthub
}

# Deletes the lock's unowned table. The kernel deletes the owned copy when the hub exits; see lock-hub.sh.
withdraw_lock() {
  nft delete table inet "$LOCK_TABLE" 2>/dev/null
  true
}
