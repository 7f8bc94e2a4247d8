# shellcheck shell=sh
# How the guard bypasses a hub that cuts its node off: the kubelet goes direct, and the hub is kept and retried later.

# Holds the reason for the bypass. The hub and the agent are stopped, or the hub would renew a dead kubelet's Lease.
HUB_BYPASSED=$STATE/hub-bypassed
# Exists for as long as the Node may have the off-hub annotation.
BYPASS_TOLD=$STATE/hub-bypass-told
# Exists once the direct path has worked in this boot, so that the kubelet knows more than the hub's cache does.
BYPASS_WORKS=$SCRATCH/hub-bypass-works
FALL_BACK_AFTER_SECONDS=${YURTCTL_FALL_BACK_SECONDS:-300}
# The pause between retries of the hub doubles, up to an hour, and is reset once the hub has worked for a day.
FIRST_HUB_PAUSE=$((FALL_BACK_AFTER_SECONDS / 5))
hub_pause=$FIRST_HUB_PAUSE
returned_at=0
next_hub_try=0

is_hub_bypassed() {
  [ -e "$HUB_BYPASSED" ]
}

direct_path_works() {
  load_credentials && can_read_own_node
}

# bypass_hub WHY: falls back on an empty marker file, which needs no space, as a full disk may be why the hub is dead.
bypass_hub() {
  log "$1, so the kubelet goes past it"
  [ $(($(uptime_seconds) - returned_at)) -lt 86400 ] || hub_pause=$FIRST_HUB_PAUSE
  { echo "$1" | write_file "$HUB_BYPASSED" 644 || touch "$HUB_BYPASSED"; } && keep_off_hub
}

keep_off_hub() {
  suspend_site
  systemctl stop yurthub.service
  withdraw_lock
  touch "$BYPASS_WORKS"
  next_hub_try=$(($(uptime_seconds) + hub_pause))
  hub_pause=$((hub_pause * 2 < FALL_BACK_AFTER_SECONDS * 12 ? hub_pause * 2 : FALL_BACK_AFTER_SECONDS * 12))
  restore_direct_path
}

# After a boot with no uplink a direct kubelet has no pods, while even a hub that forwards nothing has them cached.
try_hub_again() {
  if [ -e "$BYPASS_WORKS" ]; then
    [ "$(uptime_seconds)" -ge "$next_hub_try" ] || return 0
    { restart_unit yurthub.service && wait_for_hub 60 && poll 30 hub_reaches_api && return_to_hub; } || keep_off_hub
  elif direct_path_works; then
    keep_off_hub
  elif hub_is_ready; then
    return_to_hub || keep_off_hub
  fi
}

# The hub never answers /livez by itself, so an answer proves that it reaches the API server.
hub_reaches_api() {
  call_hub --fail --max-time 15 --output /dev/null "$HUB_URL/livez?exclude=etcd"
}

return_to_hub() {
  apply_site "$(current)" && { ! has_agent "$(current)" || poll 30 agent_answers readyz; } || return 1
  log "the hub works again, so the kubelet goes back behind it"
  point_kubelet_at "$(current)" && restart_unit kubelet.service || return 1
  rm -f "$HUB_BYPASSED"
  # kube-proxy would otherwise keep its connection to the API server, past the agent.
  service=$(unit_setting API_SERVICE 2>/dev/null)
  [ -z "$service" ] || conntrack -D -p tcp --orig-dst "${service%:*}" >/dev/null 2>&1
  returned_at=$(uptime_seconds)
}

tell_bypass() {
  if is_hub_bypassed; then
    [ ! -e "$BYPASS_TOLD" ] && why=$(cat "$HUB_BYPASSED") && load_credentials || return 0
    annotate "/api/v1/nodes/$NODE_NAME" "$OFF_HUB" "${why:-the hub is dead}, so the kubelet goes past it until it works again" &&
      touch "$BYPASS_TOLD"
  elif [ -e "$BYPASS_TOLD" ]; then
    load_credentials && annotate "/api/v1/nodes/$NODE_NAME" "$OFF_HUB" && rm -f "$BYPASS_TOLD"
  fi
}
