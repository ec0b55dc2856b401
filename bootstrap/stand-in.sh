#!/bin/bash
# Puts the relay on the API server's port while a new cluster has no API server. The endpoint then leads the controller to
# its hosts, even if nothing else does.
set -u
state=/var/lib/quorate
reports=/run/quorate-report
: "${endpoint:?}"

# Every GET gets a 200, which satisfies a load balancer that checks /readyz. No client trusts the certificate.
openssl s_server -quiet -www -accept 127.0.0.1:2376 -cert $state/mailbox/tls.crt -key $state/mailbox/tls.key &>/dev/null &

cluster_has_an_api() {
	[ -e $state/node.done ] || grep -qs after-initialization $reports/served ||
		curl --silent --globoff --noproxy '*' --max-time 1 --cacert /etc/kubernetes/pki/ca.crt --output /dev/null "https://$endpoint/livez"
}

# Once kubeadm has wanted the port, it is taken back only so that the controller can read why the API server is missing.
may_take_port() {
	[ -e $state/port-wanted ] || return 0
	grep -qsE '^1 (kubelet|kube-apiserver|components) failed' $reports/report && ! grep -q FILE $reports/served &&
		[ "$(find $reports/report -newermt '60 seconds ago' -not -newermt '4 seconds ago')" ]
}

until [ -e $state/stand-in.done ] || cluster_has_an_api; do
	if may_take_port; then verb=start; else verb=stop; fi
	systemctl --quiet $verb quorate-relay-public.socket
	sleep 1
done
touch $state/stand-in.done
