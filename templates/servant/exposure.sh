# shellcheck shell=sh
# Whether this host's hub is to be private, and whether its clients can be led to the agent. The agent writes the rules.

# ADDRESS:PORT of the Service default/kubernetes, where the hub is private.
API_SERVICE=
# Where an open hub tells pods to find it.
HUB_ADDRESS=
HUB_PORT=
# Why the hub stays open, and why kube-proxy and local DNS go past the agent.
HUB_GAP=
ROUTE_GAP=
# Without these three filters, each pod keeps the API server's own address.
PRIVATE_HUB_ARGS="--enable-dummy-if=false
--disabled-resource-filters=masterservice,forwardkubesvctraffic,serviceenvupdater"
# The agent does this filter's work. The hub's panics at an endpoint that names no node.
AGENT_HUB_ARGS=--disabled-resource-filters=servicetopology

is_site_feature() {
  case ,${SITE_FEATURES:-}, in *,"$1",*) ;; *) return 1 ;; esac
}

# Sets the variables above, and adds to HUB_ARGS. Fails where the API server cannot be asked.
choose_hub_exposure() {
  [ -n "${SITE_FEATURES:-}" ] && [ -z "$HUB_PORT" ] || return 0
  ROUTE_GAP=$(why_no_rules "$(print_hub_rules 127.0.0.1:1 192.0.2.1:1)")
  if is_site_feature private-hub; then
    load_credentials && reach_api && service=$(api /api/v1/namespaces/default/services/kubernetes) || return 1
    API_SERVICE=$(printf %s "$service" | sed -n 's/.*"port":\([0-9]*\).*"clusterIP":"\([0-9.]*\)".*/\2:\1/p')
    HUB_GAP=$(why_hub_stays_open)
    if [ -z "$HUB_GAP" ]; then HUB_ARGS=$(printf '%s\n' "$PRIVATE_HUB_ARGS" "$HUB_ARGS"); else API_SERVICE=; fi
  fi
  HUB_PORT=$(hub_flag proxy-secure-port 10268)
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

# print_hub_rules TO FROM...: each is ADDRESS:PORT. kube-proxy's rules have priority -100, and the first translation stands.
print_hub_rules() {
  printf '%s\n' "add table ip $HUB_TABLE" "flush table ip $HUB_TABLE" \
    "add chain ip $HUB_TABLE output { type nat hook output priority -110; }"
  to=$1
  shift
  for from; do echo "add rule ip $HUB_TABLE output ip daddr ${from%:*} tcp dport ${from#*:} dnat to $to"; done
}
