# shellcheck shell=sh
# YurtHub as a systemd service. Each binary with its unit and kubelet drop-in is a "generation", kept in a folder
# of its own until the next one is confirmed, so that going back needs no download and no free space.

HUB_UNIT=$UNITS/yurthub.service
HUB_IN_IMAGE=${CONTAINER:-}/usr/local/bin/yurthub
HUB_DATA=$STATE/hub
BOOTSTRAP_FILE=$STATE/bootstrap.conf

# Later flags win, so the operator's come last.
print_hub_args() {
  printf '%s\n' "--server-addr=${SERVER_ADDR:-$KUBELET_SERVER}" "--root-dir=$HUB_DATA/root" \
    "--disk-cache-path=$HUB_DATA/cache/" "--bootstrap-mode=$BOOTSTRAP_MODE"
  [ "$BOOTSTRAP_MODE" != token ] || printf '%s\n' "--bootstrap-file=$BOOTSTRAP_FILE"
  printf '%s\n' "$HUB_ARGS"
}

# hub_flag NAME DEFAULT
hub_flag() {
  value=$(printf '%s\n' "$HUB_ARGS" | sed -n "s/^--$1=//p" | tail -n 1)
  printf '%s\n' "${value:-$2}"
}

# Turns each line into one word of a unit file, in which nothing expands.
quote_for_systemd() {
  sed -e 's/[\\"]/\\&/g' -e 's/[%$]/&&/g' -e 's/.*/"&"/' | tr '\n' ' '
}

print_hub_unit() {
  cat <<END
# Written by yurtctl.
[Unit]
Description=YurtHub, the kubelet's caching proxy
After=network.target
Before=kubelet.service
StartLimitIntervalSec=0

[Service]
EnvironmentFile=$PROGRAMS/$1/environment
ExecStart=$PROGRAMS/$1/yurthub $(print_hub_args | quote_for_systemd)
Restart=always
RestartSec=2
TimeoutStopSec=15
# As the kubelet has: without the hub the node is cut off.
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
END
}

build_generation() {
  digest=$({ cat "$HUB_IN_IMAGE" && print_hub_unit any && print_drop_in && kubelet_proxy_settings; } | sha256sum)
  GENERATION=hub-$(printf %.12s "$digest")
  [ "$GENERATION" != "$(current)" ] || [ ! -x "$PROGRAMS/$GENERATION/yurthub" ] || return 0

  log "installing $GENERATION"
  {
    mkdir -p "$PROGRAMS/$GENERATION" &&
      write_file "$PROGRAMS/$GENERATION/yurthub" 755 <"$HUB_IN_IMAGE" &&
      print_hub_unit "$GENERATION" | write_file "$PROGRAMS/$GENERATION/unit" 644 &&
      print_drop_in | write_file "$PROGRAMS/$GENERATION/kubelet-drop-in" 644 &&
      kubelet_proxy_settings | write_file "$PROGRAMS/$GENERATION/environment" 600
  } || fail HostChangeFailed "cannot write to $PROGRAMS"
  output=$("$PROGRAMS/$GENERATION/yurthub" --version 2>&1) ||
    fail HubCannotRun "the image's hub does not run on this $(uname -m) host: $(printf '%s\n' "$output" | head -n 1)"
}

# The hub serves what it has cached. Another cluster's pod list would make the kubelet kill every pod.
clear_state_of_other_cluster() {
  if ! is_same_cluster; then
    [ ! -e "$HUB_UNIT" ] || systemctl stop yurthub.service
    rm -rf "$HUB_DATA"
    write_file "$STATE/cluster-ca.crt" 644 <"$CA_FILE" || fail HostChangeFailed "cannot write to $STATE"
  fi
  [ ! -d "$CONTAINER/token" ] || print_bootstrap_file | write_file "$BOOTSTRAP_FILE" 600 ||
    fail HostChangeFailed "cannot write to $STATE"
}

is_same_cluster() {
  [ "$(cat "$STATE/cluster-ca.crt" 2>/dev/null)" = "$(cat "$CA_FILE")" ]
}

# The token goes from file to file through the shell alone, so it is in no process's arguments.
print_bootstrap_file() {
  server=${SERVER_ADDR:-$KUBELET_SERVER}
  cat <<END
apiVersion: v1
kind: Config
current-context: bootstrap
clusters:
  - name: bootstrap
    cluster:
      server: "${server%%,*}"
      certificate-authority-data: $(base64 <"$CA_FILE" | tr -d '\n')
contexts:
  - name: bootstrap
    context:
      cluster: bootstrap
      user: bootstrap
users:
  - name: bootstrap
    user:
      token: "$(cat "$CONTAINER/token/id").$(cat "$CONTAINER/token/secret")"
END
}

hub_runs_generation() {
  grep -q "^ExecStart=$PROGRAMS/$1/" "$HUB_UNIT" 2>/dev/null &&
    pid=$(systemctl show yurthub.service -p MainPID) &&
    grep -q "$PROGRAMS/$1/" "/proc/${pid#MainPID=}/cmdline" 2>/dev/null
}

start_hub() {
  log "starting $1"
  write_file "$HUB_UNIT" 644 <"$PROGRAMS/$1/unit" && enable_unit yurthub.service && restart_unit yurthub.service
}

hub_readyz() {
  curl -q --silent --noproxy '*' --max-time 5 "$@" http://127.0.0.1:10267/v1/readyz
}

hub_is_ready() {
  hub_readyz --fail --output /dev/null
}

hub_keeps_crashing() {
  restarts=$(systemctl show yurthub.service -p NRestarts)
  restarts=${restarts#NRestarts=}
  [ "${restarts:-0}" -ge 3 ]
}

hub_is_decided() {
  hub_is_ready || hub_keeps_crashing
}

wait_for_hub() {
  poll "$1" hub_is_decided && hub_is_ready
}

why_hub_is_not_ready() {
  if hub_keeps_crashing; then
    printf 'the hub keeps exiting'
  else
    printf 'the hub did not get ready (%s)' "$(hub_readyz || echo 'it has opened no port')"
  fi
  said=$(journalctl --unit yurthub.service --boot --lines 400 --output cat _TRANSPORT=stdout 2>/dev/null)
  last=$(printf '%s\n' "$said" | grep -E '^([EF][0-9]{4} |Error|panic)' | tail -n 1)
  [ -n "$last" ] || last=$(printf '%s\n' "$said" | tail -n 1)
  [ -z "$last" ] || printf '; it said: %s' "$last"
}
