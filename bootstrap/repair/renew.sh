#!/bin/bash
# Renews a member's certificates for the key that it has. One call follows these functions.
set -euo pipefail
PATH=$PATH:/usr/local/bin:/opt/bin
pki=/etc/etcd/pki
kubernetes=/etc/kubernetes/pki

request() {
	echo "csr $(openssl req -new -sha256 -key $pki/server.key -subj /CN=quorate -outform DER | base64 -w0)"
}

# put FILE BASE64. etcd and the API server read these at each handshake, so nothing is restarted.
put() {
	cp --preserve "$1" "$1.new"
	base64 -d <<<"$2" >"$1.new"
	sync "$1.new"
	mv "$1.new" "$1"
}

# Each argument is NAME:BASE64.
store() {
	local entry
	for entry; do
		put "$pki/${entry%%:*}" "${entry#*:}"
		if [ "${entry%%:*}" = apiserver-etcd-client.crt ] && cmp -s {$pki,$kubernetes}/apiserver-etcd-client.key; then
			put $kubernetes/apiserver-etcd-client.crt "${entry#*:}"
		fi
	done
	# With stacked etcd, the Machine's one date of expiry stands for kubeadm's certificates too.
	[ ! -e /var/lib/quorate/components.done ] || kubeadm certs renew all --config /var/lib/quorate/kubeadm.yaml >/dev/null
	sync
}

# The kubelet starts the components again, after up to five minutes if they have been crashing.
restart() {
	local old server
	old=$(pgrep --exact kube-apiserver || true)
	pkill --exact 'kube-(apiserver|scheduler|controller)' || true
	server=$(sed -n 's/^ *server: //p' /etc/kubernetes/scheduler.conf)
	while ((SECONDS < 420)); do
		if [ "$(pgrep --exact kube-apiserver)" != "$old" ] &&
			curl --silent --fail --globoff --noproxy '*' --max-time 2 --cacert $kubernetes/ca.crt --output /dev/null "$server/readyz"; then
			return
		fi
		sleep 1
	done
	echo "the API server has not become ready again" >&2
	return 1
}
