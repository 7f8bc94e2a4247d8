# shellcheck shell=sh
# The drill action: installs and starts the drill's service. drill.sh cuts the uplink later, when yurtctl tells it to.

# shellcheck source-path=SCRIPTDIR
. "$HERE/drill-cut.sh"

act() {
  # An earlier pod of this Job may have died half way, too recently for the guard to have noticed.
  ! drill_is_abandoned || finish_drill
  begin_job
  check_drill
  WORK=$DRILL_PLAN
  trap 'rm -rf "$WORK"' EXIT
  { rm -rf "$WORK" && mkdir -p "$WORK/plan"; } || fail HostChangeFailed "cannot write to $SCRATCH"
  plan_drill
  { remove_drill && install_drill; } || give_up HostChangeFailed "cannot write the drill's files, so this host was not cut"
  take_baseline
  start_drill || give_up TimerNotArmed "the service that would lift the cut could not be started, so this host was not cut"
  succeed armed
}

give_up() {
  remove_drill
  fail "$@"
}

check_drill() {
  for tool in nft ip nsenter unshare mount getent timeout bash; do
    command -v "$tool" >/dev/null || fail MissingTool "this host has no $tool"
  done
  { [ "$(current)" != direct ] && kubelet_is_on_hub; } || fail NotOnHub "this host's kubelet is not behind a hub"
  check_credentials
  poll 15 can_read_own_node || fail DirectPathBroken "the host could not report to $KUBELET_SERVER: $(last_api_error)"
  check_hub_and_guard
  check_nodejs
  [ "$REBOOT" = no ] || systemctl is-enabled --quiet kubelet.service ||
    fail KubeletDisabled "kubelet.service would not start after the reboot"
}

check_hub_and_guard() {
  hub_is_ready || fail HubDown "$(why_hub_is_not_ready)"
  for unit in yurthub yurtctl-guard; do
    systemctl is-enabled --quiet "$unit.service" || fail UnitDisabled "$unit.service would not start at boot"
  done
}

check_nodejs() {
  ! has_agent "$(current)" || return 0
  [ -d "$NODEJS_IN_IMAGE" ] || fail NotOnHub "this host lacks the site agent that its Node's record names"
  check_space "$PROGRAMS" $(($(du -sk "$NODEJS_IN_IMAGE" | cut -f 1) + SPARE_KIB))
}

plan_drill() {
  plan_cut >"$WORK/plan/rules" || fail TimerNotArmed "this host has no route to the API server that could be cut"
  refusal=$(print_cut 1 <"$WORK/plan/rules" | nft --check -f - 2>&1) ||
    fail TimerNotArmed "nft refuses the cut or its timer: $(printf '%s\n' "$refusal" | head -n 1)"
  echo "$DRILL_ID $DURATION $REBOOT $((TIMEOUT * 2)) $NODE_NAME" >"$WORK/plan/settings"
  [ -z "${WITHHOLD_DHCP:-}" ] || touch "$WORK/plan/withhold"
}

install_drill() {
  print_drill_unit | write_file "$DRILL_UNIT" 644 && enable_unit "$DRILL_SERVICE" &&
    (umask 077 && mkdir -p "$DRILL") && cp "$HERE"/*.sh "$HERE/drill.mjs" "$WORK"/plan/* "$DRILL/" &&
    install_drill_nodejs && sync "$DRILL"/* "$DRILL" "$STATE" "$PROGRAMS"
}

install_drill_nodejs() {
  if has_agent "$(current)"; then
    ln -sfn "$(current)/site/nodejs" "$DRILL_NODEJS"
  else
    rm -rf "$DRILL_NODEJS" && copy_nodejs "$DRILL_NODEJS" && find "$DRILL_NODEJS" -exec sync {} +
  fi
}

# Records what works before the cut. That also tests the Node.js that will judge the drill.
take_baseline() {
  refusal=$(run_trials $((TIMEOUT * 2)) baseline 2>"$WORK/stderr") ||
    give_up AgentCannotRun "Node.js does not run the drill's trials on this $(uname -m) host: $(grep -m 1 . "$WORK/stderr")"
  [ -z "$refusal" ] || give_up "${refusal%% *}" "${refusal#* }"
}

start_drill() {
  echo armed | write_file "$DRILL/stage" 600 && restart_unit "$DRILL_SERVICE" && poll 20 grep -qsx waiting "$DRILL/stage"
}
