# shellcheck shell=sh
# Puts this host's kubelet behind a hub with the given settings.

act() {
  begin_job
  check_host
  check_bootstrap
  check_token
  prepare_host
  save_node_record
  build_generation

  if [ "$GENERATION" = "$(current)" ] && hub_is_ready && kubelet_is_on_hub; then
    succeed converted
  fi

  arm "$GENERATION"
  clear_state_of_other_cluster
  start_hub "$GENERATION" || fail HubNotReady "systemd could not start the hub"
  wait_for_hub $((TIMEOUT * 4 / 10)) || fail HubNotReady "$(why_hub_is_not_ready)"
  forget_token
  switch_kubelet "$GENERATION"
  succeed converted
}
