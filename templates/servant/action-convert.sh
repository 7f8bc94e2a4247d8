# shellcheck shell=sh
# The convert action: puts this host's kubelet behind a hub with the given settings.

act() {
  begin_job
  check_host
  choose_hub_exposure || fail ApiUnreachable "this host cannot read the Service default/kubernetes: $(last_api_error)"
  check_bootstrap
  check_token
  prepare_host
  save_node_record
  choose_hub_lock
  build_generation

  if [ "$GENERATION" = "$(current)" ] && hub_is_ready && kubelet_is_on_hub; then
    start_site
    succeed converted "$(print_result)"
  fi

  arm "$GENERATION"
  clear_state_of_other_cluster
  swap_serving_certificate
  # The old hub's clients reconnect when it stops, and must then find the rules that lead them to the new agent.
  [ "$(current)" = direct ] || [ -z "${SITE_FEATURES:-}" ] || start_site
  start_hub "$GENERATION" || fail HubNotReady "systemd could not start the hub"
  wait_for_new_hub $((TIMEOUT * 4 / 10)) || fail HubNotReady "$(why_hub_is_not_ready)"
  save_hub_certificates || fail HostChangeFailed "cannot save the hub's certificates"
  forget_token
  start_site
  wait_for_agent
  switch_kubelet "$GENERATION" note_certification
  keep_or_restore_certificates
  annotate_certificate_expiry
  succeed converted "$(print_result)"
}

start_site() {
  { apply_site "$GENERATION" && wait_for_site $((TIMEOUT * 2 / 10)); } || fail_for_agent "did not start"
}

# The site agent is ready once it has read the cluster's Services through the hub.
wait_for_agent() {
  [ -n "${SITE_FEATURES:-}" ] || return 0
  poll $((TIMEOUT * 2 / 10)) agent_answers readyz || fail_for_agent "did not get ready"
}

fail_for_agent() {
  # The agent logs lines about its peers at any time, and they are never the cause of a failure.
  said=$(journalctl --unit yurtctl-site.service --boot --lines 50 --output cat _TRANSPORT=stdout | grep -vE '(^| of )peer ' | tail -n 1)
  fail SiteServiceFailed "yurtctl-site.service $1; it said: $said"
}

print_result() {
  echo "endedAt=$(date +%s)"
  print_certification
  print_unsupported_features
}
