#!/bin/sh
# Installed on a host under the names of tools that the servant and a drill call. It runs the real tool, and then, if the
# command line matches the armed pattern, holds the servant there until the test lets go or kills it.
tool=${0##*/}
"/usr/bin/$tool" "$@"
status=$?
case ${CONTAINER:+servant}${RUNTIME_DIRECTORY:-} in servant | /run/yurtctl-drill) ;; *) exit $status ;; esac
if [ -e /run/pause/pattern ] && echo "$tool $*" | grep -qEf /run/pause/pattern; then
  ps -o pgid= $$ | tr -d ' ' >/run/pause/group
  /usr/bin/mv /run/pause/pattern /run/pause/held
  while [ -e /run/pause/held ]; do sleep 0.2; done
fi
exit $status
