#!/bin/sh
# What this host does so that its site works offline. It is part of a generation, and needs no API server.
#
#   watch      as yurtctl-site.service, which gives FEATURES, KUBELET_ROOT, POD_LOGS and what site-hub.sh needs
#   address    in place of host-local, when a pod is given its address
set -u
umask 022
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
LC_ALL=C
export PATH LC_ALL

HERE=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR
{
  . "$HERE/common.sh"
  . "$HERE/site-files.sh"
  . "$HERE/site-boot.sh"
  . "$HERE/site-hub.sh"
  . "$HERE/site-names.sh"
  . "$HERE/site-network.sh"
  . "$HERE/site-addresses.sh"
}

CNI_RESULTS=/var/lib/cni/results
TICKS_IN_A_ROUND=30
TICKS_OF_A_BOOT=60

has_feature() {
  case ,${FEATURES:?}, in *,"$1",*) ;; *) return 1 ;; esac
}

watch_site() {
  see_to_boot &
  tick=0
  said=none
  while :; do
    [ $((tick % TICKS_IN_A_ROUND)) = 0 ] && is_new_round=yes || is_new_round=no
    # They are written anew, since a firewall that reloads may flush them.
    [ -z "${API_SERVICE:-}" ] || [ "$is_new_round" = no ] || lead_host_to_hub
    ! has_feature local-dns || serve_names "$is_new_round"
    if has_feature keep-pod-ips; then
      hook_network "$is_new_round"
      [ -z "$TASKS" ] || note_addresses
      [ "$is_new_round" = no ] || forget_departed_pods
    fi
    [ "$said" = "$NAMES_GAP$ADDRESSES_GAP" ] || { print_gaps | write_file "$SITE_GAPS" 644 && said=$NAMES_GAP$ADDRESSES_GAP; }
    tick=$((tick + 1))
    rest
  done
}

serve_names() {
  [ -z "${API_SERVICE:-}" ] || relay_for_dns_pods
  route_names "$1"
}

# After an offline boot nothing has a name until the DNS pod is found, so then it is looked for more often.
rest() {
  if [ "$tick" -lt "$TICKS_OF_A_BOOT" ] && has_feature local-dns && [ -z "$ROUTED$NAMES_GAP" ]; then
    for _ in 1 2 3 4; do sleep 0.2 && serve_names no; done
  else
    sleep 1
  fi
}

print_gaps() {
  [ -z "${HUB_GAP:-}" ] || printf 'private-hub %s\n' "$HUB_GAP"
  [ -z "$NAMES_GAP" ] || printf 'local-dns %s\n' "$NAMES_GAP"
  [ -z "$ADDRESSES_GAP" ] || printf 'keep-pod-ips %s\n' "$ADDRESSES_GAP"
}

case ${1:-} in
watch) watch_site ;;
address) give_address ;;
*) exit 2 ;;
esac
