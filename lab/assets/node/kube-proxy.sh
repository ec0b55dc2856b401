#!/bin/sh
# kube-proxy ignores flags once it has a configuration file, so this fills in what was left open
# there. nftables needs fewer kernel modules than iptables, and the size of the conntrack table
# belongs to the whole machine.
set -eu

for argument; do
    shift
    case $argument in
    --config=*)
        sed -E -e '/^mode: ""$/d' -e 's/^(  maxPerCore:) .*/\1 0/' \
            -e 's/^(  tcp(CloseWait|Established)Timeout:) null$/\1 0s/' "${argument#*=}" >/tmp/config.conf
        # kubeadm's file does not end its last line.
        echo >>/tmp/config.conf
        grep -q '^mode:' /tmp/config.conf || echo 'mode: nftables' >>/tmp/config.conf
        grep -q '^conntrack:' /tmp/config.conf ||
            echo 'conntrack: {maxPerCore: 0, tcpCloseWaitTimeout: 0s, tcpEstablishedTimeout: 0s}' >>/tmp/config.conf
        argument=--config=/tmp/config.conf
        ;;
    esac
    set -- "$@" "$argument"
done
exec /usr/bin/kube-proxy "$@"
