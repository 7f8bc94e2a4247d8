# shellcheck shell=sh
# Turns kube-controller-manager's node lifecycle controller back on, on a control-plane host. See node-controller.sh.

act() {
  begin_switch
  # `kubeadm upgrade` writes the manifest anew, with the controller on.
  if [ -d "$folder" ] && grep -lsE "$MANAGER_PROGRAM" "$folder"/* | xargs -r grep -qsE -e "$OFF_FLAG"; then
    find_manifest
    arm_switch
    wanted=$SWITCH_STATE/original
    # Restores the original manifest only if nobody has edited it since. Otherwise only our flag is removed.
    if [ ! -f "$wanted" ] || [ "$(with_controller_off <"$wanted")" != "$(cat "$MANIFEST")" ]; then
      wanted=$SWITCH_STATE/wanted
      with_controller_on <"$MANIFEST" >"$wanted" || fail_switch HostChangeFailed "cannot write to $SWITCH_STATE"
    fi
    switch_manager "$wanted" on
  fi
  poll 20 controller_is_not_off ||
    fail ManifestNotFound "kube-controller-manager runs with -nodelifecycle, but no manifest in ${folder:-the folder of static pods} says so"
  rm -rf "$SWITCH_STATE" || fail HostChangeFailed "cannot remove $SWITCH_STATE"
  end_switch enabled
}
