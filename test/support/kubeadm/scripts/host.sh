#!/bin/bash
# host.sh HOST_DIR power on|off | link up|down | own-disk | exec COMMAND...
# Runs inside the sandbox. HOST_DIR ends in the host's number.
set -euo pipefail
dir=$1 action=$2
shift 2
number=${dir##*-}
uplink=uplink$number
cd "$dir"

# Sets pid. It starts no process, since every probe of a host comes through here.
find_init() {
  local launcher
  read -r launcher <launcher.pid && [ "/proc/$launcher/cwd" -ef "$dir" ] &&
    read -r -d ' ' pid <"/proc/$launcher/task/$launcher/children"
} 2>/dev/null

join_fresh_cgroups() {
  local parent group file
  while read -r parent; do
    group=$parent/host-$number
    mkdir -p "$group"
    until find "$group" -mindepth 1 -depth -type d -delete; do sleep 0.1; done
    for file in cpuset.cpus cpuset.mems; do
      [ ! -e "$parent/$file" ] || cat "$parent/$file" >"$group/$file"
    done
    echo "$BASHPID" >"$group/cgroup.procs"
  done <../cgroups
}

boot() {
  # The last boot's network namespace, and this link with it, may not have been collected yet.
  ip link delete "$uplink" 2>/dev/null || true
  join_fresh_cgroups
  echo "$BASHPID" >launcher.pid
  exec unshare --net --mount --uts --ipc --pid --cgroup --fork --kill-child "$(dirname "$0")/boot.sh" "$number"
}

case $action in
power)
  if [ "$1" = on ]; then
    setsid --fork flock --nonblock --close power.lock "$0" "$dir" supervise </dev/null >>boot.log 2>&1
  else
    # A network namespace outlives its processes while it has sockets to close, and would go on answering.
    ip link delete "$uplink" 2>/dev/null || true
    # The kernel ends a whole PID namespace with its first process.
    until flock --nonblock power.lock true; do
      if find_init; then kill -KILL "$pid" 2>/dev/null || true; fi
      sleep 0.05
    done
  fi
  ;;
supervise)
  # A reboot from within ends PID 1 with SIGHUP.
  status=129
  while ((status == 129)); do
    boot &
    wait $! && status=0 || status=$?
    echo "PID 1 ended with $status"
  done
  ;;
link)
  echo "$1" >link.state
  if ip link show "$uplink" >/dev/null 2>&1; then ip link set "$uplink" "$1"; fi
  ;;
own-disk)
  mount -t tmpfs -o size=1500m,mode=755 tmpfs data
  mkdir data/{containerd,kubelet}
  ;;
exec)
  # Until PID 1 is systemd, its root is still the machine's.
  if ! { find_init && read -r program <"/proc/$pid/comm" && [ "$program" = systemd ]; } 2>/dev/null; then
    echo "the host is not running" >&2
    exit 125
  fi
  # A reboot stops every process for a moment. nsenter would stop with its child, never reap it, and so hold up the reboot.
  # shellcheck disable=SC2016 # The inner shell expands them.
  exec nsenter --target "$pid" --no-fork --mount --uts --ipc --net --pid --cgroup /bin/sh -c '"$@"; exit $?' sh \
    /usr/bin/env -i HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$@"
  ;;
*)
  echo "unknown action: $action" >&2
  exit 2
  ;;
esac
