# shellcheck shell=bash
# Receives a snapshot on port 2378, and makes this host's data directory of it. The controller sends this with the
# certificates, after the three values below, and follows it through the mailbox, which stays open meanwhile.
set -euo pipefail
: "${formation:?}" "${floor:?}" "${revision=}"
# shellcheck source=/dev/null
. /etc/etcd/etcd.env
pki=/etc/etcd/pki
work=$ETCD_DATA_DIR/restore
box=$PWD
# Kubernetes' images of etcd 3.5 lack etcdutl, whose work that version's etcdctl can do.
if ! command -v etcdutl >/dev/null && grep -q 'Version: 3\.5\.' <(etcd --version); then
	etcdutl() { env -u ETCDCTL_ENDPOINTS etcdctl "$@"; }
fi

# The mailbox's socket is named from its folder.
tell() {
	(cd "$box" && etcdctl put /quorate/enrolment/restore "$*" >/dev/null 2>&1)
}

# It serves one connection at a time, so one that has gone silent is cut.
receive() {
	openssl s_server -quiet -accept 2378 -naccept 1 -cert $pki/server.crt -key $pki/server.key \
		-CAfile $pki/ca.crt -Verify 4 -verify_return_error <>idle >stream 2>/dev/null &
	local server=$! status=0
	while sleep 60; do [ -n "$(find snapshot.db -mmin -1)" ] || kill $server; done >/dev/null 2>&1 &
	gzip --decompress <stream >snapshot.db || status=1
	kill $server $! 2>/dev/null || true
	wait
	return $status
}

# A revision that went backwards would have watchers miss events. This one is past all that the old cluster reached.
restore() {
	local present=${revision:-$(etcdutl snapshot status snapshot.db | cut -d , -f 2)}
	etcdutl snapshot restore snapshot.db --data-dir data --name "$ETCD_NAME" \
		--initial-cluster "$ETCD_INITIAL_CLUSTER" --initial-cluster-token "$ETCD_INITIAL_CLUSTER_TOKEN" \
		--initial-advertise-peer-urls "$ETCD_INITIAL_ADVERTISE_PEER_URLS" \
		--bump-revision $((1000000000 + (floor > present ? floor - present : 0))) --mark-compacted
}

# etcd has never run on this host, so these are from an attempt that was cut short.
rm -rf "$work" "$ETCD_DATA_DIR/member"
install -d -m 700 "$ETCD_DATA_DIR" "$work"
cd "$work"
mkfifo idle stream
until command -v etcdutl >/dev/null; do
	tell receiving no-etcdutl
	sleep 10
done

# The bootstrap's report has the same port.
systemctl stop quorate-report.service 2>/dev/null || true
tell receiving
while :; do
	if receive; then
		tell restoring
		restore && break
		tell receiving etcdutl
	elif [ -s snapshot.db ]; then
		tell receiving transfer
	else
		sleep 0.2
	fi
	rm -rf data snapshot.db
done
mv data/member "$ETCD_DATA_DIR/member"
cd /
rm -rf "$work"
echo "$formation" >/var/lib/quorate/formation
systemctl start --no-block quorate-report.service 2>/dev/null || true
echo "quorate: restored"
