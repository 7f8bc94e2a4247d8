# shellcheck shell=sh
# Installs and starts YurtHub as a systemd service. Each generation keeps its folder until the next one is confirmed,
# so that a rollback needs no download and no free space.

HUB_UNIT=$UNITS/yurthub.service
HUB_IN_IMAGE=${CONTAINER:-}/usr/local/bin/yurthub
HUB_DATA=$STATE/hub
BOOTSTRAP_FILE=$STATE/bootstrap.conf
LENT_PAIR=$SCRATCH/lent-identity.pem
ROOT_BOOTSTRAP_FILE=$HUB_DATA/root/bootstrap-hub.conf
HUB_OWN_KUBECONFIG=$HUB_DATA/root/yurthub.conf
KUBEADM_CA=/etc/kubernetes/pki/ca.crt

# Later flags win, so the operator's come last.
print_hub_args() {
  printf '%s\n' "--server-addr=${SERVER_ADDR:-$KUBELET_SERVER}" "--root-dir=$HUB_DATA/root" \
    "--disk-cache-path=$HUB_DATA/cache/"
  if [ -z "${HUB_BOOTSTRAPS_FROM_ROOT:-}" ]; then
    printf '%s\n' "--bootstrap-mode=$BOOTSTRAP_MODE"
    [ "$BOOTSTRAP_MODE" != token ] || printf '%s\n' "--bootstrap-file=$BOOTSTRAP_FILE"
  else
    printf '%s\n' "--kubelet-ca-file=$STATE/cluster-ca.crt" "--kubelet-client-certificate=$(kubelet_pair)"
  fi
  printf '%s\n' "$HUB_ARGS"
}

# With no token, the v0.6.1 hub requests its certificate as the kubelet. It reads certificate and key from one file.
kubelet_pair() {
  if [ "$CERT_FILE" = "$KEY_FILE" ]; then echo "$KEY_FILE"; else echo "$LENT_PAIR"; fi
}

# hub_flag NAME DEFAULT: prints the flag's value in HUB_ARGS. The hub accepts an underscore in place of a hyphen.
hub_flag() {
  value=$(printf '%s\n' "$HUB_ARGS" | sed -n "s/^--$(printf %s "$1" | sed 's/-/[-_]/g')=//p" | tail -n 1)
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
# A kubelet drops a stalled connection after two missed heartbeats. The hub would keep it for 45 s, and lose the lease.
Environment=HTTP2_READ_IDLE_TIMEOUT_SECONDS=12 HTTP2_PING_TIMEOUT_SECONDS=10
EnvironmentFile=$PROGRAMS/$1/environment
ExecStart=$(print_lock_command "$1")$PROGRAMS/$1/yurthub $(print_hub_args | quote_for_systemd)
Restart=always
RestartSec=2
TimeoutStopSec=15
# As the kubelet has: without the hub the node is cut off.
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
END
  # The guard has no Job environment, so it reads the health path here. systemd ignores a key that starts with X-.
  [ -z "${HUB_HEALTH_PATH:-}" ] || echo "X-HealthPath=$HUB_HEALTH_PATH"
  print_lock_settings
  [ "$BOOTSTRAP_MODE" != kubeletcertificate ] || print_ca_mount
}

# A hub that uses the kubelet's certificate trusts kubeadm's CA file, so the kubelet's CA is mounted there if different.
print_ca_mount() {
  [ "$(cat "$KUBEADM_CA")" = "$(cat "$CA_FILE")" ] || printf '%s\n' '[Service]' "BindReadOnlyPaths=$STATE/cluster-ca.crt:$KUBEADM_CA"
}

build_generation() {
  digest=$({ cat "$HUB_IN_IMAGE" && print_hub_unit any && print_drop_in && kubelet_proxy_settings && echo "$KUBELET_SERVER" &&
    print_site_programs; } | sha256sum)
  GENERATION=hub-$(printf %.12s "$digest")
  [ "$GENERATION" != "$(current)" ] || [ ! -x "$PROGRAMS/$GENERATION/yurthub" ] || lacks_host_ca || return 0

  log "installing $GENERATION"
  {
    mkdir -p "$PROGRAMS/$GENERATION" &&
      write_file "$PROGRAMS/$GENERATION/yurthub" 755 <"$HUB_IN_IMAGE" &&
      print_hub_unit "$GENERATION" | write_file "$PROGRAMS/$GENERATION/unit" 644 &&
      print_drop_in | write_file "$PROGRAMS/$GENERATION/kubelet-drop-in" 644 &&
      kubelet_proxy_settings | write_file "$PROGRAMS/$GENERATION/environment" 600 &&
      echo "$KUBELET_SERVER" | write_file "$PROGRAMS/$GENERATION/kubelet-server" 644 &&
      write_root_files && write_site_files
  } || fail HostChangeFailed "cannot write to $PROGRAMS"
  output=$("$PROGRAMS/$GENERATION/yurthub" --version 2>&1) ||
    fail HubCannotRun "the image's hub does not run on this $(uname -m) host: $(printf '%s\n' "$output" | head -n 1)"
  prove_nodejs
  certify_generation
}

# The v0.6.1 hub has no bootstrap flags. It reads a file in its root folder, and deletes its certificates if it starts
# without that file, or with one that names another server. So each generation has its own, with no token.
write_root_files() {
  [ -n "${HUB_BOOTSTRAPS_FROM_ROOT:-}" ] || return 0
  root=$PROGRAMS/$GENERATION/root
  mkdir -p "$root/pki" && print_bootstrap_file | write_file "$root/bootstrap.conf" 600 || return 1
  # The hub fetches the CA from cluster-info anonymously. If that is refused, it uses the ca.crt that it finds.
  curl -q --silent --fail --max-time 10 --cacert "$CA_FILE" --output /dev/null \
    "${API_SERVER%/}/api/v1/namespaces/kube-public/configmaps/cluster-info" || write_file "$root/pki/ca.crt" 644 <"$CA_FILE"
}

