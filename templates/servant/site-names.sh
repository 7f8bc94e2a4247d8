# shellcheck shell=sh
# Sends what this host's pods ask of the cluster's DNS address to the DNS pod on this host, for as long as that is
# ready. Without these rules kube-proxy's apply, which lead to the cluster's own DNS.

NAMES_GAP=
ROUTED=

# route_names yes|no: with yes the rules are written anew, since a firewall that reloads may flush them.
route_names() {
  [ "$1" = no ] || NAMES_GAP=$(why_no_name_rules)
  if [ -z "$NAMES_GAP" ]; then find_route; else ROUTE=; fi
  [ "$ROUTE" != "$ROUTED" ] || [ "$1" = yes ] || return 0
  if [ -z "$ROUTE" ]; then
    withdraw_names
  elif refusal=$(print_name_rules | nft -f - 2>&1); then
    if [ "$ROUTE" != "$ROUTED" ]; then
      log "names are answered on this host:$ROUTE"
      forget_other_dns_flows &
    fi
    ROUTED=$ROUTE
  else
    NAMES_GAP="nft refuses the rules: $(printf '%s\n' "$refusal" | head -n 1)"
    withdraw_names
  fi
}

# Tries rules that are never committed, since a first conversion is over before its DNS pod runs.
why_no_name_rules() {
  why_no_rules "$(ROUTE=192.0.2.1=192.0.2.2:53 && print_name_rules)"
}

withdraw_names() {
  for family in ip ip6; do nft delete table "$family" "$NAMES_TABLE" 2>/dev/null; done
  [ -z "$ROUTED" ] || { log "no DNS pod on this host is ready" && forget_dns_flows "$ROUTED"; }
  ROUTED=
}

# Sets ROUTE to words of the form CLUSTER-ADDRESS=POD-ADDRESS:PORT, or to nothing. There are two pods during an update.
find_route() {
  ROUTE=
  for logs in "${POD_LOGS:?}"/kube-system_yurtctl-local-dns-*; do
    route_to "${KUBELET_ROOT:?}/pods/${logs##*_}" 2>/dev/null && return
    ROUTE=
  done
}

# The kubelet writes both files: the first from the pod's annotation, the second as its /etc/hosts.
route_to() {
  port='' probe_port='' cluster_addresses=''
  read -r port probe_port probe_path cluster_addresses <"$1/volumes/kubernetes.io~downward-api/yurtctl-route/route"
  case $port$probe_port$cluster_addresses in '' | *[!0-9a-f.:\ ]*) return 1 ;; esac
  while read -r pod_address pod_name _; do
    case $pod_name in yurtctl-local-dns-*) ;; *) continue ;; esac
    case $pod_address in *[!0-9a-f.:]*) continue ;; *:*) pod_address="[$pod_address]" ;; esac
    for cluster_address in $cluster_addresses; do
      case $cluster_address=$pod_address in
      *:*=\[* | *.*=*.*) ROUTE="$ROUTE $cluster_address=$pod_address:$port" probed=$pod_address ;;
      esac
    done
  done <"$1/etc-hosts"
  # An address that no pod has yet answers nothing. Only a pod that is in use is worth a wait.
  [ -n "$ROUTED" ] && connect_seconds=3 || connect_seconds=0.2
  [ -n "$ROUTE" ] && curl -q --silent --fail --globoff --noproxy '*' --connect-timeout "$connect_seconds" --max-time 3 \
    --output /dev/null "http://$probed:$probe_port$probe_path"
}

# One transaction, so that no query meets half of the rules.
print_name_rules() (
  set -f
  for pair in $ROUTE; do
    case ${pair%=*} in *:*) family=ip6 ;; *) family=ip ;; esac
    printf '%s\n' "add table $family $NAMES_TABLE" "flush table $family $NAMES_TABLE"
    for hook in prerouting output; do
      echo "add chain $family $NAMES_TABLE $hook { type nat hook $hook priority $BEFORE_KUBE_PROXY; }"
      for protocol in udp tcp; do
        echo "add rule $family $NAMES_TABLE $hook $family daddr ${pair%=*} $protocol dport 53 dnat to ${pair#*=}"
      done
    done
  done
)

# A client that keeps one UDP socket would otherwise go on asking the same pod.
forget_dns_flows() (
  set -f
  for pair in $1; do conntrack -D -p udp --orig-dst "${pair%=*}" --orig-port-dst 53; done >/dev/null 2>&1
  true
)

# A query that is under way would lose its answer with its flow, so those get a second, and our own pod's flows stay.
forget_other_dns_flows() (
  set -f
  sleep 1
  for pair in $ROUTE; do
    own=$(printf %s "${pair#*=}" | sed 's/:[0-9]*$//' | tr -d '[]')
    set -- -p udp --orig-dst "${pair%=*}" --orig-port-dst 53
    for server in $(conntrack -L "$@" | sed 's/.* src=\([^ ]*\).*/\1/' | sort -u | grep -vxF "$own"); do
      conntrack -D "$@" --reply-src "$server"
    done
  done >/dev/null 2>&1
  true
)
