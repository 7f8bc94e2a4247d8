# shellcheck shell=sh
# The guard's way round an agent that does not answer: the hub's clients go to the hub itself, until the agent is back.

# The agent shows its pulse every 10 s.
PULSE_LASTS_SECONDS=12
# Counted from when its pulse has run out. A node is NotReady after 40 s of silence at the soonest.
BYPASS_AFTER_SECONDS=8
next_repair=0
agent_silent_since=

is_agent_bypassed() {
  [ -e "$AGENT_KUBECONFIG" ] || return 1
  while read -r _ server; do [ "$server" != "$HUB_URL" ] || return 0; done <"$AGENT_KUBECONFIG"
  return 1
}

# It spares an idle host the start of two curls at each check.
has_pulse() {
  [ -e "$AGENT_PULSE" ] && read -r pulse <"$AGENT_PULSE" && [ $((now - pulse)) -le "$PULSE_LASTS_SECONDS" ]
}

# It takes the lock only to make a change. Another generation's agent is its servant's to judge.
watch_agent() {
  read_current && has_agent "$confirmed" || return 0
  if has_pulse || agent_answers healthz; then
    agent_silent_since=
    is_agent_bypassed && agent_answers readyz && take_lock 0 && end_bypass
  elif [ $((now - ${agent_silent_since:=$now})) -ge "$BYPASS_AFTER_SECONDS" ] && [ "$now" -ge "$next_repair" ] && take_lock 0; then
    next_repair=$((now + HUB_CHECK_SECONDS))
    is_agent_bypassed || begin_bypass
    lead_clients_to_hub
    # With nobody to withdraw them, the rules could lead to a dead pod. Offline there is no other.
    direct_path_works && withdraw_names
  fi
  release_lock
}

begin_bypass() {
  log "the site agent does not answer, so the kubelet goes to the hub without it"
  print_hub_kubeconfig "$HUB_URL" | write_file "$AGENT_KUBECONFIG" 644 && restart_unit kubelet.service
  # One that hangs gets a new start, which must not trust what it knew of the pods. One that was stopped stays so.
  rm -f "$AGENT_MEMORY/pods.json"
  systemctl try-restart --no-block yurtctl-site.service
}

unit_setting() {
  sed -n "s/.*\"$1=\([0-9.:]*\)\".*/\1/p" "$SITE_UNIT"
}

# Each time, since a boot or an agent that dies half way through its start leaves other rules.
lead_clients_to_hub() {
  service=$(unit_setting API_SERVICE)
  [ -n "$service" ] || { withdraw_from_hub && return; }
  print_hub_rules "127.0.0.1:$(unit_setting HUB_PORT)" "$service" | nft -f - &&
    ip route replace "${service%:*}" dev lo proto "$ROUTE_PROTOCOL"
}

# A new hub ends the connections that went past the agent.
end_bypass() {
  log "the site agent answers again"
  restart_unit yurtctl-site.service && poll 10 agent_answers healthz && restart_unit yurthub.service &&
    { wait_for_hub 30 || true; } && print_hub_kubeconfig "$AGENT_URL" | write_file "$AGENT_KUBECONFIG" 644 &&
    restart_unit kubelet.service
}
