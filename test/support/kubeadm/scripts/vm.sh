#!/bin/bash
# vm.sh HOST_DIR install | power on|off | link up|down | exec COMMAND...
# As host.sh, for a virtual machine. Commands go over a second link, which a cut of the uplink leaves alone.
set -euo pipefail
dir=$1 action=$2
shift 2
number=${dir##*-}
uplink=uplink$number console=console$number
cd "$dir"

case $action in
install)
  ip tuntap add "$uplink" mode tap
  ip link set "$uplink" master switch up
  ip route replace "10.244.$number.0/24" via "10.77.0.$((10 + number))"
  ip tuntap add "$console" mode tap
  ip address add "10.78.$number.1/24" dev "$console"
  ip link set "$console" up
  ssh-keygen -q -t ed25519 -N '' -f key
  install -D -m 600 key.pub disk/root/.ssh/authorized_keys
  unshare --mount sh -ec 'mount -t overlay overlay -o lowerdir=rootfs,upperdir=disk,workdir=work root
    mke2fs -q -t ext4 -E lazy_itable_init=0,assume_storage_prezeroed=1 -d root disk.img 8G'
  ;;
power)
  if [ "$1" = on ]; then
    # Some machines have a /dev/kvm that cannot boot a kernel.
    if grep -qwE 'vmx|svm' /proc/cpuinfo && [ -w /dev/kvm ]; then accelerator=kvm; else accelerator=tcg,tb-size=2048; fi
    card() { printf 'tap,ifname=%s,script=no,downscript=no,model=virtio-net-pci,mac=02:00:0a:%s:00:%02x' "$1" "$2" $((10 + number)); }
    # An emulator translates a program anew for each address that it is loaded at, and is slow to read any other clock.
    for_speed='norandmaps clocksource=tsc tsc=reliable mitigations=off init_on_alloc=0 audit=0 apparmor=0 cryptomgr.notests'
    # Otherwise the kernel would write all out within half a minute, which is but a moment for an emulated host.
    unsynced_for_long=sysctl.vm.dirty_expire_centisecs=360000
    # What the guest has handed to its disk lasts, and what is only in its memory does not.
    qemu-system-x86_64 -accel "$accelerator" -cpu Nehalem -m 2G -nodefaults -display none -daemonize -pidfile qemu.pid \
      -kernel rootfs/boot/vmlinuz-* -initrd rootfs/boot/initrd.img-* \
      -append "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 $for_speed $unsynced_for_long" \
      -chardev file,id=log,path=boot.log,append=on -serial chardev:log -device virtio-rng-pci \
      -drive file=disk.img,format=raw,if=virtio,cache=unsafe -nic "$(card "$uplink" 4d)" -nic "$(card "$console" 4e)"
  else
    read -r pid <qemu.pid
    kill -KILL "$pid"
    ssh -F none -S connection -O exit host 2>/dev/null || true
    # Its files are closed by the time that its links have lost their carrier.
    until ip link show "$console" | grep -q NO-CARRIER; do sleep 0.05; done
  fi
  ;;
link)
  ip link set "$uplink" "$1"
  ;;
exec)
  exec ssh -F none -i key -o BatchMode=yes -o LogLevel=ERROR -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null \
    -S connection -o ControlMaster=auto -o ControlPersist=1h -o ConnectTimeout=60 -o ServerAliveInterval=20 "root@10.78.$number.2" \
    "exec env -i HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin ${*@Q}"
  ;;
*)
  echo "unknown action: $action" >&2
  exit 2
  ;;
esac
