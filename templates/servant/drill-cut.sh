# shellcheck shell=sh
# Builds a drill's cut: an nftables table that drops what crosses an uplink, unless the other end is at the site.
#
# SITE has the addresses and pod ranges of the site's nodes, and OUTSIDE those of the cloud nodes, which may share its LAN.

NEVER_ROUTED="224.0.0.0/4 255.255.255.255 ff00::/8 fe80::/10"

# Prints the rules that do not depend on the time. A boot needs them before there are routes to work them out from.
plan_cut() {
  server=${KUBELET_SERVER#*://} && server=${server%%/*}
  server=$(printf '%s\n' "$server" | sed -E 's/:[0-9]+$//; s/[][]//g')
  api_addresses=$(timeout 5 getent ahosts "$server" | cut -d ' ' -f 1 | sort -u)
  uplinks=$(print_uplinks | grep .) || return 1
  lans=$(for link in $uplinks; do ip -o address show dev "$link" scope global; done | awk '{ print $4 }')
  links=$(printf '%s\n' "$uplinks" | sed 's/.*/"&"/' | paste -s -d ,)
  print_cut_chain arriving "prerouting priority -310" iifname saddr
  print_cut_chain leaving "postrouting priority 310" oifname daddr
}

# Prints the links to a default gateway or the API server. Others, such as a pod bridge or a second LAN, are not cut.
print_uplinks() {
  {
    for family in -4 -6; do ip "$family" -o route show table all; done | grep '^default '
    for address in $api_addresses; do ip -o route get "$address"; done
  } 2>/dev/null | grep -oE ' dev [A-Za-z0-9_.@-]+' | cut -c6- | grep -vx lo | sort -u
}

# DHCP and IPv6 neighbour discovery are never cut, or the host could lose its address.
print_cut_chain() {
  echo "chain $1 {"
  echo "type filter hook $2"
  printf '%s accept\n' "meta nfproto != @timer" "$3 != { $links }" "udp dport { 67, 68, 546, 547 }" \
    "icmpv6 type { nd-router-solicit, nd-router-advert, nd-neighbor-solicit, nd-neighbor-advert }"
  print_address_rules "$4" drop "$api_addresses ${OUTSIDE:-}"
  print_address_rules "$4" accept "$NEVER_ROUTED $lans ${SITE:-}"
  printf '%s\n' drop "}"
}

print_address_rules() {
  for address in $3; do
    case $address in *:*) echo "ip6 $1 $address $2" ;; *) echo "ip $1 $address $2" ;; esac
  done
}

# print_cut SECONDS <PLANNED-RULES: the kernel expires the timer set, so the cut ends even if every process has died.
print_cut() {
  printf '%s\n' "add table $CUT_TABLE" "delete table $CUT_TABLE" "table $CUT_TABLE {" \
    "set timer { type nf_proto; flags timeout; elements = { ipv4 timeout $1s, ipv6 timeout $1s }; }"
  cat
  echo "}"
}
