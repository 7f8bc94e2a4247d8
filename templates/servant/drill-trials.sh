# shellcheck shell=sh
# What a drill tries, as the node's pods would. It needs no API server, no CRI client and no tool inside a pod.
#
# A trial is a line: LINK SUBJECT POD ARGUMENT... WORK is a folder in /run.

TRIALS_AT_ONCE=32
AS_HOST=host
UNTESTED=-
PATIENCE=5

# Writes a line for each running container: NAMESPACE/POD CONTAINER ID PID. The kubelet names each one's log after it.
list_containers() {
  { grep -soE '(conmon-)?[0-9a-f]{64}' /proc/[0-9]*/cgroup; ls /var/log/containers; } 2>/dev/null | awk -F '[/:]' '
    /^\/proc\// { if (!($5 in pid) || $3 + 0 < pid[$5]) pid[$5] = $3 + 0; next }
    (id = substr($0, length($0) - 67, 64)) in pid {
      split(substr($0, 1, length($0) - 69), part, "_")
      print part[2] "/" part[1], part[3], id, pid[id]
    }' >"${WORK:?}/containers"
}

pid_in() {
  awk -v pod="$1" '$1 == pod { print $4; found = 1; exit } END { exit !found }' "$WORK/containers"
}

addresses_of() {
  member=$(pid_in "$1") &&
    nsenter --net="/proc/$member/ns/net" ip -o address show scope global | awk '{ print $4 }' | sort | paste -s -d , | grep .
}

# as_pod POD COMMAND...: runs a program of the host with the pod's network and resolver, and without the host's name caches.
as_pod() (
  pod=$1
  shift
  [ "$pod" != "$AS_HOST" ] || exec "$@"
  member=$(pid_in "$pod") && view=$(mktemp -d "$WORK/view.XXXXXX") || exit 1
  trap 'rm -rf "$view"' EXIT
  for file in resolv.conf hosts; do timeout 2 head -c 65536 "/proc/$member/root/etc/$file" >"$view/$file" || exit 1; done
  [ ! -e /etc/nsswitch.conf ] || echo 'hosts: files dns' >"$view/nsswitch.conf"
  # shellcheck disable=SC2016 # The inner shell expands them.
  nsenter --net="/proc/$member/ns/net" unshare --mount sh -ec '
    for file in "$0"/*; do mount -n --bind "$file" "/etc/${file##*/}"; done
    [ ! -d /run/nscd ] || mount -n -t tmpfs none /run/nscd
    exec "$@"' "$view" "$@"
)

# A Service is only connected to, as by a tcpSocket probe, and often enough to meet each of its endpoints.
passes() {
  # shellcheck disable=SC2016
  case $1 in
  names) as_pod "$3" timeout "$PATIENCE" getent ahosts "$2" ;;
  services) as_pod "$3" sh -c 'for _ in $(seq "$3"); do timeout "$0" bash -c ": </dev/tcp/$1/$2" || exit; done' "$PATIENCE" "$4" "$5" "$6" ;;
  probes) as_pod "$3" curl -q --silent --fail --insecure --globoff --noproxy '*' --max-time $((PATIENCE * 2)) --url "$4" ;;
  esac >/dev/null 2>&1
}

# for_each_trial FUNCTION <TRIALS
for_each_trial() (
  set -f
  started=0
  while read -r trial; do
    [ -n "$trial" ] || continue
    # shellcheck disable=SC2086 # Its words are the arguments.
    "$1" $trial </dev/null &
    [ $(((started += 1) % TRIALS_AT_ONCE)) != 0 ] || wait
  done
  wait
)

# Gives the trial the first of VIEWPOINTS from which it passes online. A NetworkPolicy may stop the others.
choose_viewpoint() {
  link=$1 subject=$2
  shift 2
  for viewpoint in ${VIEWPOINTS:-$AS_HOST} "$UNTESTED"; do
    if [ "$viewpoint" = "$UNTESTED" ] || passes "$link" "$subject" "$viewpoint" "$@"; then break; fi
  done
  printf '%s\n' "$link $subject $viewpoint $*"
}

judge_trial() {
  if [ "$3" = "$UNTESTED" ]; then state=untested; elif passes "$@" || passes "$@"; then state=ok; else state=broken; fi
  printf '%s\n' "$1=$state $2"
}

# judge_pods SETTLED: each container that ran before the cut must run, and be the one in that earlier list.
judge_pods() {
  awk -v now="$WORK/containers" -v settled="$1" -v before="$DRILL/containers" '
    BEGIN {
      while ((getline <now) > 0) running[$1, $2] = $3
      while ((getline <settled) > 0) if (running[$1, $2] == $3) steady[$1, $2] = 1
      close(settled)
      while ((getline <before) > 0) if (state[$1] != "broken") state[$1] = ($1, $2) in steady ? "ok" : "broken"
    }
    NF { print "pods=" ($1 in state ? state[$1] : "untested"), $1 }' "$DRILL/pods"
}

judge_addresses() {
  while read -r pod before; do
    if ! now=$(addresses_of "$pod"); then state=untested; elif [ "$now" = "$before" ]; then state=ok; else state=broken; fi
    echo "addresses=$state $pod"
  done <"$DRILL/addresses"
}
