#!/bin/sh
# Moves this host's kubelet behind YurtHub, and back.
#
#   convert, revert, check   in a servant Job
#   disable-node-controller, enable-node-controller   in a servant Job on a control-plane host
#   guard             as yurtctl-guard.service
#   revert            by hand, as root, with no cluster: sh /opt/yurtctl/servant/yurtctl-servant.sh revert
set -u
umask 022
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
LC_ALL=C
export PATH LC_ALL

HERE=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR
{
  . "$HERE/common.sh"
  . "$HERE/kubelet.sh"
  . "$HERE/api.sh"
  . "$HERE/hub.sh"
  . "$HERE/checks.sh"
  . "$HERE/state.sh"
  . "$HERE/switch.sh"
  . "$HERE/guard.sh"
  . "$HERE/node-controller.sh"
  . "$HERE/foreign.sh"
  . "$HERE/examine.sh"
}

convert() {
  begin_job
  check_host
  check_bootstrap
  check_token
  prepare_host
  save_node_record
  build_generation

  if [ "$GENERATION" = "$(current)" ] && hub_is_ready && kubelet_is_on_hub; then
    succeed converted
  fi

  arm "$GENERATION"
  clear_state_of_other_cluster
  start_hub "$GENERATION" || fail HubNotReady "systemd could not start the hub"
  wait_for_hub $((TIMEOUT * 4 / 10)) || fail HubNotReady "$(why_hub_is_not_ready)"
  forget_token
  switch_kubelet "$GENERATION"
  succeed converted
}

revert() {
  begin_job
  if has_foreign_conversion; then
    revert_foreign
  elif [ "$(current)" != direct ] || [ -e "$DROP_IN" ]; then
    check_direct_path
    prepare_host
    arm direct
    switch_kubelet direct
  fi
  SWITCHED_AT=$(switched_at)
  purge || fail HostChangeFailed "the kubelet is on its direct path, but some of the hub's files could not be removed"
  succeed reverted
}

# Whoever stands at the machine decides, so nothing is asked of the cluster.
revert_by_hand() {
  [ "$(id -u)" = 0 ] || fail NotRoot "run this as root"
  take_lock 120 || fail HostBusy "a servant Job is at work on this host; try again in a few minutes"
  check_format
  rm -f "$STATE/pending"
  leave_hub "reverted by hand on the host" || fail HostChangeFailed "the kubelet could not be switched; run this again"
  log "the kubelet is on its direct path; run yurtctl revert once the cluster can be reached, to tidy the Node"
}

begin_job() {
  [ "$TIMEOUT" -ge "$SHORTEST_TIMEOUT" ] || TIMEOUT=$SHORTEST_TIMEOUT
  check_tools
  take_lock "$TIMEOUT" || fail HostBusy "another servant still holds this host's lock"
  check_format
  if needs_settling; then
    HOST_UNCHANGED=no
    settle || fail HostChangeFailed "an earlier change to this host could not be undone"
  fi
  check_kubelet
  check_deadline
}

case ${1:-}:${CONTAINER:+job} in
convert:job) convert ;;
revert:job) revert ;;
check:job) examine ;;
disable-node-controller:job) disable_node_controller ;;
enable-node-controller:job) enable_node_controller ;;
revert:) revert_by_hand ;;
guard:) guard ;;
*)
  echo "usage: sh $0 revert" >&2
  exit 2
  ;;
esac
