# shellcheck shell=sh
# Installs the site agent as a systemd service, as part of a generation. SITE_FEATURES lists the agent's features. If
# it is unset there is no agent, and the kubelet talks to the hub itself.

SITE_UNIT=$UNITS/yurtctl-site.service
SITE_COMMAND=/usr/local/bin/yurtctl
SITE_COMMAND_MARK='# Written by yurtctl, for its commands on this host. Revert removes it.'
AGENT_PROGRAMS="agent.mjs address.mjs calico-ipam.mjs certify.mjs site.mjs"
# Node.js with its libraries, which the Job's init container has copied out of --nodejs-image.
NODEJS_IN_IMAGE=${CONTAINER:-}/nodejs
# A small heap that is collected early, since the agent shares a small box with the site's own pods.
NODEJS_FLAGS="--max-semi-space-size=1 --optimize-for-size --no-opt --v8-pool-size=1"

print_site_programs() {
  [ -n "${SITE_FEATURES:-}" ] || return 0
  for program in $AGENT_PROGRAMS; do cat "$HERE/$program"; done
  cat "$HERE/lock-hub.sh" "$NODEJS_IN_IMAGE/digest" && print_site_unit any
}

print_agent_settings() {
  kubelet_root=$(flag_of "$(kubelet_pid)" root-dir) pod_logs=$(kubelet_setting podLogsDir)
  if [ "$BOOTSTRAP_MODE" = token ]; then identity=$HUB_CLIENT_PEM; else identity=$KUBELET_PEM; fi
  printf '%s\n' "FEATURES=$SITE_FEATURES" "NODE_NAME=$NODE_NAME" "POOL=$(hub_flag nodepool-name '')" \
    "KUBELET_ROOT=${kubelet_root:-/var/lib/kubelet}" "POD_LOGS=${pod_logs:-/var/log/pods}" "IDENTITY=$identity" \
    "HUB_NAMESPACE=$(hub_flag namespace kube-system)" "HUB_CACHE=$(hub_flag disk-cache-path "$HUB_DATA/cache")" \
    "API_SERVICE=$API_SERVICE" "HUB_ADDRESS=$HUB_ADDRESS" \
    "HUB_TLS_HOST=$(hub_flag node-ip 127.0.0.1)" "HUB_TLS_PORT=$(hub_flag multiplexer-port 10269)" \
    "HUB_PORT=$HUB_PORT" "HUB_PORTS=$HUB_PORTS" "HUB_GAP=$HUB_GAP" "ROUTE_GAP=$ROUTE_GAP"
}

# The unit is not ordered against the kubelet, which must start even if the agent fails. Its files outlast a reboot.
print_site_unit() {
  cat <<END
# Written by yurtctl.
[Unit]
Description=yurtctl's site agent, which keeps Services, names and pod addresses working at this site
StartLimitIntervalSec=0

[Service]
Environment=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
Environment=$(print_agent_settings | quote_for_systemd)
ExecStart=/bin/sh $PROGRAMS/$1/site/nodejs/node $NODEJS_FLAGS $PROGRAMS/$1/site/agent.mjs
RuntimeDirectory=yurtctl-site
Slice=$HUB_SLICE
Restart=always
RestartSec=1
TimeoutStopSec=5
# The same as the kubelet's, whose requests pass through the agent.
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
END
}

print_site_command() {
  # shellcheck disable=SC2016 # The script expands it.
  printf '%s\n' '#!/bin/sh' "$SITE_COMMAND_MARK" 'PATH=$PATH:/usr/sbin:/sbin' "exec /bin/sh $1/nodejs/node $1/site.mjs \"\$@\""
}

# Installs `yurtctl site` on the PATH, unless a full yurtctl, which has it too, is there. /usr may be read-only.
install_site_command() {
  [ -e "$1/yurtctl" ] || { remove_site_command; return; }
  write_file "$PROGRAMS/yurtctl" 755 <"$1/yurtctl"
  if grep -qsxF "$SITE_COMMAND_MARK" "$SITE_COMMAND" || { [ ! -L "$SITE_COMMAND" ] && [ ! -e "$SITE_COMMAND" ] && ! command -v yurtctl >/dev/null; }; then
    write_file "$SITE_COMMAND" 755 <"$1/yurtctl" 2>/dev/null
  fi
  true
}

remove_site_command() {
  ! grep -qsxF "$SITE_COMMAND_MARK" "$SITE_COMMAND" || rm -f "$SITE_COMMAND"
  rm -f "$PROGRAMS/yurtctl" "${SITE_COMMAND%/*}/.yurtctl-draft" 2>/dev/null
  true
}

write_site_files() {
  [ -n "${SITE_FEATURES:-}" ] || return 0
  site=$PROGRAMS/$GENERATION/site
  rm -rf "$site" && mkdir -p "$site" && copy_nodejs "$site/nodejs" || return 1
  for program in $AGENT_PROGRAMS; do cp "$HERE/$program" "$site/" || return 1; done
  print_site_command "$site" >"$site/yurtctl" || return 1
  write_file "$PROGRAMS/$GENERATION/lock-hub.sh" 755 <"$HERE/lock-hub.sh" || return 1
  find "$site" -exec sync {} + && print_site_unit "$GENERATION" | write_file "$site/unit" 644
}

