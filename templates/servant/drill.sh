#!/bin/sh
# Runs one drill as yurtctl-drill.service. The drill ends by itself, with no help from the cluster.
#
#   boot    before the runtime starts: puts the cut back, if this is the drill's own reboot
#   run     takes the drill from the stage that it is in to its report
#
# The file "stage" is written before each step: armed, waiting, cut, "rebooting BOOT-ID", ended. Only "armed" and
# "rebooting" lead to a cut, and the stage moves on before the cut. So any other start, as after a kill or a power cut,
# ends the drill.
set -u
umask 077
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
LC_ALL=C
export PATH LC_ALL

HERE=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR
{
  . "$HERE/common.sh"
  . "$HERE/kubelet.sh"
  . "$HERE/api.sh"
  . "$HERE/drill-files.sh"
  . "$HERE/drill-cut.sh"
}

WORK=$DRILL_WORK
SCRATCH=$WORK
# Each test that the API server is really unreachable lengthens the cut by this much.
CONNECT_SECONDS=5
# How long after the drill's duration the kernel keeps the cut, to allow for the last tests or for a shutdown.
GRACE_SECONDS=120
# Shorter than GRACE_SECONDS, so that tests which hang are not mistaken for a cut that leaked.
LONGEST_JUDGING_SECONDS=100
BEFORE_REBOOT_SECONDS=10
LONGEST_REPORTING_SECONDS=86400
BOOT=$(cat /proc/sys/kernel/random/boot_id)

{ read -r STAGE STAGE_BOOT <"$DRILL/stage" && read -r ID DURATION REBOOT LONGEST_WAIT NODE_NAME <"$DRILL/settings"; } || exit 0

enter_stage() {
  echo "$1" | write_file "$DRILL/stage" 600
}

# cut_off SECONDS
cut_off() {
  enter_stage cut && print_cut $(($1 + GRACE_SECONDS)) <"$DRILL/rules" | nft -f - &&
    echo $(($(uptime_seconds) + $1)) >"$WORK/cut-until" && log "this host is cut off for $1 s"
}

sleep_until() {
  while [ "$(uptime_seconds)" -lt "$1" ]; do sleep 1; done
}

reaches_api() {
  load_credentials && can_read_own_node
}

# yurtctl names the drill in the Node's record once the whole site is armed, so that its nodes are cut together.
is_told_to_start() {
  load_credentials && api "/api/v1/nodes/$NODE_NAME" | grep -qF "\\\"id\\\":\\\"$ID\\\"" && return
  sleep 1
  return 1
}

begin() {
  { enter_stage waiting && poll "$LONGEST_WAIT" is_told_to_start; } || { echo ended=not-started; return; }
  [ "$REBOOT" = yes ] && seconds=$BEFORE_REBOOT_SECONDS || seconds=$DURATION
  cut_off "$seconds" || { echo ended=not-cut; return; }
  ! reaches_api || { echo ended=leaked; return; }
  if [ "$REBOOT" = yes ]; then reboot_host; else observe; fi
}

# As in a power cut, no unit is stopped, and so the kubelet ends no pod. Unlike in one, the disks are unmounted.
reboot_host() {
  sleep_until "$(cat "$WORK/cut-until")"
  date +%s | write_file "$DRILL/clock" 600 && enter_stage "rebooting $BOOT" && systemctl reboot --force >&2 && sleep "$GRACE_SECONDS"
  echo ended=not-rebooted
}

observe_after_reboot() {
  echo "clockLag=$(($(cat "$DRILL/clock") - $(date +%s)))"
  # A container that starts later than this is crashing.
  steady_from=$(($(cat "$WORK/cut-until") - DURATION / 3))
  run_trials "$DURATION" boot "$steady_from"
  observe
}

# The drill is judged at the end of the cut, when everything has had the longest to break or to recover.
observe() {
  sleep_until "$(cat "$WORK/cut-until")"
  if run_trials "$LONGEST_JUDGING_SECONDS" judge "$REBOOT"; then ending=completed; else ending=not-judged; fi
  [ ! -e "$WORK/not-withheld" ] || ending=not-withheld
  if reaches_api; then echo ended=leaked; else echo "ended=$ending"; fi
}

take_to_end() {
  if [ -e "$WORK/cut-until" ]; then
    observe_after_reboot
  elif [ "$STAGE" = armed ]; then
    begin
  else
    echo ended=interrupted
  fi
}

deliver() {
  CONNECT_SECONDS=15
  load_credentials && annotate "/api/v1/nodes/$NODE_NAME" yurtctl.openyurt.io/drill-report "$report" && return
  sleep 2
  [ ! -d "$DRILL" ]
}

resume_cut() {
  cut_off "$DURATION" && [ -e "$DRILL/withhold" ] || return 0
  run_trials 60 withhold $((DURATION + GRACE_SECONDS)) || touch "$WORK/not-withheld"
}

run() {
  if [ "$STAGE" = ended ]; then
    report=$(cat "$DRILL/report")
  else
    report=$({ printf '%s\n' format=1 "id=$ID" && take_to_end; } | tr -cd 'A-Za-z0-9=./:_ \n-' | awk '{ printf "%s\\n", $0 }')
    eval "$LIFT_CUT"
    printf '%s\n' "$report" | write_file "$DRILL/report" 600 && enter_stage ended
  fi
  log "the drill has ended: $report"
  # A VPN or a modem that is started once, at the boot, may never have recovered from the cut.
  if [ "$STAGE" = cut ] && [ -e "$WORK/cut-until" ] && grep -qsx ended "$DRILL/stage"; then
    poll "$LONGEST_WAIT" deliver && return
    log "the uplink has not come back, so this host boots once more, without the cut"
    systemctl reboot --force
  fi
  poll "$LONGEST_REPORTING_SECONDS" deliver || log "the API server could not be told"
}

case ${1:-} in
boot) [ "$STAGE" != rebooting ] || [ "$STAGE_BOOT" = "$BOOT" ] || resume_cut ;;
run) run ;;
*) exit 2 ;;
esac
