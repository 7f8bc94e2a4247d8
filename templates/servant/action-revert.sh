# shellcheck shell=sh
# The revert action: puts this host's kubelet back on its direct path, and removes the hub.

act() {
  begin_job
  if has_foreign_conversion; then
    revert_foreign
  elif [ "$(current)" != direct ] || [ -e "$DROP_IN" ]; then
    check_direct_path
    prepare_host
    arm direct
    switch_kubelet direct
  fi
  SWITCHED_AT=$(switched_at)
  purge || fail HostChangeFailed "the kubelet is on its direct path, but some of the hub's files could not be removed"
  succeed reverted
}