has_this_nodejs() {
  [ "$(cat "$PROGRAMS/$(current)/site/nodejs/digest" 2>/dev/null)" = "$(cat "$NODEJS_IN_IMAGE/digest")" ]
}

# Hard links save a small device's flash memory 100 MiB of writes at each change of a setting.
copy_nodejs() {
  if has_this_nodejs && [ "$GENERATION" != "$(current)" ]; then
    cp -al "$PROGRAMS/$(current)/site/nodejs" "$1"
  else
    cp -R "$NODEJS_IN_IMAGE" "$1" && chmod -R go-w "$1"
  fi
}

prove_nodejs() {
  [ -n "${SITE_FEATURES:-}" ] || return 0
  # shellcheck disable=SC2086 # Its words are the flags.
  output=$(sh "$site/nodejs/node" $NODEJS_FLAGS "$site/agent.mjs" --version 2>&1) ||
    fail AgentCannotRun "the Node.js of the image does not run the agent on this $(uname -m) host: $(printf '%s\n' "$output" | grep . | head -n 1)"
}

# apply_site GENERATION: can be killed and run again at any point.
apply_site() {
  site=$PROGRAMS/$1/site
  [ -e "$site/unit" ] || { remove_site; return; }
  if [ "$(cat "$SITE_UNIT" 2>/dev/null)" != "$(cat "$site/unit")" ] || ! site_runs "$1"; then
    log "starting the site agent of $1"
    write_file "$SITE_UNIT" 644 <"$site/unit" && enable_unit yurtctl-site.service &&
      end_boot && restart_unit yurtctl-site.service || return 1
  fi
  install_site_command "$site"
  has_hub_rules || withdraw_from_hub
  has_host_ca "$1" || rm -f "$AGENT_RUN_DIR/host-ca.json"
  has_agent "$1" || { withdraw_fence && withdraw_names && rm -rf "$AGENT_RUN_DIR"; }
  grep -q 'FEATURES=[a-z,-]*readiness-keeper' "$SITE_UNIT" || rm -f "$AGENT_RUN_DIR/pods.json" "$AGENT_RUN_DIR/peers.json"
  grep -q 'FEATURES=[a-z,-]*offline-start' "$SITE_UNIT" || { withdraw_fallbacks && release_images; }
  grep -q 'FEATURES=[a-z,-]*keep-pod-ips' "$SITE_UNIT" || { unhook_network && rm -rf "$SITE_STATE/addresses" "$SITE_STATE/gave-way"; }
}

has_agent() {
  [ -e "$PROGRAMS/$1/site/agent.mjs" ]
}

has_hub_rules() {
  grep -qsE '(API_SERVICE|HUB_ADDRESS)=[0-9]' "$SITE_UNIT"
}

site_runs() {
  systemctl is-enabled --quiet yurtctl-site.service 2>/dev/null && pid=$(unit_pid yurtctl-site.service) &&
    grep -qs "$PROGRAMS/$1/" "/proc/$pid/cmdline"
}

# agent_answers healthz|readyz
agent_answers() {
  curl -q --silent --fail --noproxy '*' --max-time 5 --output /dev/null --unix-socket "$AGENT_HEALTH" "http://agent/$1"
}

unit_setting() {
  sed -n "s/.*\"$1=\([0-9.:]*\)\".*/\1/p" "$SITE_UNIT"
}

# The agent writes UNSUPPORTED_FEATURES once it has loaded its nftables rules and recorded the running pods.
wait_for_site() {
  [ -z "${SITE_FEATURES:-}" ] || poll "$1" test -e "$UNSUPPORTED_FEATURES"
}

remove_site() {
  [ -e "$SITE_UNIT" ] || [ -d "$SITE_STATE" ] || return 0
  remove_site_command
  suspend_site
  systemctl reset-failed yurtctl-site.service 2>/dev/null
  withdraw_fallbacks
  release_images
  unhook_network && rm -rf "$WANTS/yurtctl-site.service" "$SITE_UNIT" "$SITE_STATE" "$AGENT_RUN_DIR" && systemctl daemon-reload
}

# Stops the agent and removes its rules, so that its clients go straight to the API server.
suspend_site() {
  systemctl stop yurtctl-site.service 2>/dev/null
  withdraw_names && withdraw_from_hub && withdraw_fence && rm -f "$AGENT_RUN_DIR/pods.json"
}

print_unsupported_features() {
  [ -z "$LOCK_GAP" ] || printf 'gap=hub-lock %.300s\n' "$LOCK_GAP"
  sed 's/^/gap=/' "$UNSUPPORTED_FEATURES" 2>/dev/null | cut -c1-300
}
