# shellcheck shell=sh
# Records, finishes and rolls back changes to this host. The state is three files in $STATE. Each holds a generation's
# name, "direct", or "unhook" while another tool's conversion is being removed. common.sh defines the terms.
#
#   current   the confirmed state; absent means direct
#   pending   a change in progress, with its deadline on the second line
#   undoing   a change that is being undone
#
# Confirming renames pending to current, and undoing renames it to undoing. Only one rename can succeed.

# The hub writes here whatever its --root-dir is.
HUB_FIXED_DIR=/var/lib/yurthub

current() {
  read_current && echo "$confirmed"
}

read_current() {
  confirmed=direct
  [ ! -e "$STATE/current" ] || read -r confirmed <"$STATE/current" || true
}

switched_at() {
  cat "$STATE/switched-at" 2>/dev/null || date +%s
}

# remember KIND NAME: records something that yurtctl adds to the host, for purge to remove.
remember() {
  grep -qsxF "$1 $2" "$STATE/created" ||
    { cat "$STATE/created" 2>/dev/null; printf '%s %s\n' "$1" "$2"; } | write_file "$STATE/created" 644
}

make_directory() {
  [ -d "$1" ] || { remember directory "$1" && mkdir "$1"; }
}

enable_unit() {
  mkdir -p "$WANTS" && ln -sf "$UNITS/$1" "$WANTS/$1" && sync "$WANTS" && systemctl daemon-reload
}

# The guard is installed before anything that it might have to undo. The format file marks the installation complete.
prepare_host() {
  ROLL_BACK=yes
  BEGAN_AT=$(date +%s)
  { install_guard && record_originals && install_scripts && echo "$FORMAT" | write_file "$STATE/format" 644; } ||
    fail HostChangeFailed "cannot install the guard"
}

record_originals() {
  (umask 077 && mkdir -p "$STATE") &&
    printf '%s\n' "$NODE_NAME" | write_file "$STATE/node-name" 644 &&
    printf '%s\n' "$KUBELET_KUBECONFIG" | write_file "$STATE/original-kubeconfig" 644 &&
    print_hub_kubeconfig "$HUB_URL" | write_file "$HUB_KUBECONFIG" 644 &&
    print_hub_kubeconfig "$AGENT_URL" "$STATE/cluster-ca.crt" | write_file "$AGENT_KUBECONFIG" 644 &&
    print_hub_kubeconfig "$AGENT_URL" "$HOST_CA" | write_file "$PRIVATE_KUBECONFIG" 644 || return 1
  [ -n "${HUB_ARGS:-}" ] || return 0
  link=$(hub_flag dummy-if-name hub-dummy0)
  { [ -e "$HUB_FIXED_DIR" ] || remember tree "$HUB_FIXED_DIR"; } &&
    { [ -e "$HUB_FIXED_DIR/autonomy" ] || remember tree "$HUB_FIXED_DIR/autonomy"; } &&
    { [ -e "/sys/class/net/$link" ] || remember link "$link"; }
}

# One rename swaps the whole set, so the guard never runs a mix of two releases.
install_scripts() {
  scripts=servant-$(cat "$HERE"/*.sh | sha256sum | cut -c1-12)
  [ "$(readlink "$PROGRAMS/servant")" != "$scripts" ] || return 0
  make_directory "$(dirname "$PROGRAMS")" && mkdir -p "$PROGRAMS/$scripts" &&
    cp "$HERE"/*.sh "$PROGRAMS/$scripts/" && sync "$PROGRAMS/$scripts"/* "$PROGRAMS/$scripts" &&
    ln -sfn "$scripts" "$PROGRAMS/.servant" && rename "$PROGRAMS/.servant" "$PROGRAMS/servant" || return 1
  [ ! -e "$STATE/format" ] || restart_unit yurtctl-guard.service
}

arm() {
  printf '%s\n' "$1" $(($(uptime_seconds) + TIMEOUT)) | write_file "$STATE/pending" 644 ||
    fail HostChangeFailed "cannot write to $STATE"
}

has_unfinished_change() {
  [ -d "$STATE" ] || return 1
  set -- "$PROGRAMS"/hub-*
  read_current
  [ -e "$STATE/pending" ] || [ -e "$STATE/undoing" ] || [ $# -gt 1 ] || has_certificates_aside ||
    [ "$confirmed" = direct ] || [ "$confirmed" = unhook ]
}

# Rolls back an unconfirmed change, or finishes the cleanup after a confirmed one. Needs the lock, and can be killed
# and run again at any point.
finish_or_roll_back() {
  rename "$STATE/pending" "$STATE/undoing"
  keep_or_restore_certificates || return 1
  [ "$(current)" != unhook ] || remove_foreign_conversion || return 1
  if [ "$(current)" = direct ]; then
    restore_direct_path && purge
    return
  fi
  [ ! -e "$STATE/undoing" ] || restore_hub "$(current)" || return 1
  forget_token
  remove_other_generations
  rm -f "$STATE/undoing"
}

restore_direct_path() {
  if [ -e "$DROP_IN" ] || ! kubelet_is_direct; then
    log "putting the kubelet back on its direct path"
    point_kubelet_at direct && restart_unit kubelet.service
  fi
}

restore_hub() {
  log "going back to $1"
  if is_hub_bypassed; then
    write_file "$HUB_UNIT" 644 <"$PROGRAMS/$1/unit" && { apply_site "$1" || true; } && systemctl daemon-reload && keep_off_hub
    return
  fi
  apply_site "$1" || log "the site agent could not be put back"
  if ! hub_runs_generation "$1"; then
    start_hub "$1" || return 1
    wait_for_hub 60 || log "the hub is not ready yet"
  fi
  if [ "$(cat "$DROP_IN" 2>/dev/null)" != "$(cat "$PROGRAMS/$1/kubelet-drop-in")" ] || ! kubelet_is_on_hub; then
    point_kubelet_at "$1" && restart_unit kubelet.service
  fi
}

remove_other_generations() {
  remove_unused_certificates
  for folder in "$PROGRAMS"/hub-* "$PROGRAMS"/servant-*; do
    case ${folder##*/} in
    "$(current)" | "$(readlink "$PROGRAMS/servant")") ;;
    *) rm -rf "$folder" ;;
    esac
  done
  rm -f "$PROGRAMS/.servant"
}

# Removes all that we added. The guard goes last, so that it can finish the work if we are killed.
purge() {
  [ -d "$STATE" ] || [ -e "$GUARD_UNIT" ] || return 0
  log "removing the hub"
  { remove_drill && remove_site; } || return 1
  if grep -qs "^ExecStart=$PROGRAMS/" "$HUB_UNIT"; then
    systemctl stop yurthub.service
    systemctl reset-failed yurthub.service 2>/dev/null
    rm -f "$WANTS/yurthub.service" "$HUB_UNIT" || return 1
  fi
  withdraw_lock
  systemctl stop "$HUB_SLICE" 2>/dev/null
  created=$(cat "$STATE/created" 2>/dev/null)
  rm -f "${DROP_IN%/*}/.yurtctl-draft"
  remove_created "$created"
  sync "$UNITS" "$WANTS"
  rm -f "$STATE/format" && sync "$STATE" 2>/dev/null
  eval "$REMOVE_THE_REST" || return 1
  remove_created "$created"
  sync "$UNITS" "$WANTS"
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
