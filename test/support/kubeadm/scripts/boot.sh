#!/bin/bash
# boot.sh NUMBER: PID 1 of a host's fresh namespaces. Plugs the host in, assembles its root, and becomes systemd.
set -euo pipefail
number=$1
root=$PWD/root

# /proc is still the sandbox's, so its PID 1 has the switch.
on_switch() { nsenter --net=/proc/1/ns/net ip "$@"; }
address=10.77.0.$((10 + number))
# A fixed MAC address keeps the neighbours' ARP caches right across a reboot.
ip link add eth0 address "$(printf '02:00:0a:4d:00:%02x' $((10 + number)))" type veth \
  peer name "uplink$number" netns /proc/1/ns/net
on_switch link set "uplink$number" master switch "$(cat link.state)"
on_switch route replace "10.244.$number.0/24" via "$address"
ip link set lo up
grep -qsx address settings/withheld || ip address add "$address/24" dev eth0
ip link set eth0 up
[ -e settings/withheld ] || ip route add default via 10.77.0.1
echo 1 >/proc/sys/net/ipv4/ip_forward

bind() {
  if [ -d "$1" ]; then mkdir -p "$root$2"; elif [ ! -e "$root$2" ]; then install -D /dev/null "$root$2"; fi
  mount --bind -o "${3:-rw}" "$1" "$root$2"
}
mount -t overlay overlay -o lowerdir=../rootfs,upperdir=disk,workdir=work "$root"
# An overlay cannot be the upper layer of another overlay.
bind data/containerd /var/lib/containerd
bind data/kubelet /var/lib/kubelet
bind ../kubernetes /opt/k8s ro
bind ../node /opt/rig/node ro
mount -t tmpfs -o mode=755 tmpfs "$root/run"
bind settings /run/rig/settings

# A private /dev: no disks, even for privileged pods.
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev/"
mkdir "$root"/dev/{pts,shm}
mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"
# The kubelet insists on opening it.
ln -s null "$root/dev/kmsg"
# yurtctl check looks for a hardware clock.
ln -s null "$root/dev/rtc0"

# Machine-wide sysctls are read-only; only net.*, which belongs to this namespace, can be written.
mount -t proc proc "$root/proc"
mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
mount --rbind "$root/proc/sys" "$root/proc/sys"
mount -o remount,bind,ro "$root/proc/sys"
# Plain files stand in for the six that the kubelet writes, and for the ID by which it notices a reboot.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000 \
  "kernel/random/boot_id=$(cat /proc/sys/kernel/random/uuid)"; do
  file=sysctl.$(basename "${setting%=*}")
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "$root/proc/sys/${setting%=*}"
done

# /sys is read-only. Each cgroup hierarchy is mounted afresh, so that its root is this host's own group.
mount -t sysfs -o ro sysfs "$root/sys"
mount -t tmpfs -o mode=755 tmpfs "$root/sys/fs/cgroup"
while IFS=: read -r _ controllers _; do
  if [ -z "$controllers" ]; then
    # The hub's lock tells processes apart by their cgroup v2. Such a host is what systemd calls hybrid.
    [ ! -d /sys/fs/cgroup/unified ] || mount --mkdir -t cgroup2 cgroup2 "$root/sys/fs/cgroup/unified"
    continue
  fi
  hierarchy=$root/sys/fs/cgroup/${controllers#name=}
  mkdir "$hierarchy"
  [[ $controllers != name=* ]] || controllers=none,$controllers
  mount -t cgroup -o "$controllers" cgroup "$hierarchy"
done </proc/self/cgroup

cat "$root/etc/hostname" >/proc/sys/kernel/hostname
cd "$root"
mkdir -p .old
pivot_root . .old
hash -r
umount --lazy /.old
mount --make-rshared /
exec env -i container=yurtctl-rig SYSTEMD_LOG_TARGET=journal /lib/systemd/systemd
