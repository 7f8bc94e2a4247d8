# shellcheck shell=sh
# Switches kube-controller-manager's node lifecycle controller off and on, on a control-plane host. Off is one more
# line in its static pod manifest. Repeated --controllers flags add up, and the first mention of a controller wins.
#
#   original   the manifest as it was before the line was added
#   previous   the manifest as it was before a change that is not yet confirmed
#   manifest   a link to the manifest

SWITCH_STATE=/var/lib/yurtctl-node-controller
SWITCH_GUARD=yurtctl-node-controller.service
SWITCH_MARK='# yurtctl revert removes this line'
MANAGER_PROGRAM='^ *- +["'\'']?([^ :]*/)?kube-controller-manager["'\'']? *$'
OFF_FLAG=--controllers=-nodelifecycle
STEADY_SECONDS=5

controller_is_not_off() {
  ! manager_runs off
}

begin_switch() {
  [ "$TIMEOUT" -ge "$SHORTEST_TIMEOUT" ] || TIMEOUT=$SHORTEST_TIMEOUT
  check_tools
  take_lock "$TIMEOUT" || fail HostBusy "another servant still holds this host's lock"
  found=$(cat "$SWITCH_STATE/format" 2>/dev/null) || found=$FORMAT
  [ "$found" = "$FORMAT" ] || fail NewerFormat "$SWITCH_STATE has format $found, and this yurtctl knows $FORMAT"
  finish_or_roll_back_switch || fail HostChangeFailed "an earlier change to kube-controller-manager could not be undone"
  check_kubelet
  check_deadline
  folder=$(static_pod_folder)
}

# The kubelet reads every file in its folder whose name does not start with a dot.
find_manifest() {
  [ -d "$folder" ] || fail ManifestNotFound "the kubelet has no folder of static pods"
  MANIFEST=$(grep -lsE "$MANAGER_PROGRAM" "$folder"/*)
  [ -f "$MANIFEST" ] ||
    fail ManifestNotFound "not exactly one file in $folder has kube-controller-manager as an item of a YAML list${MANIFEST:+: $MANIFEST}"
  MANIFEST=$(readlink -f "$MANIFEST")
}

end_switch() {
  [ -d "$STATE" ] || rm -rf "$SCRATCH"
  succeed "$1"
}

static_pod_folder() {
  pid=$(kubelet_pid) || return 1
  flag_of "$pid" pod-manifest-path | grep . || kubelet_setting staticPodPath
}

with_controller_off() {
  awk -v program="$MANAGER_PROGRAM" -v mark="$SWITCH_MARK" '
    { lines[NR] = $0 }
    /^ *- +["'\'']?--controllers/ { has_list = 1 }
    END {
      for (n = 1; n <= NR; n++) {
        print lines[n]
        if (done || lines[n] !~ program) continue
        done = 1
        print substr(lines[n], 1, index(lines[n], "-")) " --controllers=-nodelifecycle" (has_list ? "" : ",*") " " mark
      }
    }'
}

# A tool that rewrites the manifest drops our mark, and the Go yurtctl made its edit inside the existing flag.
with_controller_on() {
  grep -vF "$SWITCH_MARK" | sed -E -e "/^ *- +[\"']?${OFF_FLAG}[\"']? *\$/d" -e 's/--controllers=(-nodelifecycle,)+/--controllers=/'
}

# copy_file FROM TO: copies atomically. A file that exists keeps its mode and owner.
copy_file() {
  draft=$(dirname "$2")/.yurtctl-draft
  { [ ! -e "$2" ] || cp -a "$2" "$draft"; } && cat "$1" >"$draft" && sync "$draft" && rename "$draft" "$2"
}

# The Job controller is part of kube-controller-manager, so no Job could repair it. This service gets the lock
# when the servant dies or the host has rebooted, and is then the only thing that can put the manifest back.
print_switch_guard() {
  cat <<END
# Written by yurtctl.
[Unit]
Description=Undoes an unconfirmed change to kube-controller-manager

[Service]
ExecStart=/bin/sh -c 'flock $LOCK sh -c "test ! -e $SWITCH_STATE/undo.sh || sh $SWITCH_STATE/undo.sh" && \\
  rm -f $WANTS/$SWITCH_GUARD $UNITS/$SWITCH_GUARD && systemctl daemon-reload'
Restart=on-failure
RestartSec=2

[Install]
WantedBy=multi-user.target
END
}

print_undo_script() {
  cat <<END
set -e
cd $SWITCH_STATE
manifest=\$(readlink manifest)
draft=\$(dirname "\$manifest")/.yurtctl-draft
if [ -e previous ]; then cp -a previous "\$draft"; sync "\$draft"; mv -f "\$draft" "\$manifest"; sync "\${draft%/*}"; fi
rm -f "\$draft" previous wanted .yurtctl-draft undo.sh
grep -qF '$SWITCH_MARK' "\$manifest" || rm -rf $SWITCH_STATE
END
}

arm_switch() {
  {
    print_switch_guard | write_file "$UNITS/$SWITCH_GUARD" 644 && enable_unit "$SWITCH_GUARD" &&
      systemctl start "$SWITCH_GUARD" &&
      (umask 077 && mkdir -p "$SWITCH_STATE") && ln -sfn "$MANIFEST" "$SWITCH_STATE/manifest" &&
      print_undo_script | write_file "$SWITCH_STATE/undo.sh" 600 &&
      echo "$FORMAT" | write_file "$SWITCH_STATE/format" 644 &&
      cp -a "$MANIFEST" "$SWITCH_STATE/.yurtctl-draft" && sync "$SWITCH_STATE/.yurtctl-draft" &&
      rename "$SWITCH_STATE/.yurtctl-draft" "$SWITCH_STATE/previous"
  } || fail_switch HostChangeFailed "cannot back up $MANIFEST"
}

# Rolls back an unconfirmed edit of the manifest, and removes the service that guarded it.
finish_or_roll_back_switch() {
  [ ! -e "$SWITCH_STATE/undo.sh" ] || sh "$SWITCH_STATE/undo.sh" || return 1
  [ -e "$UNITS/$SWITCH_GUARD" ] || return 0
  systemctl stop "$SWITCH_GUARD"
  rm -f "$WANTS/$SWITCH_GUARD" "$UNITS/$SWITCH_GUARD" && systemctl daemon-reload
}

fail_switch() {
  finish_or_roll_back_switch || { HOST_UNCHANGED=no && fail "$1" "$2, and the guard on the host is still undoing the change"; }
  fail "$1" "$2; the manifest is as it was"
}

# switch_manager FILE on|off
switch_manager() {
  log "switching the node lifecycle controller $2"
  had_health_check=no
  ! manager_is_healthy "$(manager_pid)" || had_health_check=yes
  steady_pid=
  copy_file "$1" "$MANIFEST" || fail_switch HostChangeFailed "cannot write $MANIFEST"
  poll $((TIMEOUT * 6 / 10)) manager_is_steady "$2" ||
    fail_switch ControllerManagerDown "kube-controller-manager did not come back with the controller $2"
  { rm -f "$SWITCH_STATE/previous" && sync "$SWITCH_STATE" && finish_or_roll_back_switch; } ||
    fail_switch HostChangeFailed "cannot write to $SWITCH_STATE"
}

# A process's name is cut to 15 characters, which Calico's kube-controllers shares.
manager_pid() {
  grep -lsx kube-controller /proc/[0-9]*/comm | while IFS=/ read -r _ _ candidate _; do
    if head -z -n 1 "/proc/$candidate/cmdline" | grep -qzE '(^|/)kube-controller-manager$'; then echo "$candidate"; fi
  done 2>/dev/null | grep -m 1 .
}

# manager_runs on|off: whether kube-controller-manager runs with the node lifecycle controller on, or off.
manager_runs() {
  manager=$(manager_pid) || return 1
  if grep -qszxE -e "$OFF_FLAG(,.*)?" "/proc/$manager/cmdline"; then [ "$1" = off ]; else [ "$1" = on ]; fi
}

manager_is_healthy() {
  [ -n "$1" ] || return 1
  secure=$(flag_of "$1" secure-port) plain=$(flag_of "$1" port)
  for url in "https://127.0.0.1:${secure:-10257}" "http://127.0.0.1:${plain:-10252}"; do
    curl -q --silent --fail --insecure --noproxy '*' --max-time 5 --output /dev/null "$url/healthz" && return 0
  done
  return 1
}

# The same process must last STEADY_SECONDS, since a crash-looping one is also running now and then.
manager_is_steady() {
  if ! manager_runs "$1" || { [ "$had_health_check" = yes ] && ! manager_is_healthy "$manager"; }; then
    steady_pid=
    return 1
  fi
  [ "$manager" = "$steady_pid" ] || steady_pid=$manager steady_since=$(uptime_seconds)
  [ $(($(uptime_seconds) - steady_since)) -ge "$STEADY_SECONDS" ]
}
