# shellcheck shell=sh
# Reads and changes the kubelet's setup on this host. No path is guessed: each is read from its unit or its process.

HUB_KUBECONFIG=$STATE/kubelet.conf
AGENT_KUBECONFIG=$STATE/kubelet-agent.conf
PRIVATE_KUBECONFIG=$STATE/kubelet-private.conf
KUBELET_HAS_STARTED=$SCRATCH/kubelet-started
LONGEST_BOOT_WAIT_SECONDS=15

kubelet_pid() {
  unit_pid kubelet.service
}

running_kubeconfig() {
  pid=$(kubelet_pid) && flag_of "$pid" kubeconfig
}

# kubelet_setting KEY: prints the value from the kubelet's configuration file, which is YAML or JSON.
kubelet_setting() {
  pid=$(kubelet_pid) || return 1
  sed -n 's/^[^#]*'"$1"'"\{0,1\} *: *["'\'']\{0,1\}\([^"'\'',} ]*\).*/\1/p' "$(flag_of "$pid" config)" 2>/dev/null
}

kubelet_is_on_hub() {
  is_own_kubeconfig "$(running_kubeconfig)"
}

is_own_kubeconfig() {
  [ "$1" = "$HUB_KUBECONFIG" ] || [ "$1" = "$AGENT_KUBECONFIG" ] || [ "$1" = "$PRIVATE_KUBECONFIG" ]
}

kubelet_is_direct() {
  running=$(running_kubeconfig) && [ -n "$running" ] && ! is_own_kubeconfig "$running"
}

# Behind the hub the kubelet's arguments no longer show its own kubeconfig, so that is recorded before the first switch.
original_kubeconfig() {
  [ -z "${DIRECT_KUBECONFIG:-}" ] || { echo "$DIRECT_KUBECONFIG" && return; }
  if kubelet_is_direct; then running_kubeconfig; else cat "$STATE/original-kubeconfig" 2>/dev/null; fi
}

# The hub and our own requests must take the same route out as the kubelet's.
kubelet_proxy_settings() {
  pid=$(kubelet_pid) || return 0
  tr '\0' '\n' <"/proc/$pid/environ" | grep -iE '^(https|no)_proxy=' || true
}

# Prints the ExecStart that would apply without our drop-in. `systemctl show` would lose its quoting.
packaged_exec_start() {
  systemctl cat kubelet.service | awk -v ours="# $DROP_IN" '
    /^# \/.*\.(service|conf)$/ { skipping = ($0 == ours) }
    skipping || /^[ \t]*[#;]/ { next }
    sub(/\\$/, " ") { line = line $0; next }
    { line = line $0 }
    sub(/^[ \t]*ExecStart[ \t]*=[ \t]*/, "", line) { command = line }
    { line = "" }
    END { print command }'
}

print_drop_in() {
  if [ -n "${SITE_FEATURES:-}" ]; then kubeconfig=$AGENT_KUBECONFIG; else kubeconfig=$HUB_KUBECONFIG; fi
  ! is_site_feature private-hub || kubeconfig=$PRIVATE_KUBECONFIG
  printf '%s\n' \
    "# Written by yurtctl, which derives it from the packaged ExecStart each time it converts this node." \
    "[Service]" \
    "ExecStart=" \
    "ExecStart=$(packaged_exec_start) --kubeconfig=$kubeconfig --bootstrap-kubeconfig="
  ! is_site_feature offline-start || print_boot_wait
}

# A kubelet whose connections are refused backs off. So its first start in a boot waits for the agent to listen, though
# never for long. The agent then holds its requests until the hub is ready.
print_boot_wait() {
  cat <<END
ExecStartPre=-/bin/sh -c 'mkdir -p -m 700 $SCRATCH; mkdir $KUBELET_HAS_STARTED 2>/dev/null || exit 0; timeout $LONGEST_BOOT_WAIT_SECONDS sh -c \\
  "until curl -q --silent --fail --noproxy agent -o /dev/null --unix-socket $AGENT_HEALTH http://agent/healthz; do sleep 0.1; done"'
END
}

# print_hub_kubeconfig URL [CA-FILE]: needs no credentials, since the agent recognizes the kubelet by its process.
print_hub_kubeconfig() {
  cat <<END
apiVersion: v1
kind: Config
current-context: hub
clusters:
  - name: hub
    cluster:
      server: $1
      certificate-authority: "${2:-}"
contexts:
  - name: hub
    context:
      cluster: hub
END
}

# point_kubelet_at GENERATION|direct: takes effect when the kubelet next starts.
point_kubelet_at() {
  if [ "$1" = direct ]; then
    rm -f "$DROP_IN" && sync "$(dirname "$DROP_IN")" 2>/dev/null
    [ ! -e "$DROP_IN" ] || return 1
  else
    make_directory "$(dirname "$DROP_IN")" && write_file "$DROP_IN" 644 <"$PROGRAMS/$1/kubelet-drop-in" || return 1
  fi
  systemctl daemon-reload
}

# A failed start, or too many in a row, must not stop the next one.
restart_unit() {
  systemctl reset-failed "$1" 2>/dev/null
  systemctl restart "$1"
}
