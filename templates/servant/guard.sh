# shellcheck shell=sh
# Runs for as long as the node is converted, and needs no API server to undo a change.

IS_GUARD=no
TICK_SECONDS=2
HUB_CHECK_SECONDS=15
FALL_BACK_AFTER_SECONDS=300

guard() {
  IS_GUARD=yes
  NODE_NAME=$(cat "$STATE/node-name")
  next_hub_check=0
  hub_dead_since=
  while [ -d "$STATE" ]; do
    if needs_settling; then settle_if_abandoned; else watch_hub; fi
    [ ! -d "$STATE" ] || sleep "$TICK_SECONDS"
  done
}

# A free lock means that the servant was killed, or that the host has rebooted.
settle_if_abandoned() {
  if take_lock 0; then
    if needs_settling; then settle || log "could not undo the change; trying again"; fi
  elif deadline=$(sed -n 2p "$STATE/pending" 2>/dev/null) && [ "$(uptime_seconds)" -gt "${deadline:-0}" ] &&
    rename "$STATE/pending" "$STATE/undoing"; then
    log "the servant is past its deadline"
    kill -KILL "$(cat "$LOCK")"
  fi
  release_lock
}

# No Job can reach a kubelet whose hub is dead, so the node has to leave it unaided. Time counts only while
# the direct path works: in an outage the hub, however ill, is no worse than the alternative.
watch_hub() {
  now=$(uptime_seconds)
  [ "$now" -ge "$next_hub_check" ] || return 0
  next_hub_check=$((now + HUB_CHECK_SECONDS))
  if hub_is_ready || ! { load_credentials && can_read_own_node; }; then
    hub_dead_since=
    return 0
  fi
  [ $((now - ${hub_dead_since:=$now})) -ge "$FALL_BACK_AFTER_SECONDS" ] || return 0
  if take_lock 0; then
    log "the hub is dead and the direct path works"
    leave_hub "the hub stayed dead, so the node fell back to its direct path"
  fi
  release_lock
}

# leave_hub WHY: the annotation tells yurtctl that the Node's labels no longer match its host.
leave_hub() {
  [ -d "$STATE" ] || return 0
  NODE_NAME=$(cat "$STATE/node-name")
  { load_credentials && annotate "/api/v1/nodes/$NODE_NAME" yurtctl.openyurt.io/off-hub "$1"; } ||
    log "the API server could not be told"
  echo direct | write_file "$STATE/current" 644 || rm -f "$STATE/current"
  settle
}
