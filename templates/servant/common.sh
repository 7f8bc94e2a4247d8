# shellcheck shell=sh
# Paths and helpers that all the servant's scripts share: logging, atomic writes, the lock, and reporting the verdict.
#
# Terms used in these scripts:
#
#   servant      these scripts, run on the host by a privileged Job to carry out one action
#   hub          YurtHub, the caching proxy between the kubelet and the API server
#   agent        the site agent, yurtctl's proxy in front of the hub, which keeps a site working offline
#   generation   one hub binary with its unit, kubelet drop-in and agent, in a folder named after their digest
#   direct       the kubelet talks to the API server with its original kubeconfig, past the hub and the agent
#   switch       a restart of the kubelet on another generation or on the direct path, with proof that it works
#   pending      a change that has begun ("armed") and is not confirmed; it is rolled back unless confirmed in time
#   current      the last confirmed generation, or direct; state.sh describes the files
#   guard        yurtctl-guard.service, which rolls back an abandoned change, and bypasses a dead hub
#   bypass       the guard has put the kubelet on the direct path until the hub works again
#   verdict      the action's result, as KEY=VALUE lines in the pod's termination message
#   drill        a rehearsed outage; its "cut" is the nftables rules that block the uplink
#   *_GAP        a variable that says why this host does not support a feature, and is empty if it does

FORMAT=1
PROGRAMS=/opt/yurtctl
STATE=/var/lib/yurtctl
SCRATCH=/run/yurtctl
HUB_URL=http://127.0.0.1:10261
AGENT_URL=https://127.0.0.1:10277
HUB_HEALTH_URL=http://127.0.0.1:10267
# The hub and the agent run here, and no other process may call a hub that is locked.
HUB_SLICE=system-yurtctl.slice
LOCK=/run/yurtctl.lock
UNITS=/etc/systemd/system
WANTS=$UNITS/multi-user.target.wants
# Our drop-in sorts after the packaged ones, so that its ExecStart wins.
DROP_IN=$UNITS/kubelet.service.d/zz-yurtctl.conf

# The Job's podFailurePolicy makes this code final. Any other means that the script died, and it is run again.
VERDICT_EXIT_CODE=42

# With a shorter timeout, even a good change could not be confirmed in time.
SHORTEST_TIMEOUT=50

HOST_UNCHANGED=yes
ROLL_BACK=no
SWITCHED_AT=
BEGAN_AT=0

# A Job's own log goes with the Job, so the journal gets a copy.
log() {
  printf '%s %s\n' "$(date -u +%H:%M:%S)" "$*" >&2
  [ -z "${POD_NAME:-}" ] || printf '%s\n' "$*" | systemd-cat --identifier yurtctl-servant 2>/dev/null || true
}

# Deadlines use this clock, because an edge node's wall clock may jump when it finds a time server.
uptime_seconds() {
  read_uptime && echo "$seconds"
}

# Sets $seconds without a subshell. The guard runs for ever, so when idle it starts as few processes as it can.
read_uptime() {
  IFS=. read -r seconds _ </proc/uptime
}

# poll SECONDS COMMAND...
poll() {
  poll_until=$(($(uptime_seconds) + $1))
  shift
  until "$@"; do
    [ "$(uptime_seconds)" -lt "$poll_until" ] || return 1
    sleep 0.1 2>/dev/null || sleep 1
  done
}

# write_file PATH MODE <CONTENT: writes atomically, and syncs to disk before it returns.
write_file() {
  draft=$(dirname "$1")/.yurtctl-draft
  if (umask 077 && cat >"$draft") && chmod "$2" "$draft" && sync "$draft" && rename "$draft" "$1"; then
    return 0
  fi
  rm -f "$draft"
  return 1
}

rename() {
  mv -fT "$1" "$2" 2>/dev/null && sync "$(dirname "$2")"
}

unit_pid() {
  pid=$(systemctl show "$1" -p MainPID 2>/dev/null)
  pid=${pid#MainPID=}
  [ "${pid:-0}" != 0 ] && echo "$pid"
}

in_hub_slice() {
  systemd-run --quiet --scope --slice="$HUB_SLICE" "$@"
}

# call_hub CURL-ARGUMENT...
call_hub() {
  set -- curl -q --silent --noproxy '*' "$@"
  if grep -qs "^Slice=$HUB_SLICE" "$UNITS/yurthub.service"; then in_hub_slice "$@"; else "$@"; fi
}

# flag_of PID NAME [PREFIX]: prints the last value of a process's flag, skipping values that start with PREFIX.
flag_of() {
  tr '\0' '\n' <"/proc/$1/cmdline" | awk -v flag="--$2" -v prefix="${3:-}" '
    function take(text) { if (prefix == "" || index(text, prefix) != 1) value = text }
    previous == flag { take($0) }
    index($0, flag "=") == 1 { take(substr($0, length(flag) + 2)) }
    { previous = $0 }
    END { print value }'
}

# The kernel frees the lock when its holder dies, which is how the guard learns of a killed servant.
take_lock() {
  exec 9>>"$LOCK"
  poll "$1" flock -n 9 && echo $$ >"$LOCK"
}

release_lock() {
  exec 9>&-
}

report() {
  [ -z "${CONTAINER:-}" ] || printf '%s\n' "$@" >"$CONTAINER/dev/termination-log"
}

# succeed OUTCOME [MORE-LINES]
succeed() {
  log "$1"
  [ -d "$STATE" ] || rm -rf "$SCRATCH"
  report "outcome=$1" "switchedAt=${SWITCHED_AT:-$(switched_at)}" ${2:+"$2"}
  exit 0
}

# fail REASON MESSAGE: puts the host back as it was, reports the verdict, and exits.
fail() {
  log "$1: $2"
  outcome=failed evidence=
  if [ "$ROLL_BACK" = yes ]; then
    evidence=$(print_evidence "$1")
    [ "$HOST_UNCHANGED" = yes ] || outcome=rolled-back
    finish_or_roll_back || outcome=unsettled HOST_UNCHANGED=no
  fi
  [ -d "$STATE" ] || rm -rf "$SCRATCH"
  report "outcome=$outcome" "reason=$1" "hostUnchanged=$HOST_UNCHANGED" "message=$(printf %s "$2" | tr '\n' ' ' | cut -c1-1500)" \
    ${evidence:+"$evidence"}
  exit "$VERDICT_EXIT_CODE"
}
