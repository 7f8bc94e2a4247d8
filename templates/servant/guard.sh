# shellcheck shell=sh
# The guard: rolls back abandoned changes and watches the hub for as long as the node is converted. It needs no API
# server to roll back.

IS_GUARD=no
TICK_SECONDS=2
IDLE_TICK_SECONDS=5
HUB_CHECK_SECONDS=15
ENDS_CHECK_SECONDS=60
OFF_HUB=yurtctl.openyurt.io/off-hub

GUARD_UNIT=$UNITS/yurtctl-guard.service
# The folders may be on different file systems, and a power cut must not bring the files back without the guard.
REMOVE_THE_REST="rm -rf $PROGRAMS $STATE $SCRATCH && { sync ${PROGRAMS%/*} ${STATE%/*}; \
rm -f $UNITS/.yurtctl-draft $WANTS/yurtctl-guard.service $GUARD_UNIT; }"

# A plain service, not a timer: every daemon-reload would restart a timer's countdown. It is not ordered against
# the kubelet, since restarting the kubelet from such a unit deadlocks the boot. Without the format file the
# scripts may be half installed or half removed, so the unit itself knows how to clear those away.
print_guard_unit() {
  cat <<END
# Written by yurtctl.
[Unit]
Description=Keeps this node from being stranded behind YurtHub
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh -c 'until flock -n $LOCK sh -c "test ! -e $STATE/format && $REMOVE_THE_REST"; do \\
  test ! -e $STATE/format || sh $PROGRAMS/servant/yurtctl-servant.sh guard; sleep 1; done; systemctl daemon-reload'
Restart=on-failure
RestartSec=2

[Install]
WantedBy=multi-user.target
END
}

install_guard() {
  print_guard_unit | write_file "$GUARD_UNIT" 644 && enable_unit yurtctl-guard.service &&
    systemctl start yurtctl-guard.service
}

guard() {
  IS_GUARD=yes
  NODE_NAME=$(cat "$STATE/node-name")
  next_hub_check=0
  next_node_check=0
  next_ends_check=0
  hub_dead_since=
  registered_pid=
  while [ -e "$STATE/format" ]; do
    rest=$TICK_SECONDS
    if has_unfinished_change; then finish_or_roll_back_if_abandoned; else watch_hub; rest=$IDLE_TICK_SECONDS; fi
    [ ! -e "$STATE/format" ] || sleep "$rest"
  done
}

# A free lock means that the servant was killed, or that the host has rebooted.
finish_or_roll_back_if_abandoned() {
  if take_lock 0; then
    if has_unfinished_change; then finish_or_roll_back || log "could not undo the change; trying again"; fi
  elif deadline=$(sed -n 2p "$STATE/pending" 2>/dev/null) && [ "$(uptime_seconds)" -gt "${deadline:-0}" ] &&
    rename "$STATE/pending" "$STATE/undoing"; then
    log "the servant is past its deadline"
    kill -KILL "$(cat "$LOCK")"
  fi
  release_lock
}

# No Job can reach a kubelet whose hub is dead, so the node has to bypass the hub by itself. The delay counts only
# while the direct path works: in an outage, even a broken hub is no worse than the direct path.
watch_hub() {
  read_uptime && now=$seconds
  is_hub_bypassed || watch_agent
  follow_kubelet
  [ "$now" -ge "$next_hub_check" ] || return 0
  next_hub_check=$((now + HUB_CHECK_SECONDS))
  # After `kubeadm reset` our drop-in would keep the kubelet from ever joining a cluster again.
  read -r original <"$STATE/original-kubeconfig"
  if [ ! -e "$original" ] && ! systemctl is-active --quiet kubelet.service; then
    take_lock 0 && leave_hub "the node was reset"
    release_lock
    return
  fi
  if is_hub_bypassed; then
    take_lock 0 && try_hub_again
    release_lock
  fi
  tell_bypass
  restore_node_record
  lend_identity_if_due
  are_ends_told || { next_ends_check=$((now + ENDS_CHECK_SECONDS)) && annotate_certificate_expiry; }
  finish_abandoned_drill
  if is_hub_bypassed || ! hub_strands_node; then
    hub_dead_since=
    return 0
  fi
  [ $((now - ${hub_dead_since:=$now})) -ge "$FALL_BACK_AFTER_SECONDS" ] || return 0
  take_lock 0 && bypass_hub "$why_stranded" && tell_bypass
  release_lock
}

# A ready hub may still forward nothing, as when its certificate has expired. Only the Node's status at the API server
# shows that, and a whole fleet must not read it often.
hub_strands_node() {
  has_pulse || hub_is_ready || { why_stranded="the hub stayed dead" && direct_path_works; return; }
  why_stranded="the hub was ready, but carried no heartbeat"
  [ -n "$hub_dead_since" ] || [ "$now" -ge "$next_node_check" ] || return 1
  next_node_check=$((now + FALL_BACK_AFTER_SECONDS))
  systemctl is-active --quiet kubelet.service && load_credentials &&
    api "/api/v1/nodes/$NODE_NAME" | grep -qF '{"type":"Ready","status":"Unknown"'
}

# A kubelet whose Node was deleted registers a bare one when it next starts. Without the record, revert
# would take this host for a plain one, and remove what its hub depends on.
save_node_record() {
  record=$(node_record) && [ -n "$record" ] && printf '%s\n' "$record" | write_file "$STATE/node-record" 644
}

restore_node_record() {
  [ ! -d "/proc/${registered_pid:-none}" ] || return 0
  started=$(kubelet_pid) && [ "$started" != "$registered_pid" ] && [ -s "$STATE/node-record" ] || return 0
  load_credentials && record=$(node_record) || return 0
  [ -n "$record" ] || annotate "/api/v1/nodes/$NODE_NAME" yurtctl.openyurt.io/state "$(cat "$STATE/node-record")" || return 0
  registered_pid=$started
}

finish_abandoned_drill() {
  [ -d "$DRILL_PLAN" ] || drill_is_abandoned || return 0
  take_lock 0 && rm -rf "$DRILL_PLAN" && drill_is_abandoned && finish_drill
  release_lock
}

# leave_hub WHY: the annotation tells yurtctl that the Node's labels no longer match its host.
leave_hub() {
  [ -d "$STATE" ] || return 0
  log "$1"
  NODE_NAME=$(cat "$STATE/node-name")
  if [ "$IS_GUARD" = yes ]; then patience=30; else patience=0; fi
  { load_credentials && poll "$patience" annotate "/api/v1/nodes/$NODE_NAME" "$OFF_HUB" "$1"; } ||
    log "the API server could not be told"
  echo direct | write_file "$STATE/current" 644 || rm -f "$STATE/current"
  finish_or_roll_back
}
