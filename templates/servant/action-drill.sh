# shellcheck shell=sh
# Arms a drill, and cuts nothing: drill.sh does that once yurtctl gives the word.
#
# PODS are those that must last, SERVING those among them that a Service leads to, and TRIALS lack only their pod.

# shellcheck source-path=SCRIPTDIR
{
  . "$HERE/drill-cut.sh"
  . "$HERE/drill-trials.sh"
}

act() {
  # An earlier pod of this Job may have died half way, too recently for the guard to have noticed.
  ! drill_is_abandoned || finish_drill
  begin_job
  check_drill
  WORK=$DRILL_PLAN
  trap 'rm -rf "$WORK"' EXIT
  { rm -rf "$WORK" && mkdir -p "$WORK/plan"; } || fail HostChangeFailed "cannot write to $SCRATCH"
  plan_drill
  if ! { remove_drill && install_drill; }; then
    remove_drill
    fail TimerNotArmed "the service that would lift the cut could not be started, so this host was not cut"
  fi
  succeed armed
}

check_drill() {
  for tool in nft ip nsenter unshare mount getent timeout bash; do
    command -v "$tool" >/dev/null || fail MissingTool "this host has no $tool"
  done
  { [ "$(current)" != direct ] && kubelet_is_on_hub; } || fail NotOnHub "this host's kubelet is not behind a hub"
  check_credentials
  poll 15 can_read_own_node || fail DirectPathBroken "the host could not report to $KUBELET_SERVER: $(last_api_error)"
  check_hub_and_guard
  [ "$REBOOT" = no ] || systemctl is-enabled --quiet kubelet.service ||
    fail KubeletDisabled "kubelet.service would not start after the reboot"
}

check_hub_and_guard() {
  hub_is_ready || fail HubDown "$(why_hub_is_not_ready)"
  for unit in yurthub yurtctl-guard; do
    systemctl is-enabled --quiet "$unit.service" || fail UnitDisabled "$unit.service would not start at boot"
  done
}

plan_drill() {
  plan_cut >"$WORK/plan/rules" || fail TimerNotArmed "this host has no route to the API server that could be cut"
  refusal=$(print_cut 1 <"$WORK/plan/rules" | nft --check -f - 2>&1) ||
    fail TimerNotArmed "nft refuses the cut or its timer: $(printf '%s\n' "$refusal" | head -n 1)"
  list_containers
  [ -s "$WORK/containers" ] || fail PodsUnseen "no running container has a link in /var/log/containers"
  cp "$WORK/containers" "$WORK/plan/"
  printf '%s\n' "${PODS:-}" >"$WORK/plan/pods"
  for pod in ${SERVING:-}; do
    ! addresses=$(addresses_of "$pod") || echo "$pod $addresses"
  done >"$WORK/plan/addresses"
  printf '%s\n' "${TRIALS:-}" | for_each_trial choose_viewpoint | sort >"$WORK/plan/trials"
  dead=$(awk -v none="$UNTESTED" '$1 == "probes" && $3 == none { print $4; exit }' "$WORK/plan/trials")
  [ -z "$dead" ] || fail ProbeFails "$dead does not answer a pod even online, so this host was not cut"
  echo "$DRILL_ID $DURATION $REBOOT $((TIMEOUT * 2)) $NODE_NAME" >"$WORK/plan/settings"
}

install_drill() {
  print_drill_unit | write_file "$DRILL_UNIT" 644 && enable_unit "$DRILL_SERVICE" &&
    (umask 077 && mkdir -p "$DRILL") && cp "$HERE"/*.sh "$WORK"/plan/* "$DRILL/" && sync "$DRILL"/* "$DRILL" "$STATE" &&
    echo armed | write_file "$DRILL/stage" 600 && restart_unit "$DRILL_SERVICE" && poll 20 grep -qsx waiting "$DRILL/stage"
}
