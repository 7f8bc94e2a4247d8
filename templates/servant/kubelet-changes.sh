# shellcheck shell=sh
# Follows an operator's changes to the kubelet. Our drop-in repeats its ExecStart, and the hub has its server, CA and
# proxy. Such changes take effect when the kubelet restarts, so the guard then copies them into the current generation.

RETRY_CHANGES_AFTER_SECONDS=60
followed_pid=
next_follow=0

follow_kubelet() {
  [ ! -d "/proc/${followed_pid:-none}" ] && [ "${now:?}" -ge "$next_follow" ] || return 0
  if take_lock 0 && read_current && generation=$PROGRAMS/${confirmed:?} && follow_exec_start && started=$(kubelet_pid); then
    if follow_connection; then followed_pid=$started; else next_follow=$((now + RETRY_CHANGES_AFTER_SECONDS)); fi
  fi
  release_lock
}

# replace_in FILE MODE OLD NEW: replaces the plain text OLD, once in each line that has it.
replace_in() {
  replaced=$(OLD=$3 NEW=$4 awk '(at = index($0, ENVIRON["OLD"])) {
    $0 = substr($0, 1, at - 1) ENVIRON["NEW"] substr($0, at + length(ENVIRON["OLD"])) } 1' "$1") &&
    printf '%s\n' "$replaced" | write_file "$1" "$2"
}

follow_exec_start() {
  copied=$(sed -n "s#^ExecStart=\(.*\) --kubeconfig=$STATE/.*#\1#p" "$generation/kubelet-drop-in") packaged=$(packaged_exec_start)
  [ -n "$copied" ] && [ -n "$packaged" ] && [ "$copied" != "$packaged" ] || return 0
  log "the kubelet's own ExecStart has changed"
  set -- 644 "ExecStart=$copied --kubeconfig=" "ExecStart=$packaged --kubeconfig="
  if ! is_hub_bypassed; then
    replace_in "$DROP_IN" "$@" && systemctl daemon-reload || return 1
    # A kubelet that an operator has stopped stays stopped. A crash-looping kubelet does not count as stopped.
    [ "$(systemctl show kubelet.service -p ActiveState)" = ActiveState=inactive ] || restart_unit kubelet.service
  fi
  replace_in "$generation/kubelet-drop-in" "$@"
}

# Gives the hub the kubelet's new server, CA and proxy, but only if they work. The v0.6.1 hub is skipped, since it would
# delete its certificates for another server.
follow_connection() {
  [ -e "$generation/kubelet-server" ] && [ ! -d "$generation/root" ] || return 0
  # A process that systemd has only just forked has neither the kubelet's arguments nor its environment.
  [ -n "$(flag_of "$started" kubeconfig)" ] || return 1
  own=$(flag_of "$started" kubeconfig "$STATE/")
  [ -z "$own" ] || [ "$own" = "$(cat "$STATE/original-kubeconfig")" ] || echo "$own" | write_file "$STATE/original-kubeconfig" 644
  load_credentials && read -r former <"$generation/kubelet-server" || return 1
  [ "$former" != "$KUBELET_SERVER" ] || [ "$proxy_settings" != "$(cat "$generation/environment")" ] || ! is_same_cluster || return 0
  can_read_own_node || return 1

  log "the kubelet's server, CA or proxy has changed, so the hub follows"
  if is_same_cluster; then has_new_ca=no; else has_new_ca=yes; fi
  replace_in "$generation/unit" 644 "\"--server-addr=$former\"" "\"--server-addr=$KUBELET_SERVER\"" &&
    { [ ! -e "$HUB_OWN_KUBECONFIG" ] || replace_in "$HUB_OWN_KUBECONFIG" 600 "server: $former" "server: $KUBELET_SERVER"; } &&
    kubelet_proxy_settings | write_file "$generation/environment" 600 && { [ "$has_new_ca" = no ] || replace_hub_ca; } &&
    echo "$KUBELET_SERVER" | write_file "$generation/kubelet-server" 644 || return 1
  start_hub "$confirmed" && wait_for_hub 60
  keep_or_restore_certificates
  forget_token
  hub_is_ready || restart_unit yurthub.service
  systemctl try-restart yurtctl-site.service 2>/dev/null
  # The kubelet verifies the agent against the old CA until it restarts.
  [ "$has_new_ca" = no ] || ! has_agent "$confirmed" || restart_unit kubelet.service
  next_hub_try=0
}

# The old CA may be about to go, so the hub asks for new certificates. It gets the old ones back if none come.
replace_hub_ca() {
  if hub_borrows_identity; then
    kept=$(grep -v '^BindReadOnlyPaths=' "$generation/unit") &&
      { printf '%s\n' "$kept" && print_ca_mount; } | write_file "$generation/unit" 644
  else
    embedded=$(sed -n 's/^ *certificate-authority-data: //p' "$HUB_OWN_KUBECONFIG")
    { [ -z "$embedded" ] || replace_in "$HUB_OWN_KUBECONFIG" 600 "$embedded" "$(base64 <"$CA_FILE" | tr -d '\n')"; } &&
      write_file "$HUB_DATA/root/pki/ca.crt" 644 <"$CA_FILE" && lend_identity && rename "$HUB_CLIENT_PEM" "$HUB_CLIENT_PEM$ASIDE"
  fi && { has_host_ca "$confirmed" || rename "$HUB_SERVING_PEM" "$HUB_SERVING_PEM$ASIDE"; } && write_file "$STATE/cluster-ca.crt" 644 <"$CA_FILE"
}
