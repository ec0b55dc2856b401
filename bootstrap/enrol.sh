#!/bin/bash
# Gets this host's certificates and etcd.env from the controller, through a throw-away etcd: the mailbox.
set -euo pipefail
umask 077
# shellcheck source=/dev/null
. /var/lib/quorate/settings
: "${key_options:?}" "${flags=}"

PATH=/opt/quorate/bin:$PATH
credentials=/var/lib/quorate/mailbox
pki=/etc/etcd/pki
box=/run/quorate-mailbox

# The controller signs one key for a Machine, so the key is on disk before anyone hears of it.
mkdir -p $pki $box
if [ ! -e /var/lib/quorate/host.key ]; then
	# shellcheck disable=SC2086
	openssl genpkey $key_options -out /var/lib/quorate/host.new 2>/dev/null
	sync /var/lib/quorate/host.new
	mv /var/lib/quorate/host.new /var/lib/quorate/host.key
	sync /var/lib/quorate
fi
csr=$(openssl req -new -sha256 -key /var/lib/quorate/host.key -subj /CN=quorate -outform DER | base64 -w0)

# etcd only warns of a setting that it does not know, so ask its flag parser.
unknown=
for flag in $flags; do
	if grep -q 'not defined' <(etcd --version "--$flag" 2>&1); then
		unknown+=" $flag"
	fi
done

# A file system of its own, since etcd reserves 128 MB for its log and /run can be smaller than that.
mount -t tmpfs -o mode=700 quorate-mailbox $box
cd $box
close() {
	# shellcheck disable=SC2046
	kill -KILL $(jobs -p) 2>/dev/null || true
	wait 2>/dev/null
	umount --lazy $box
}
trap close EXIT

etcd --name mailbox --data-dir data --logger zap --log-level error \
	--heartbeat-interval 10 --election-timeout 50 --enable-grpc-gateway=false \
	--listen-peer-urls unix://peer:0 --initial-advertise-peer-urls unix://peer:0 --initial-cluster mailbox=unix://peer:0 \
	--listen-client-urls unix://local:0,https://0.0.0.0:2379 --advertise-client-urls unix://local:0 \
	--client-cert-auth --trusted-ca-file $credentials/ca.crt \
	--cert-file $credentials/tls.crt --key-file $credentials/tls.key &
mailbox=$!
until [ -S local:0 ]; do
	kill -0 $mailbox
	sleep 0.05
done

export ETCDCTL_API=3 ETCDCTL_ENDPOINTS=unix://local:0
request() {
	echo "protocol 1"
	echo "csr $csr"
	echo "unknown-flags$unknown"
	for family in -4 -6; do
		for device in $(ip $family route show default | sed -n 's/.* dev \([^ ]*\).*/\1/p'); do
			ip $family -o address show scope global dev "$device" -deprecated
		done
	done | cat - <(ip -o address show scope global -deprecated) | awk '{ sub("/.*", "", $4); print "address", $4 }'
}

# The request is posted again when it changes, as it does when an address arrives late.
mkfifo replies
etcdctl watch --rev 1 /quorate/enrolment/reply >replies 2>/dev/null &
watcher=$!
exec 3<replies
posted=
while :; do
	kill -0 $mailbox
	kill -0 $watcher
	current=$(request)
	if [ "$current" != "$posted" ]; then
		etcdctl --command-timeout 60s put /quorate/enrolment/request <<<"$current" >/dev/null 2>&1
		posted=$current
		echo "quorate: waiting for the controller on port 2379"
	fi
	# The watch prints three lines: the operation, the key and the value.
	if read -r -t 2 -u 3 _ && read -r -u 3 _ && read -r -u 3 reply; then
		break
	fi
done
[[ $reply == 'protocol:1 '* ]]

for entry in $reply; do
	name=${entry%%:*}
	case $name in
	etcd.env) base64 -d <<<"${entry#*:}" >/etc/etcd/etcd.env ;;
	*.sh) base64 -d <<<"${entry#*:}" >"/opt/quorate/$name" ;;
	ca.key | sa.* | front-proxy-ca.*) base64 -d <<<"${entry#*:}" >"/etc/kubernetes/pki/$name" ;;
	ca.crt | peer-ca.crt) base64 -d <<<"${entry#*:}" >"$pki/$name" ;;
	server.crt | peer.crt | etcdctl-etcd-client.crt | apiserver-etcd-client.crt)
		base64 -d <<<"${entry#*:}" >"$pki/$name"
		cp /var/lib/quorate/host.key "$pki/${name%.crt}.key"
		;;
	esac
done
chmod 640 $pki/*.crt
[[ $reply != *' front-proxy-ca.crt:'* ]] || chmod 644 /etc/kubernetes/pki/front-proxy-ca.crt
[[ $reply != *' restore.sh:'* ]] || bash /opt/quorate/restore.sh
echo "quorate: enrolled"
