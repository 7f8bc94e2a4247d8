# shellcheck shell=sh
# shellcheck disable=SC2317 # The servant's scripts call these.
# systemd, the network and the clock of a stubbed root, as functions that hide the real tools. All their state is in
# files under /stub and a made-up /proc, so a copy of the root is a copy of the host.

has_fault() { [ -e "/stub/faults/$1" ]; }
is_active() { [ -s "/stub/units/$1" ]; }
unexpected() { echo "$*" >>/stub/unexpected && return 1; }

# Keeps the root as a kill just after this command would leave it.
checkpoint() {
  [ -d /steps ] || return 0
  read -r stub_step </steps/count
  echo $((stub_step += 1)) >/steps/count
  mkdir "/steps/$stub_step" && cp -a /etc /opt /proc /run /stub /var "/steps/$stub_step/"
  echo "$*" >"/steps/$stub_step/stub/last-command"
}

mv() { command mv "$@" && checkpoint mv "$@"; }

rm() {
  for stub_path; do
    if [ -e "$stub_path" ]; then command rm "$@" && checkpoint rm "$@"; return; fi
  done
}

# Time passes only here. A service, which never ends by itself, is left at the uptime STUB_UNTIL.
sleep() {
  IFS=. read -r stub_now _ </proc/uptime
  case $1 in 0.*) stub_now=$((stub_now + 1)) ;; *) stub_now=$((stub_now + $1)) ;; esac
  echo "$stub_now.00 0.00" >/proc/uptime
  [ "$stub_now" -lt "${STUB_UNTIL:-99999}" ] || exit 0
}

# The units start the installed scripts, which need these functions too.
sh() {
  # shellcheck disable=SC2016 # The inner shell expands it.
  case $1 in *.sh) command sh -c '. /stubs.sh; . "$0"' "$@" ;; *) command sh "$@" ;; esac
}

sync() { :; }
journalctl() { :; }
conntrack() { :; }
kill() { echo "$*" >>/stub/killed; }
df() { printf '%s\n' header 'disk 9000000 0 9000000'; }
getent() { echo '192.0.2.1 STREAM'; }

print_unit() {
  [ -e "/etc/systemd/system/$1" ] || return 1
  for stub_file in "/etc/systemd/system/$1" "/etc/systemd/system/$1.d"/*.conf; do
    [ ! -e "$stub_file" ] || { echo "# $stub_file" && cat "$stub_file"; }
  done
}

start_unit() {
  stub_command=
  for stub_file in "/etc/systemd/system/$1" "/etc/systemd/system/$1.d"/*.conf; do
    [ -e "$stub_file" ] || continue
    while read -r stub_line; do
      case $stub_line in ExecStart=*) stub_command=${stub_line#ExecStart=} ;; esac
    done <"$stub_file"
  done
  [ -n "$stub_command" ] || return 5
  read -r stub_pid </stub/last-pid
  echo $((stub_pid += 1)) >/stub/last-pid
  stop_process "$1"
  echo "$stub_pid" >"/stub/units/$1"
  mkdir "/proc/$stub_pid"
  tr '\n' '\0' <"/stub/environment" >"/proc/$stub_pid/environ"
  # shellcheck disable=SC2086 # Its words are the arguments.
  printf '%s\0' $stub_command >"/proc/$stub_pid/cmdline"
  case $1 in
  kubelet.service) start_kubelet ;;
  yurthub.service) start_stub_hub ;;
  yurtctl-site.service) start_agent ;;
  yurtctl-guard.service) cp "/etc/systemd/system/$1" /stub/started/ ;;
  yurtctl-drill.service) ! has_fault drill && cp "/etc/systemd/system/$1" /stub/started/ && echo waiting >/var/lib/yurtctl/drill/stage ;;
  esac
}

# A kubelet reads its kubeconfig once, and reports if the server in it answers.
start_kubelet() {
  stub_config=${stub_command##*--kubeconfig=}
  while read -r stub_key stub_value; do
    [ "$stub_key" != server: ] || stub_server=$stub_value
  done <"${stub_config%% *}"
  echo "$stub_server" >/stub/kubelet-server
  if ! has_fault kubelet && answers "$stub_server"; then : >/stub/ready-message; fi
}

start_stub_hub() {
  case $stub_command in */lock-hub.sh*) echo 'the lock' >/stub/tables/yurtctl-lock ;; esac
  stub_pki=/var/lib/yurtctl/hub/root/pki
  [ -e $stub_pki/yurthub-server-current.pem ] || has_fault approver ||
    { mkdir -p $stub_pki && echo 'by the cluster' | tee $stub_pki/yurthub-server-2026.pem >$stub_pki/yurthub-server-current.pem; }
}

start_agent() {
  has_fault agent && return
  mkdir -p /run/yurtctl-site /run/yurtctl/agent /var/lib/yurtctl/site
  : >/run/yurtctl-site/gaps
  echo 'to the agent' >/stub/tables/yurtctl-hub
  echo 'the fence' >/stub/tables/yurtctl-fence
  echo 10.96.0.1 >/stub/routes
}

