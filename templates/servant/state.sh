# shellcheck shell=sh
# What this host should be, kept in three files in $STATE. Each holds a generation's name, or "direct".
#
#   current   the confirmed state; absent means direct
#   pending   a change in progress, with its deadline on the second line
#   undoing   a change that is being undone
#
# Confirming renames pending to current, and undoing renames it to undoing. Only one rename can succeed.

GUARD_UNIT=$UNITS/yurtctl-guard.service
# The hub writes here whatever its --root-dir is.
HUB_FIXED_DIR=/var/lib/yurthub

current() {
  head -n 1 "$STATE/current" 2>/dev/null || echo direct
}

switched_at() {
  cat "$STATE/switched-at" 2>/dev/null || date +%s
}

# remember KIND NAME: notes something that was not there before us, for purge to remove.
remember() {
  grep -qsxF "$1 $2" "$STATE/created" ||
    { cat "$STATE/created" 2>/dev/null; printf '%s %s\n' "$1" "$2"; } | write_file "$STATE/created" 644
}

make_directory() {
  [ -d "$1" ] || { remember directory "$1" && mkdir "$1"; }
}

enable_unit() {
  make_directory "$UNITS/multi-user.target.wants" &&
    ln -sf "$UNITS/$1" "$UNITS/multi-user.target.wants/$1" && sync "$UNITS/multi-user.target.wants" &&
    systemctl daemon-reload
}

# Installs the guard before anything that it might have to undo.
prepare_host() {
  ROLL_BACK=yes
  { record_originals && install_scripts && start_guard; } || fail HostChangeFailed "cannot install the guard"
}

record_originals() {
  (umask 077 && mkdir -p "$STATE") &&
    echo "$FORMAT" | write_file "$STATE/format" 644 &&
    printf '%s\n' "$NODE_NAME" | write_file "$STATE/node-name" 644 &&
    printf '%s\n' "$KUBELET_KUBECONFIG" | write_file "$STATE/original-kubeconfig" 644 &&
    print_hub_kubeconfig | write_file "$HUB_KUBECONFIG" 644 || return 1
  [ -n "${HUB_ARGS:-}" ] || return 0
  link=$(hub_flag dummy-if-name hub-dummy0)
  { [ -e "$HUB_FIXED_DIR" ] || remember tree "$HUB_FIXED_DIR"; } &&
    { [ -e "$HUB_FIXED_DIR/autonomy" ] || remember tree "$HUB_FIXED_DIR/autonomy"; } &&
    { [ -e "/sys/class/net/$link" ] || remember link "$link"; }
}

install_scripts() {
  make_directory "$(dirname "$PROGRAMS")" && mkdir -p "$PROGRAMS" || return 1
  for script in "$HERE"/*.sh; do
    write_file "$PROGRAMS/${script##*/}" 644 <"$script" || return 1
  done
}

# A plain service, not a timer: every daemon-reload would restart a timer's countdown. It is not ordered
# against the kubelet, since restarting the kubelet from such a unit deadlocks the boot.
start_guard() {
  write_file "$GUARD_UNIT" 644 <<END && enable_unit yurtctl-guard.service && restart_unit yurtctl-guard.service
# Written by yurtctl.
[Unit]
Description=Keeps this node from being stranded behind YurtHub
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh $PROGRAMS/yurtctl-servant.sh guard
Restart=on-failure
RestartSec=2

[Install]
WantedBy=multi-user.target
END
}

arm() {
  printf '%s\n' "$1" $(($(uptime_seconds) + TIMEOUT)) | write_file "$STATE/pending" 644 ||
    fail HostChangeFailed "cannot write to $STATE"
}

needs_settling() {
  [ -e "$STATE/pending" ] || [ -e "$STATE/undoing" ] || { [ -d "$STATE" ] && [ "$(current)" = direct ]; }
}

# Undoes whatever is unconfirmed. Needs the lock, and can be killed and run again at any point.
settle() {
  rename "$STATE/pending" "$STATE/undoing"
  if [ "$(current)" = direct ]; then
    restore_direct_path && purge
    return
  fi
  [ ! -e "$STATE/undoing" ] || restore_hub "$(current)" || return 1
  rm -f "$STATE/undoing" "$BOOTSTRAP_FILE"
  remove_other_generations
}

restore_direct_path() {
  if [ -e "$DROP_IN" ] || ! kubelet_is_direct; then
    log "putting the kubelet back on its direct path"
    point_kubelet_at direct && restart_unit kubelet.service
  fi
}

restore_hub() {
  log "going back to $1"
  if ! hub_runs_generation "$1"; then
    start_hub "$1" || return 1
    wait_for_hub 60 || log "the hub is not ready yet"
  fi
  if [ "$(cat "$DROP_IN" 2>/dev/null)" != "$(cat "$PROGRAMS/$1/kubelet-drop-in")" ] || ! kubelet_is_on_hub; then
    point_kubelet_at "$1" && restart_unit kubelet.service
  fi
}

remove_other_generations() {
  for folder in "$PROGRAMS"/hub-*; do
    [ "${folder##*/}" = "$(current)" ] || rm -rf "$folder"
  done
}

# Removes all that we added. The guard goes last, so that it can finish the work if we are killed.
purge() {
  [ -d "$STATE" ] || return 0
  log "removing the hub"
  if [ -e "$HUB_UNIT" ]; then
    systemctl stop yurthub.service
    systemctl reset-failed yurthub.service 2>/dev/null
  fi
  rm -rf "$UNITS/multi-user.target.wants/yurthub.service" "$HUB_UNIT" "$HUB_DATA" "$PROGRAMS"/hub-* || return 1
  created=$(cat "$STATE/created" 2>/dev/null)
  remove_created "$created"
  rm -rf "$UNITS/multi-user.target.wants/yurtctl-guard.service" "$GUARD_UNIT" "$PROGRAMS" "$STATE" "$SCRATCH" || return 1
  remove_created "$created"
  [ "$IS_GUARD" = yes ] || systemctl stop yurtctl-guard.service 2>/dev/null
  systemctl daemon-reload
}

remove_created() {
  printf '%s\n' "$1" | while read -r kind name; do
    case $kind in
    directory) rm -f "$name/.yurtctl-draft" && rmdir "$name" ;;
    tree) rm -rf "$name" ;;
    link) ip link delete dev "$name" ;;
    esac 2>/dev/null
  done
}
