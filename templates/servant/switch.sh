# shellcheck shell=sh
# Restarts the kubelet on a new path, and keeps the change only on proof that the path works. Cut off from
# the API server, the hub answers reads, leases and even writes by itself, so none of those proves anything.

CHALLENGE="yurtctl is restarting the kubelet"

# switch_kubelet GENERATION|direct|unhook [FURTHER-PROOF]
switch_kubelet() {
  log "switching the kubelet to $1"
  HOST_UNCHANGED=no
  confirm_by=$(($(uptime_seconds) + TIMEOUT * 3 / 10))
  systemctl stop kubelet.service || fail HostChangeFailed "systemd could not stop the kubelet"
  until_confirm_by challenge_kubelet || fail ApiUnreachable "this host lost the API server: $(last_api_error)"
  switched=$(date +%s)
  { point_kubelet_at "$1" && restart_unit kubelet.service; } || fail HostChangeFailed "systemd could not start the kubelet"

  case $1 in
  direct) on_new_path=kubelet_is_direct ;;
  unhook) on_new_path=kubelet_is_unhooked ;;
  *) on_new_path=kubelet_is_on_hub ;;
  esac
  poll 20 "$on_new_path" ||
    fail KubeletNotSwitched "the kubelet did not start with the new kubeconfig; another drop-in or a wrapper may override it"
  until_confirm_by challenge_is_answered || fail NotConfirmed "the restarted kubelet did not report the node Ready"
  log "the kubelet has reported"
  # The first echo may come with the kubelet's initial list, so only the second proves its watch. `yurtctl join` has
  # no pod to echo through.
  [ -z "${POD_NAME:-}" ] || { echo_through_kubelet 1 && echo_through_kubelet 2; } ||
    fail NotConfirmed "the restarted kubelet did not see changes to its pods"
  [ -z "${2:-}" ] || "$2"

  # An upgrade keeps the time of the first switch: pods that started since then already use the hub.
  if [ "$1" = direct ] || [ "$(current)" = direct ] || is_hub_bypassed; then
    echo "$switched" | write_file "$STATE/switched-at" 644
  fi
  rename "$STATE/pending" "$STATE/current" || fail NotConfirmed "the proof came after the guard's deadline"
  ROLL_BACK=no
  rm -f "$HUB_BYPASSED"
  log "confirmed"
  [ "$1" = direct ] || remove_other_generations
}

until_confirm_by() {
  poll $((confirm_by - $(uptime_seconds))) "$@"
}

# A restarted kubelet with no news may not report for five minutes, so waiting for a heartbeat is not enough.
# It does correct a status that is wrong, so we give its Ready condition a message that it must overwrite.
challenge_kubelet() {
  api "/api/v1/nodes/$NODE_NAME/status" --output /dev/null --request PATCH \
    --header 'Content-Type: application/strategic-merge-patch+json' \
    --data "{\"status\":{\"conditions\":[{\"type\":\"Ready\",\"message\":\"$CHALLENGE\"}]}}"
}

challenge_is_answered() {
  ready=$(api "/api/v1/nodes/$NODE_NAME" | grep -o '{"type":"Ready","status":"True"[^}]*') &&
    [ "${ready#*"$CHALLENGE"}" = "$ready" ]
}

# Annotates our own pod at the API server, and waits for the kubelet to write that into the pod's volume.
# A change that comes while the kubelet is still mounting that volume waits for the next resync, a minute
# or more away, so the annotation is changed again every few seconds.
echo_through_kubelet() {
  round=$$-$(uptime_seconds)-$1
  until_confirm_by send_and_await_echo
}

send_and_await_echo() {
  annotate "/api/v1/namespaces/kube-system/pods/${POD_NAME:?}/status" yurtctl.openyurt.io/echo "$round:$(uptime_seconds)" &&
    (poll 3 grep -qs "^$round:" "$CONTAINER/echo/nonce")
}
