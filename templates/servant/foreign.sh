# shellcheck shell=sh
# Undoes a conversion by the Go yurtctl or by OpenYurt's node-servant. Their edits stay until the direct path
# is proven: a drop-in of ours overrides them first, so going back is just removing that drop-in.

FOREIGN_KUBECONFIG=/var/lib/openyurt/kubelet.conf
FOREIGN_FLAGS="--kubeconfig=$FOREIGN_KUBECONFIG --bootstrap-kubeconfig="
KUBEADM_FLAGS=/var/lib/kubelet/kubeadm-flags.env

# The Go yurtctl up to v0.5 edited the packaged drop-in, and kept the original beside it.
foreign_backup() {
  systemctl show kubelet.service -p DropInPaths | sed 's/^DropInPaths=//' | tr ' ' '\n' | while read -r drop_in; do
    if [ -f "$drop_in.bk" ] && grep -qF "$FOREIGN_KUBECONFIG" "$drop_in"; then echo "$drop_in.bk"; fi
  done | grep -m 1 .
}

foreign_hub_manifests() {
  folder=$(static_pod_folder)
  grep -ls yurthub "${folder:-/etc/kubernetes/manifests}/yurt-hub.yaml" "${folder:-/etc/kubernetes/manifests}/yurthub.yaml"
}

has_foreign_hub_unit() {
  grep -qs '^ExecStart=/usr/local/bin/yurthub' "$HUB_UNIT" "$HUB_UNIT.d/10-yurthub.conf"
}

# A hub with no kubelet behind it counts too, since the other tools leave that when they fail.
has_foreign_conversion() {
  [ "$(current)" = direct ] && {
    [ "$(running_kubeconfig)" = "$FOREIGN_KUBECONFIG" ] || [ -n "$(foreign_hub_manifests)" ] || has_foreign_hub_unit
  }
}

# Prints the last --kubeconfig that is not the other tool's, from that tool's backup or from the kubelet's arguments.
kubeconfig_before_foreign() {
  if backup=$(foreign_backup); then tr ' "' '[\n*]' <"$backup"; else tr '\0' '\n' <"/proc/$(kubelet_pid)/cmdline"; fi |
    sed -n 's/^--kubeconfig=//p' | grep -vxF "$FOREIGN_KUBECONFIG" | tail -n 1
}

revert_foreign() {
  DIRECT_KUBECONFIG=$(kubeconfig_before_foreign)
  [ -n "$DIRECT_KUBECONFIG" ] ||
    fail DirectPathBroken "the kubelet has no kubeconfig but the hub's, as on a node that yurtadm joined"
  check_direct_path
  prepare_host
  { mkdir -p "$PROGRAMS/unhook" &&
    printf '%s\n' "[Service]" "ExecStart=" "ExecStart=$(packaged_exec_start) --kubeconfig=$DIRECT_KUBECONFIG" |
    write_file "$PROGRAMS/unhook/kubelet-drop-in" 644; } || fail HostChangeFailed "cannot write to $PROGRAMS"
  arm unhook
  switch_kubelet unhook
  remove_foreign_conversion || fail HostChangeFailed "the kubelet is on its direct path, but the other tool's files remain"
}

kubelet_is_unhooked() {
  [ "$(running_kubeconfig)" = "$DIRECT_KUBECONFIG" ]
}

# Can be killed and run again at any point. The kubelet that runs already has the arguments that this restores.
remove_foreign_conversion() {
  log "removing the other tool's conversion"
  if backup=$(foreign_backup); then restore_drop_in "${backup%.bk}" "$(cat "$STATE/original-kubeconfig")" || return 1; fi
  if grep -qsF -e "$FOREIGN_FLAGS" "$KUBEADM_FLAGS"; then
    sed -e "s| *$FOREIGN_FLAGS *\"|\"|" -e "s| *$FOREIGN_FLAGS||" "$KUBEADM_FLAGS" |
      write_file "$KUBEADM_FLAGS" "$(stat -c %a "$KUBEADM_FLAGS")" || return 1
  fi
  # If the other tool's flags still reach the kubelet in some other way, only our drop-in keeps the kubelet working.
  ! systemctl cat kubelet.service | grep -qF "$FOREIGN_KUBECONFIG" || return 1
  ! grep -qsF "$FOREIGN_KUBECONFIG" "$KUBEADM_FLAGS" /etc/default/kubelet /etc/sysconfig/kubelet || return 1

  foreign_hub_manifests | while read -r manifest; do rm -f "$manifest"; done
  if has_foreign_hub_unit; then
    systemctl stop yurthub.service
    rm -rf "$WANTS/yurthub.service" /usr/local/bin/yurthub "$HUB_UNIT" "$HUB_UNIT.d"
  fi
  # A static pod takes a while to stop, and would write its cache anew.
  poll 60 hub_is_gone || log "the other tool's hub is still running"
  rm -rf /var/lib/yurthub /etc/kubernetes/cache "$FOREIGN_KUBECONFIG" /var/tmp/setup_edgenode
  rmdir "$(dirname "$FOREIGN_KUBECONFIG")" 2>/dev/null
  point_kubelet_at direct && echo direct | write_file "$STATE/current" 644
}

# restore_drop_in FILE KUBECONFIG: uses the backup only if nothing else has changed, so that later edits are kept.
restore_drop_in() {
  if [ "$(without_kubeconfigs <"$1")" = "$(without_kubeconfigs <"$1.bk")" ]; then
    rename "$1.bk" "$1"
  else
    sed "s|$FOREIGN_KUBECONFIG|$(printf %s "$2" | sed 's/[\\|&]/\\&/g')|g" "$1" | write_file "$1" "$(stat -c %a "$1")"
  fi
}

without_kubeconfigs() {
  sed -E 's/ *--(bootstrap-)?kubeconfig=[^ "]*//g' | tr -d ' '
}

hub_is_gone() {
  ! grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X 10261) [0-9A-F:]+ 0A " /proc/net/tcp
}
