# shellcheck shell=sh
# What the guard does about an agent that does not answer. Nobody else may call the hub, so the way round is the direct one.

# The agent shows its pulse every 10 s.
PULSE_LASTS_SECONDS=12
# Both are counted from when its pulse has run out. The hub renews the lease for 40 s more, and it lasts another 40.
RESTART_AFTER_SECONDS=8
BYPASS_AFTER_SECONDS=20
RESTART_EVERY_SECONDS=60
next_restart=0
agent_silent_since=

# It spares an idle host the start of two curls at each check.
has_pulse() {
  [ -e "$AGENT_PULSE" ] && read -r pulse <"$AGENT_PULSE" && [ $((now - pulse)) -le "$PULSE_LASTS_SECONDS" ]
}

# It takes the lock only to make a change. Another generation's agent is its servant's to judge.
watch_agent() {
  read_current && has_agent "$confirmed" || return 0
  if has_pulse || agent_answers healthz; then
    agent_silent_since=
    return 0
  fi
  silent_for=$((now - ${agent_silent_since:=$now}))
  if [ "$silent_for" -ge "$RESTART_AFTER_SECONDS" ] && [ "$now" -ge "$next_restart" ] && take_lock 0; then
    next_restart=$((now + RESTART_EVERY_SECONDS))
    # One that hangs gets a new start, which must not trust what it knew of the pods.
    rm -f "$AGENT_MEMORY/pods.json"
    systemctl try-restart --no-block yurtctl-site.service
  elif [ "$silent_for" -ge "$BYPASS_AFTER_SECONDS" ] && direct_path_works && take_lock 0; then
    agent_silent_since=
    bypass_hub "the site agent stayed silent" && tell_bypass
  fi
  release_lock
}
