#!/bin/bash
# keeper.sh DIR: holds a cluster's sandbox open until standard input ends, then removes every trace of it.
# The kernel closes that pipe however the test process dies, so clean-up needs no signal handler there.
set -euo pipefail
dir=$1
groups=()

remove_group() {
  local deadline=$((SECONDS + 30))
  # A group stays busy for a moment after its last process has gone.
  until [ ! -d "$1" ] || find "$1" -depth -type d -delete 2>/dev/null; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

clean_up() {
  local group stuck=()
  for group in "${groups[@]}"; do remove_group "$group" || stuck+=("$group"); done
  cd /
  rm -rf --one-file-system "$dir"
  ((${#stuck[@]} == 0)) || { echo "cannot remove ${stuck[*]}" >&2; exit 1; }
}
trap clean_up EXIT
# Outlive the sandbox even if signalled: nothing can be removed while it runs.
trap : HUP INT TERM

# Below the caller's own cgroups, so that the caller's limits still apply.
while IFS=: read -r _ controllers path; do
  controllers=${controllers:-unified}
  parent=/sys/fs/cgroup/${controllers#name=}${path%/}
  [ -d "$parent" ] || continue
  group=$parent/$(basename "$dir")
  mkdir "$group"
  groups+=("$group")
  if [ "$controllers" = cpuset ]; then
    for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$group/$file"; done
  fi
done </proc/self/cgroup

cd "$dir"
printf '%s\n' "${groups[@]}" >cgroups
unshare --net --mount --pid --fork --kill-child "$(dirname "$0")/sandbox.sh"
