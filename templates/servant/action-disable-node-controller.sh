# shellcheck shell=sh
# Turns off kube-controller-manager's node lifecycle controller, on a control-plane host. See node-controller.sh.

act() {
  begin_switch
  find_manifest
  if grep -qF "$SWITCH_MARK" "$MANIFEST"; then
    poll "$TIMEOUT" manager_runs off || fail ControllerManagerDown "kube-controller-manager does not run from $MANIFEST"
    end_switch disabled
  fi
  manager_runs on || fail ControllerManagerDown "kube-controller-manager is not running on this host"
  arm_switch
  copy_file "$MANIFEST" "$SWITCH_STATE/original" || fail_switch HostChangeFailed "cannot write to $SWITCH_STATE"
  with_controller_off <"$MANIFEST" >"$SWITCH_STATE/wanted" || fail_switch HostChangeFailed "cannot write to $SWITCH_STATE"
  switch_manager "$SWITCH_STATE/wanted" off
  end_switch disabled
}
