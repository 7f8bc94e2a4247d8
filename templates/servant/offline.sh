# shellcheck shell=sh
# Installs site.sh as a service, as part of a generation. SITE_FEATURES names what it is to do, and may be unset.

SITE_UNIT=$UNITS/yurtctl-site.service

print_site_programs() {
  [ -z "${SITE_FEATURES:-}" ] || { cat "$HERE/common.sh" "$HERE"/site*.sh && print_site_unit any; }
}

# It is not ordered against the kubelet, which must start whatever becomes of this. Its files outlast a reboot.
print_site_unit() {
  kubelet_root=$(flag_of "$(kubelet_pid)" root-dir) pod_logs=$(kubelet_setting podLogsDir)
  cat <<END
# Written by yurtctl.
[Unit]
Description=Keeps names and pod addresses working while this node is offline
After=containerd.service
StartLimitIntervalSec=0

[Service]
Environment=$(printf '%s\n' "FEATURES=$SITE_FEATURES" "KUBELET_ROOT=${kubelet_root:-/var/lib/kubelet}" "POD_LOGS=${pod_logs:-/var/log/pods}" | quote_for_systemd)
ExecStart=/bin/sh $PROGRAMS/$1/site/site.sh watch
# With nobody to withdraw them, the rules could lead to a dead pod.
ExecStopPost=-/bin/sh -c 'for family in ip ip6 inet; do nft delete table \$\$family $NAMES_TABLE; done 2>/dev/null; true'
$(print_private_hub_settings)
RuntimeDirectory=yurtctl-site
Restart=on-failure
RestartSec=1

[Install]
WantedBy=multi-user.target
END
}

write_site_files() {
  [ -n "${SITE_FEATURES:-}" ] || return 0
  site=$PROGRAMS/$GENERATION/site
  mkdir -p "$site" && cp "$HERE/common.sh" "$HERE"/site*.sh "$site/" && sync "$site"/* &&
    print_site_unit "$GENERATION" | write_file "$site/unit" 644
}

# apply_site GENERATION: can be killed and run again at any point.
apply_site() {
  site=$PROGRAMS/$1/site
  [ -e "$site/unit" ] || { remove_site; return; }
  if [ "$(cat "$SITE_UNIT" 2>/dev/null)" != "$(cat "$site/unit")" ] || ! site_runs "$1"; then
    log "starting the site service of $1"
    write_file "$SITE_UNIT" 644 <"$site/unit" && enable_unit yurtctl-site.service &&
      end_boot && restart_unit yurtctl-site.service || return 1
  fi
  has_private_hub || withdraw_from_hub
  grep -q 'FEATURES=[a-z,-]*keep-pod-ips' "$SITE_UNIT" || { unhook_network && rm -rf "$SITE_STATE"; }
}

site_runs() {
  systemctl is-enabled --quiet yurtctl-site.service 2>/dev/null && pid=$(unit_pid yurtctl-site.service) &&
    grep -qs "$PROGRAMS/$1/" "/proc/$pid/cmdline"
}

# Its first round has then remembered the pods that run.
wait_for_site() {
  [ -z "${SITE_FEATURES:-}" ] || poll "$1" test -e "$SITE_GAPS"
}

remove_site() {
  [ -e "$SITE_UNIT" ] || [ -d "$SITE_STATE" ] || return 0
  systemctl stop yurtctl-site.service 2>/dev/null
  systemctl reset-failed yurtctl-site.service 2>/dev/null
  withdraw_from_hub
  unhook_network && rm -rf "$WANTS/yurtctl-site.service" "$SITE_UNIT" "$SITE_STATE" && systemctl daemon-reload
}

print_site_gaps() {
  sed 's/^/gap=/' "$SITE_GAPS" 2>/dev/null | cut -c1-300
}