stop_process() {
  ! is_active "$1" || { read -r stub_old <"/stub/units/$1" && command rm -r "/proc/$stub_old"; }
}

stop_unit() {
  stop_process "$1"
  : >"/stub/units/$1"
  [ "$1" != yurtctl-site.service ] || command rm -rf /run/yurtctl-site
}

systemctl() {
  stub_unit=
  for stub_word; do
    case $stub_word in *.service) stub_unit=$stub_word ;; esac
  done
  case $1 in
  --version) echo 'systemd 252' ;;
  daemon-reload | reset-failed) ;;
  is-active) is_active "$stub_unit" ;;
  is-enabled) [ -e "/etc/systemd/system/multi-user.target.wants/$stub_unit" ] ;;
  cat) print_unit "$stub_unit" ;;
  show)
    stub_value=0
    if [ "$4" = MainPID ] && is_active "$stub_unit"; then read -r stub_value <"/stub/units/$stub_unit"; fi
    if [ "$4" = ActiveState ] && ! is_active "$stub_unit"; then stub_value=inactive; fi
    echo "$4=$stub_value"
    ;;
  start) is_active "$stub_unit" || { start_unit "$stub_unit" && checkpoint systemctl "$@"; } ;;
  restart) start_unit "$stub_unit" && checkpoint systemctl "$@" ;;
  try-restart) ! is_active "$stub_unit" || start_unit "$stub_unit" ;;
  stop | kill) [ -z "$stub_unit" ] || stop_unit "$stub_unit" && checkpoint systemctl "$@" ;;
  *) unexpected systemctl "$@" ;;
  esac
}

# The trial of the hub's lock needs a kernel, so it only succeeds or fails.
systemd_run() {
  shift 3
  case $2 in
  */lock-hub.sh) ! has_fault lock || { echo 'this host has no cgroup v2' && return 1; } ;;
  *) stub_in_slice=yes "$@" ;;
  esac
}
alias systemd-run=systemd_run

answers() {
  case $1 in
  http://127.0.0.1:1026*) [ -n "${stub_in_slice:-}" ] || [ ! -e /stub/tables/yurtctl-lock ] || return 1 ;;
  esac
  case $1 in
  http://127.0.0.1:10261/livez*) is_active yurthub.service && ! has_fault hub && ! has_fault uplink ;;
  http://127.0.0.1:10261* | http://127.0.0.1:10267*) is_active yurthub.service && ! has_fault hub ;;
  https://127.0.0.1:10277 | http://agent/*) is_active yurtctl-site.service && ! has_fault agent ;;
  https://gone.test:6443*) return 1 ;;
  https://api.test:6443* | https://moved.test:6443*) ! has_fault uplink && [ ! -e /stub/tables/yurtctl-drill ] ;;
  *) unexpected curl "$1" ;;
  esac
}

curl() {
  [ "$*" != '-q --version' ] || { echo 'curl 8.0.0 OpenSSL/3'; return; }
  stub_data='' stub_previous='' stub_output=/dev/stdout
  for stub_url; do
    case $stub_previous in
    --data) stub_data=$stub_url ;;
    --output) stub_output=$stub_url ;;
    --dump-header) : >"$stub_url" ;;
    esac
    stub_previous=$stub_url
  done
  answers "$stub_url" || return 7
  case $stub_url in
  */nodes/edge-1/status) printf '%s\n' "${stub_data##*\"message\":}" | tr -d '"]}' >/stub/ready-message ;;
  */nodes/edge-1)
    [ -z "$stub_data" ] || printf '%s\n' "$stub_data" >>/stub/node-patches
    read -r stub_message </stub/ready-message
    [ "$stub_output" != /dev/stdout ] ||
      printf '{"drill":"{\\"id\\":\\"d1\\"}","conditions":[{"type":"Ready","status":"True","message":"%s"}]}\n' "$stub_message"
    ;;
  */services/kubernetes) echo '{"spec":{"ports":[{"port":443}],"clusterIP":"10.96.0.1"}}' ;;
  esac
}

nft() {
  case $* in
  '--check -f -') cat >/dev/null ;;
  '-f -') read -r _ _ _ stub_table && cat >"/stub/tables/$stub_table" ;;
  'delete table '*) [ -e "/stub/tables/$4" ] && command rm "/stub/tables/$4" ;;
  *) unexpected nft "$@" ;;
  esac
}

ip() {
  case $* in
  'route replace '*) echo "$3" >/stub/routes ;;
  'route flush proto '*) ;;
  'route flush '*) : >/stub/routes ;;
  'link delete '* | *'address show'*) ;;
  *'route show'* | *'route get'*) echo 'default via 192.0.2.254 dev eth0' ;;
  *) unexpected ip "$@" ;;
  esac
}
