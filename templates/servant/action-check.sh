# shellcheck shell=sh
# The check action: reports every problem of this host, and changes nothing on it.

act() {
  SCRATCH=/run/yurtctl-check.$$
  trap 'rm -rf "$SCRATCH"' EXIT
  problems=$(problem_of check_tools)
  [ -n "$problems" ] || problems=$(problem_of check_idle)
  [ -n "$problems" ] || problems=$(print_problems)
  if kubelet_is_on_hub; then path=hub; else path=direct; fi
  report "path=$path" "$problems"
}

print_problems() {
  KUBELET_KUBECONFIG=$(original_kubeconfig)
  for check in check_format check_kubelet $HOST_CHECKS check_bootstrap; do problem_of "$check"; done
  [ "$(current)" != direct ] && [ -d "$PROGRAMS" ] || return 0
  ! is_hub_bypassed || { problem_of check_guard; return; }
  for check in check_hub check_guard check_drop_in $OFFLINE_CHECKS; do problem_of "$check"; done
}

# Runs a check in a subshell, in which `fail` prints the problem and ends only that subshell.
problem_of() (
  # shellcheck disable=SC2317 # The check calls it.
  fail() {
    printf 'problem=%s %s\n' "$1" "$(printf %s "$2" | tr '\n' ' ' | cut -c1-300)"
    exit
  }
  "$1"
)

# State left over on a re-imaged host looks like an unfinished change too, but with no guard the host is not busy.
check_idle() {
  systemctl is-active --quiet yurtctl-guard.service || return 0
  ! has_unfinished_change || fail HostBusy "a change to this host is under way"
}

check_hub() {
  hub_is_ready || fail HubDown "$(why_hub_is_not_ready)"
  systemctl is-enabled --quiet yurthub.service || fail UnitDisabled "yurthub.service would not start at boot"
}

check_guard() {
  { systemctl is-active --quiet yurtctl-guard.service && systemctl is-enabled --quiet yurtctl-guard.service; } ||
    fail UnitDisabled "yurtctl-guard.service is stopped or disabled, so the node could not leave a dead hub"
}

check_drop_in() {
  [ "$(cat "$DROP_IN" 2>/dev/null)" = "$(cat "$PROGRAMS/$(current)/kubelet-drop-in")" ] ||
    fail DropInDrifted "$DROP_IN is not as yurtctl wrote it"
}
