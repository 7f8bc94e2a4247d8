#!/bin/sh
# The servant's entry point: moves this host's kubelet behind YurtHub, and back. common.sh defines the terms.
#
#   ACTION            in a servant Job: the function act of action-ACTION.sh
#   guard             as yurtctl-guard.service
#   revert            by hand, as root, with no cluster: sh /opt/yurtctl/servant/yurtctl-servant.sh revert
set -u
umask 022
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin
LC_ALL=C
export PATH LC_ALL

HERE=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR
{
  . "$HERE/common.sh"
  . "$HERE/evidence.sh"
  . "$HERE/kubelet.sh"
  . "$HERE/api.sh"
  . "$HERE/hub.sh"
  . "$HERE/certificates.sh"
  . "$HERE/host-ca.sh"
  . "$HERE/drill-files.sh"
  . "$HERE/agent-files.sh"
  . "$HERE/exposure.sh"
  . "$HERE/agent.sh"
  . "$HERE/agent-bypass.sh"
  . "$HERE/hub-bypass.sh"
  . "$HERE/kubelet-changes.sh"
  . "$HERE/checks.sh"
  . "$HERE/offline-checks.sh"
  . "$HERE/state.sh"
  . "$HERE/switch.sh"
  . "$HERE/guard.sh"
  . "$HERE/node-controller.sh"
  . "$HERE/foreign.sh"
}

# A revert by hand is the decision of whoever is at the machine, so it needs no answer from the cluster.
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
  if has_unfinished_change; then
    HOST_UNCHANGED=no
    finish_or_roll_back || fail HostChangeFailed "an earlier change to this host could not be undone"
  fi
  check_kubelet
  check_deadline
}

if [ -n "${CONTAINER:-}" ] && [ -f "$HERE/action-${1:-}.sh" ]; then
  # shellcheck source=/dev/null
  . "$HERE/action-$1.sh"
  act
elif [ "${1:-}" = revert ]; then
  revert_by_hand
elif [ "${1:-}" = guard ]; then
  guard
else
  echo "usage: sh $0 revert" >&2
  exit 2
fi
