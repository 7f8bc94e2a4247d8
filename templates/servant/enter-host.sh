#!/bin/sh
# The servant container's command. This shell stays behind in the container, so that the script
# on the host can reach the image and the pod's volumes through /proc.
CONTAINER=/proc/$$/root
export CONTAINER

set -- nsenter -t 1 -m -u -i -n -- /bin/sh "$CONTAINER/servant/yurtctl-servant.sh" "$1"
# An image that has no nsenter borrows the host's.
command -v nsenter >/dev/null || set -- chroot /proc/1/root "$@"
"$@"
exit $?
