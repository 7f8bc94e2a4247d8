# shellcheck shell=sh
# How the guard handles a site agent that does not answer: it restarts the agent, and then switches the kubelet to the
# direct path, since only the agent may call the hub.

# The agent writes its heartbeat file, AGENT_HEARTBEAT, every 10 s.
PULSE_LASTS_SECONDS=12
# These two delays count from when the heartbeat goes stale. The hub renews the node's Lease for 40 s more, and the
# Lease then lasts another 40 s.
RESTART_AFTER_SECONDS=8
BYPASS_AFTER_SECONDS=20
RESTART_EVERY_SECONDS=60
next_restart=0
agent_silent_since=

# Whether the agent's heartbeat is fresh. Reading the file saves an idle host two curl processes at each check.
has_pulse() {
  [ -e "$AGENT_HEARTBEAT" ] && read -r pulse <"$AGENT_HEARTBEAT" && [ $((now - pulse)) -le "$PULSE_LASTS_SECONDS" ]
}

# Takes the lock only to make a change. Watches only the current generation's agent: a pending one is up to its servant.
watch_agent() {
  read_current && has_agent "$confirmed" || return 0
  if has_pulse || agent_answers healthz; then
    agent_silent_since=
    return 0
  fi
  silent_for=$((now - ${agent_silent_since:=$now}))
  if [ "$silent_for" -ge "$RESTART_AFTER_SECONDS" ] && [ "$now" -ge "$next_restart" ] && take_lock 0; then
    next_restart=$((now + RESTART_EVERY_SECONDS))
    # A hung agent is restarted, and must not trust the pod state that it had saved.
    rm -f "$AGENT_RUN_DIR/pods.json"
    systemctl try-restart --no-block yurtctl-site.service
  elif [ "$silent_for" -ge "$BYPASS_AFTER_SECONDS" ] && direct_path_works && take_lock 0; then
    agent_silent_since=
    bypass_hub "the site agent stayed silent" && tell_bypass
  fi
  release_lock
}
