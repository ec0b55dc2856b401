#!/bin/sh
# The kubelet insists on these values, and they belong to the whole machine. So it is shown plain
# files that hold them, and the real ones stay read-only.
set -eu

mkdir -p /run/lab
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    real=/proc/sys/${setting%=*}
    shown=/run/lab/${real##*/}
    if [ -e "$real" ] && ! mountpoint --quiet "$real"; then
        echo "${setting#*=}" >"$shown"
        mount --bind "$shown" "$real"
    fi
done

# The kubelet opens the kernel's log, and the machine's is none of its business.
ln --symbolic --force /dev/null /dev/kmsg