install_root_files() {
  [ -d "$PROGRAMS/$1/root" ] || return 0
  (umask 077 && mkdir -p "$HUB_DATA/root/pki") || return 1
  { cat "$PROGRAMS/$1/root/bootstrap.conf" && grep -s '^ *token:' "$BOOTSTRAP_FILE"; } |
    write_file "$ROOT_BOOTSTRAP_FILE" 600 || return 1
  [ ! -e "$PROGRAMS/$1/root/pki/ca.crt" ] || write_file "$HUB_DATA/root/pki/ca.crt" 644 <"$PROGRAMS/$1/root/pki/ca.crt"
}

forget_token() {
  ! grep -qs '^ *token:' "$ROOT_BOOTSTRAP_FILE" || grep -v '^ *token:' "$ROOT_BOOTSTRAP_FILE" | write_file "$ROOT_BOOTSTRAP_FILE" 600
  rm -f "$BOOTSTRAP_FILE" "$LENT_PAIR"
}

# The hub serves what it has cached. Another cluster's pod list would make the kubelet kill every pod.
clear_state_of_other_cluster() {
  if ! is_same_cluster; then
    [ ! -e "$HUB_UNIT" ] || systemctl stop yurthub.service
    [ ! -d "$SITE_STATE/spares" ] || suspend_site
    rm -rf "$HUB_DATA" "$SITE_STATE/spares"
    write_file "$STATE/cluster-ca.crt" 644 <"$CA_FILE" || fail HostChangeFailed "cannot write to $STATE"
  fi
  if [ -n "${BOOTSTRAP_AS_NODE:-}" ]; then
    [ "$BOOTSTRAP_MODE" != token ] || lend_identity
  else
    [ ! -d "$CONTAINER/token" ] || { print_bootstrap_file && print_token; } | write_file "$BOOTSTRAP_FILE" 600
  fi || fail HostChangeFailed "cannot write to $STATE"
}

is_same_cluster() {
  [ "$(cat "$STATE/cluster-ca.crt" 2>/dev/null)" = "$(cat "$CA_FILE")" ]
}

# The v0.6.1 hub looks the cluster up by the name "kubernetes".
print_bootstrap_file() {
  server=${SERVER_ADDR:-$KUBELET_SERVER}
  cat <<END
apiVersion: v1
kind: Config
current-context: bootstrap
clusters:
  - name: kubernetes
    cluster:
      server: "${server%%,*}"
      certificate-authority-data: $(base64 <"$CA_FILE" | tr -d '\n')
contexts:
  - name: bootstrap
    context:
      cluster: kubernetes
      user: bootstrap
users:
  - name: bootstrap
    user:
END
}

# The token goes from file to file through the shell alone, so it is in no process's arguments.
print_token() {
  cat <<END
      token: "$(cat "$CONTAINER/token/id").$(cat "$CONTAINER/token/secret")"
END
}

lend_identity() {
  [ -z "${HUB_BOOTSTRAPS_FROM_ROOT:-}" ] || { cat "$CERT_FILE" "$KEY_FILE" | write_file "$LENT_PAIR" 600; return; }
  { print_bootstrap_file && print_kubelet_identity; } | write_file "$BOOTSTRAP_FILE" 600
}

print_kubelet_identity() {
  cat <<END
      client-certificate-data: $(base64 <"$CERT_FILE" | tr -d '\n')
      client-key-data: $(base64 <"$KEY_FILE" | tr -d '\n')
END
}

hub_runs_generation() {
  grep -q "^ExecStart=$PROGRAMS/$1/" "$HUB_UNIT" 2>/dev/null &&
    pid=$(unit_pid yurthub.service) && grep -qs "$PROGRAMS/$1/" "/proc/$pid/cmdline"
}

start_hub() {
  log "starting $1"
  grep -q '^ExecStart=[^ ]*/lock-hub.sh ' "$PROGRAMS/$1/unit" || withdraw_lock
  install_root_files "$1" && install_serving_certificate "$1" || return 1
  write_file "$HUB_UNIT" 644 <"$PROGRAMS/$1/unit" && enable_unit yurthub.service && restart_unit yurthub.service
}

hub_readyz() {
  health_path=$(sed -n 's/^X-HealthPath=//p' "$HUB_UNIT" 2>/dev/null)
  call_hub --max-time 5 "$@" "$HUB_HEALTH_URL${health_path:-/v1/readyz}"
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

# The hub looks for its certificates as it starts, and then only every 5 s, so a restart is faster once it has its
# first. SIGKILL is safe, as the hub has opened no port yet, and it would ignore SIGTERM until its next look.
wait_for_new_hub() {
  ready_by=$(($(uptime_seconds) + $1))
  if [ ! -e "$HUB_SERVING_PEM" ] && poll "$1" hub_is_certified && ! hub_readyz --output /dev/null && ! hub_keeps_crashing; then
    log "the hub has its certificate"
    systemctl kill --signal=KILL yurthub.service
    restart_unit yurthub.service || return 1
  fi
  wait_for_hub $((ready_by - $(uptime_seconds)))
}

hub_is_certified() {
  [ -s "$HUB_SERVING_PEM" ] || hub_is_decided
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
  [ -z "$last" ] || printf '; it said: %s' "$last" | without_secrets
}
