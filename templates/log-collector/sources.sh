# shellcheck shell=sh
# What the log collector can fetch. Each print_ function prints one part of the archive, limited by SINCE_SECONDS and
# TAIL where they apply.

# print_journal MATCH...: given both --since and --lines, journalctl would print the first lines and not the last.
print_journal() {
  set -- journalctl --quiet --no-pager --all --utc --output short-iso-precise "$@"
  if [ -z "$SINCE_SECONDS" ]; then
    "$@" ${TAIL:+"--lines=$TAIL"}
  else
    since=$(($(date +%s) - SINCE_SECONDS))
    { "$@" "--since=@$((since > 0 ? since : 0))" || : >"$SCRATCH/journal-failed"; } | tail -n "${TAIL:-+1}"
    [ ! -e "$SCRATCH/journal-failed" ]
  fi
}

# print_container ID: prints the log in the runtime's format. The name of the kubelet's symlink may truncate the ID.
print_container() {
  set -- /var/log/containers/*-"$(printf %.24s "$1")"*
  [ -f "$1" ] || { echo "the host no longer has that container's log" >&2 && return 1; }
  file=$(readlink -f "$1")
  first=1
  [ -z "$SINCE_SECONDS" ] || first=$(with_rotated "$file" | first_line_since $(($(date +%s) - SINCE_SECONDS)))
  with_rotated "$file" | tail -n "+$first" | tail -n "${TAIL:-+1}"
}

# The kubelet names a rotated file after its time, and compresses all but the newest.
with_rotated() {
  for rotated in "$1".[0-9]*-*; do
    case $rotated in
    *.tmp | *\*) ;;
    *.gz) gzip -dc "$rotated" ;;
    *) cat "$rotated" ;;
    esac
  done
  cat "$1"
}

# A runtime stamps its lines in UTC or in the host's zone. Docker's stamp is the last field of a line of JSON.
first_line_since() {
  awk -v utc="$(date -u -d "@$1" +%FT%T)" -v zoned="$(date -d "@$1" +%FT%T)" '
    { stamp = /^[{]/ && match($0, /"time":"[^"]*"[}]$/) ? substr($0, RSTART + 8, RLENGTH - 10) : $1 }
    !found && stamp >= (stamp ~ /Z$/ ? utc : zoned) { found = NR }
    END { print found ? found : NR + 1 }'
}

print_host() {
  units="kubelet.service yurthub.service yurtctl-guard.service yurtctl-site.service yurtctl-drill.service"
  while read -r line; do
    printf '$ %s\n' "$line"
    timeout 10 sh -c "$line" </dev/null 2>&1
    echo
  done <<END
date -u; uptime; uname -srm; grep PRETTY_NAME /etc/os-release; stat -fc %T /sys/fs/cgroup
grep -E '^Mem(Total|Available)' /proc/meminfo; df -h / /opt /var/lib /var/log /run
systemctl show -p Id,UnitFileState,ActiveState,SubState,ActiveEnterTimestamp,NRestarts $units
systemctl --failed --no-legend
systemctl cat kubelet.service yurthub.service
cd $STATE && grep -s '' format current pending undoing hub-bypassed switched-at original-kubeconfig created; ls -l $PROGRAMS
systemd-run --quiet --scope --slice=$HUB_SLICE curl -q --silent --show-error --max-time 3 --noproxy '*' $HUB_HEALTH_URL/v1/readyz
ss -ltnp
ip -brief address; ip route; cat /etc/resolv.conf; ls -l /etc/cni/net.d
nft list tables | grep yurtctl | while read -r table; do nft list \$table; done
timeout 5 crictl images || ctr --namespace k8s.io images list --quiet
END
}

print_certificates() {
  for pem in "$CA_FILE" "$CERT_FILE" /var/lib/kubelet/pki/kubelet.crt /var/lib/kubelet/pki/kubelet-server-current.pem \
    "$STATE"/hub/root/pki/*-current.pem; do
    [ -f "$pem" ] || continue
    printf '%s\n' "${pem#"$SCRATCH"/}"
    openssl x509 -noout -subject -issuer -dates -in "$pem" | sed 's/^/  /'
  done
}
