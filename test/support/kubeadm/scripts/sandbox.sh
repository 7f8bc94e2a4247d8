#!/bin/bash
# PID 1 of the namespaces that hold a whole cluster: when it ends, the kernel ends every host, mount and link.
# Its network is the switch and router between the hosts, and has no link to the machine's own.
set -euo pipefail

# /proc is still the machine's, so this is the number by which the machine knows us.
read -r outer_pid _ </proc/self/stat
mount -t proc proc /proc

ip link set lo up
ip link add switch address 02:00:0a:4d:00:01 type bridge
ip address add 10.77.0.1/24 dev switch
ip link set switch up
echo 1 >/proc/sys/net/ipv4/ip_forward
for link in all switch; do echo 0 >"/proc/sys/net/ipv4/conf/$link/send_redirects"; done

echo "$outer_pid" >sandbox.pid
echo ready
while read -r _; do :; done
