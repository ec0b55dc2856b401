#!/bin/bash
# Stops etcd when the controller asks, so that clients finish their requests and move to another member.
set -euo pipefail

etcdctl() {
	sh /opt/quorate/etcdctl.sh "$@"
}

# A start that was cut short below is made up for.
if [ -e /run/quorate-drained ]; then
	rm /run/quorate-drained
	systemctl start --no-block etcd.service
fi

id=$(etcdctl endpoint status | cut -d , -f 2 | tr -d ' ')
# Only new requests count: an old one may be from when the cluster could spare this member.
grep -q "^$id " < <(etcdctl watch /quorate/drain)
echo "quorate: stopping etcd for its removal"
touch /run/quorate-drained
# This host's API server has no other member. If it has missed its own request to stop, there is no time left for a delay.
[ ! -e /opt/quorate/api-server.sh ] || bash /opt/quorate/api-server.sh stop 0 || true
systemctl stop --no-block etcd.service
# If this host is still here afterwards, the removal may have failed, and the cluster may need its vote.
sleep 15
