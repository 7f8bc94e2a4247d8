# shellcheck shell=sh
# The files that a drill puts on the host. Its unit is installed first and removed last, and can remove the rest alone.

DRILL=$STATE/drill
DRILL_SERVICE=yurtctl-drill.service
DRILL_UNIT=$UNITS/$DRILL_SERVICE
CUT_TABLE="inet yurtctl-drill"
DRILL_PLAN=$SCRATCH/drill
DRILL_WORK=/run/yurtctl-drill
# The give-back script restores what --withhold-dhcp removed. src/agent/drill/withhold.ts writes it.
LIFT_CUT="nft delete table $CUT_TABLE 2>/dev/null; test ! -e $DRILL_WORK/give-back || sh $DRILL_WORK/give-back"
# A link to the agent's Node.js, or a copy of the Job's. It is not in $DRILL, since /var may be mounted noexec.
DRILL_NODEJS=$PROGRAMS/drill-nodejs
# The unit file is removed last, since systemd does nothing more for a unit whose file has gone.
REMOVE_DRILL="$LIFT_CUT; rm -rf $DRILL/stage $DRILL $DRILL_NODEJS $DRILL_WORK $WANTS/$DRILL_SERVICE $DRILL_UNIT"

# At the drill's own reboot, the cut is back before anything could reach the API server or a registry.
print_drill_unit() {
  cat <<END
# Written by yurtctl.
[Unit]
Description=Rehearses an outage of this node's uplink
After=nftables.service firewalld.service
Before=containerd.service crio.service yurthub.service yurtctl-site.service kubelet.service
StartLimitIntervalSec=0

[Service]
ExecStartPre=-/bin/sh $DRILL/drill.sh boot
ExecStart=/bin/sh -c 'test ! -e $DRILL/stage || sh $DRILL/drill.sh run || exit; $REMOVE_DRILL; systemctl daemon-reload'
ExecStopPost=-/bin/sh -c '$LIFT_CUT; true'
RuntimeDirectory=${DRILL_WORK##*/}
RuntimeDirectoryMode=0700
TimeoutStartSec=90
Restart=on-failure
RestartSec=2

[Install]
WantedBy=multi-user.target
END
}

# run_trials SECONDS STEP [ARGUMENT]: src/agent/drill/steps.ts has the steps. WORK is a folder in /run.
run_trials() {
  trials_limit=$1
  shift
  timeout -s KILL "$trials_limit" sh "$DRILL_NODEJS/node" "$DRILL/drill.mjs" "$DRILL" "${WORK:?}" "$@"
}

drill_is_abandoned() {
  [ -e "$DRILL_UNIT" ] && ! systemctl is-active --quiet "$DRILL_SERVICE"
}

# Starts an abandoned drill's service, which removes the drill. A drill that was stopped reports that first.
finish_drill() {
  systemctl daemon-reload && systemctl start --no-block "$DRILL_SERVICE"
}

remove_drill() {
  [ -e "$DRILL_UNIT" ] || return 0
  systemctl stop "$DRILL_SERVICE" 2>/dev/null
  systemctl reset-failed "$DRILL_SERVICE" 2>/dev/null
  eval "$REMOVE_DRILL" && systemctl daemon-reload
}
