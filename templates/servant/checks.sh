# shellcheck shell=sh
# Preflight checks: what must hold before anything on the host is changed.

SPARE_KIB=65536
# The first systemd version with StartLimitIntervalSec.
OLDEST_SYSTEMD=230

check_tools() {
  [ -d /run/systemd/system ] || fail NoSystemd "this host does not run systemd"
  for tool in systemctl curl flock awk sed grep base64 sha256sum; do
    command -v "$tool" >/dev/null || fail MissingTool "this host has no $tool"
  done
}

check_format() {
  found=$(cat "$STATE/format" 2>/dev/null) || return 0
  [ "$found" = "$FORMAT" ] || fail NewerFormat "$STATE has format $found, and this yurtctl knows $FORMAT"
}

check_kubelet() {
  kubelet_pid >/dev/null || fail NoKubeletUnit "the kubelet does not run as kubelet.service"
}

# A node that comes back days later finds its Job still waiting, with nobody watching.
check_deadline() {
  now=$(if load_credentials && reach_api; then server_time; fi) || now=
  [ "${now:=$(date +%s)}" -le "$START_BY" ] || (load_credentials && reach_api && poll 3 deadline_was_moved "$now") ||
    fail Expired "the Job reached this node after its deadline"
}

# A yurtctl that is still watching moves the deadline of a pod that the Job controller was slow to create.
deadline_was_moved() {
  moved=$(api "/api/v1/namespaces/kube-system/pods/${POD_NAME:?}" | sed -n 's#.*"yurtctl\.openyurt\.io/start-by":"\([0-9]*\)".*#\1#p')
  [ "$1" -le "${moved:-0}" ]
}

# Tries the kubelet's own address, then those given for the hub.
reach_api() {
  for API_SERVER in "$KUBELET_SERVER" $(printf %s "${SERVER_ADDR:-}" | tr , ' '); do
    can_read_own_node && return 0
  done
  return 1
}

check_credentials() {
  load_credentials || fail KubeletCredentials \
    "the kubelet's kubeconfig (${KUBELET_KUBECONFIG:-none}) has no server, CA and client certificate that the hub could use"
}

check_direct_path() {
  check_credentials
  poll 15 can_read_own_node ||
    fail DirectPathBroken "without the hub the kubelet could not reach $KUBELET_SERVER: $(last_api_error)"
}

HOST_CHECKS="check_no_other_hub check_age check_api check_exec_start check_image check_ports check_disks check_dummy_link check_iptables"

check_host() {
  for check in $HOST_CHECKS; do "$check"; done
}

check_no_other_hub() {
  KUBELET_KUBECONFIG=$(original_kubeconfig)
  case $(kubeconfig_field server 2>/dev/null) in
  *:10261*) fail ForeignHub "the kubelet is already behind a hub that yurtctl did not install" ;;
  esac
  if [ ! -d "$STATE" ] && systemctl cat yurthub.service >/dev/null 2>&1; then
    fail ForeignHub "this host has a yurthub.service that yurtctl did not install"
  fi
}

# Refuses a systemd or curl that is too old. A host that is already converted has shown that its own will do.
check_age() {
  [ "$(current)" = direct ] || return 0
  version=$(systemctl --version | sed -n '1s/^systemd \([0-9]*\).*/\1/p')
  [ "${version:-$OLDEST_SYSTEMD}" -ge "$OLDEST_SYSTEMD" ] ||
    fail HostTooOld "this host has systemd $version, which would give up restarting a hub; $OLDEST_SYSTEMD or later is needed"
  if curl -q --version | grep -q ' NSS/' && load_credentials && grep -q 'BEGIN EC PRIVATE KEY' "$KEY_FILE"; then
    fail HostTooOld "this host's curl is built with NSS, which cannot load the kubelet's EC key"
  fi
}

check_api() {
  check_credentials
  poll 15 reach_api || fail ApiUnreachable "this host cannot reach $KUBELET_SERVER: $(last_api_error)"
}

check_exec_start() {
  [ -n "$(packaged_exec_start)" ] || fail NoKubeletUnit "kubelet.service has no ExecStart line"
}

check_image() {
  [ -f "$HUB_IN_IMAGE" ] || fail HubCannotRun "the image has no /usr/local/bin/yurthub"
}

check_disks() {
  nodejs_kib=0
  [ ! -d "$NODEJS_IN_IMAGE" ] || has_this_nodejs || nodejs_kib=$(du -sk "$NODEJS_IN_IMAGE" | cut -f 1)
  check_space "$PROGRAMS" $(($(wc -c <"$HUB_IN_IMAGE" || echo 0) / 1024 + nodejs_kib + SPARE_KIB))
  check_space "$STATE" "$SPARE_KIB"
}

# The v0.6.1 hub runs iptables to open the host's firewall for its dummy link.
check_iptables() {
  [ -n "${HUB_NEEDS_IPTABLES:-}" ] || return 0
  [ "$(hub_flag enable-dummy-if true)" != false ] && [ "$(hub_flag enable-iptables true)" != false ] || return 0
  command -v iptables >/dev/null || fail MissingTool "this host has no iptables"
}

check_ports() {
  ports=
  [ "$(current)" != direct ] ||
    ports="10261 10267 $(hub_flag proxy-secure-port 10268) $(hub_flag multiplexer-port 10269)"
  [ -z "${SITE_FEATURES:-}" ] || has_agent "$(current)" || ports="$ports 10277 10278"
  for port in $ports; do
    # 0A is the state LISTEN.
    if grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$port") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6; then
      fail PortInUse "another program listens on port $port, which the hub or the site agent needs"
    fi
  done
}

check_space() {
  existing=$1
  while [ ! -d "$existing" ]; do existing=$(dirname "$existing"); done
  [ -w "$existing" ] || fail HostChangeFailed "$existing is read-only"
  free=$(df -Pk "$existing" | awk 'NR == 2 { print $4 }')
  [ "$free" -ge "$2" ] || fail DiskFull "$existing has $((free / 1024)) MiB free, and the hub needs $(($2 / 1024))"
}

# Pods reach a hub that is not private on a link of type "dummy". The test link is made in a throwaway namespace.
check_dummy_link() {
  choose_hub_exposure || return 0
  [ "$(hub_flag enable-dummy-if true)" != false ] || return 0
  [ ! -e "/sys/class/net/$(hub_flag dummy-if-name hub-dummy0)" ] || return 0
  command -v ip >/dev/null && command -v unshare >/dev/null || return 0
  output=$(unshare -n ip link add trial type dummy 2>&1) ||
    fail NoDummyLinks "this kernel cannot make the dummy network link on which pods reach the hub: $output"
}

check_bootstrap() {
  if [ "$KUBELET_KUBECONFIG" = /etc/kubernetes/kubelet.conf ] && [ -f "$KUBEADM_CA" ] &&
    [ -f /var/lib/kubelet/pki/kubelet-client-current.pem ]; then
    [ "$BOOTSTRAP_MODE" != auto ] || BOOTSTRAP_MODE=kubeletcertificate
  elif [ "$BOOTSTRAP_MODE" = kubeletcertificate ]; then
    fail KubeletCertificateMissing "the hub reads the kubelet's certificate only from kubeadm's paths, which this host does not use"
  else
    BOOTSTRAP_MODE=token
  fi
}

check_token() {
  [ "$BOOTSTRAP_MODE" != token ] || [ -n "${BOOTSTRAP_AS_NODE:-}" ] || [ -d "$CONTAINER/token" ] ||
    fail TokenNeeded "the hub needs a bootstrap token"
}
