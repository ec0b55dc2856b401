#!/bin/sh
# etcdctl, with this host's client certificate.
# shellcheck source=/dev/null
. /etc/etcd/etcdctl.env
exec /opt/quorate/bin/etcdctl "$@"
