# shellcheck shell=bash
# etcd answers nothing after a restart until it has a quorum. If that takes two minutes, this offers a snapshot of its
# database on port 2378 to those who could have read it on 2379. guard.sh starts it and stops it.
set -euo pipefail
umask 077
PATH=/opt/quorate/bin:$PATH
pki=/etc/etcd/pki
database=$1/snap/db
work=/var/lib/quorate/rescue
rm -rf $work
trap 'rm -rf $work' EXIT
sleep 120

# A host that is still in its bootstrap reports on the same port.
systemctl stop quorate-report.service 2>/dev/null || true
mkdir $work
cd $work
cp "$database" snapshot
# etcd holds the file open, and must have written nothing meanwhile.
cmp "$database" snapshot
# Kubernetes' images of etcd 3.5 lack etcdutl, whose work that version's etcdctl can do.
revision=$("$(command -v etcdutl || echo etcdctl)" snapshot status snapshot | cut -d , -f 2)
openssl dgst -sha256 -binary -out hash snapshot
cat hash >>snapshot
echo "revision$revision" >offer
echo "quorate: offering revision$revision on port 2378"
# It serves one connection at a time. Restarting it whenever it has slept for 30 s cuts one that has gone silent.
while :; do
	openssl s_server -quiet -WWW -accept 2378 -cert $pki/server.crt -key $pki/server.key \
		-CAfile $pki/ca.crt -Verify 4 -verify_return_error >/dev/null 2>&1 &
	before=
	while sleep 30 && switches=$(grep ctxt /proc/$!/status) && [ "$switches" != "$before" ]; do before=$switches; done
	kill $! || true
	wait
done
