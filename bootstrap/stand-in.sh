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

# A virtual IP is up only once an API server is, if a static pod such as kube-vip holds it. So this host borrows it, provided
# that no neighbour answers for it and the controller has been silent. The address expires unless it is renewed.
borrow_address() {
	local address=${endpoint%:*} gateway
	if [ -z "$device" ]; then
		grep -rqswF "$address" /etc/kubernetes/manifests && [ "$(find $reports/served -not -newermt '8 seconds ago')" ] || return
		device=$(ip -4 neighbour show "$address" | awk '/FAILED|INCOMPLETE/ { print $3; exit }')
		[ -n "$device" ] || return
		gateway=$(ip -4 route show default dev "$device" | awk '{ print $3; exit }')
	fi
	ip address replace "$address/32" dev "$device" valid_lft 4 preferred_lft 0
	# The gateway may remember another holder. Asking for the gateway from this address corrects that.
	[ -n "${gateway-}" ] && ip neighbour flush "$gateway" &&
		curl --silent --noproxy '*' --max-time 0.1 --interface "$address" "$gateway:9"
}

device=
until [ -e $state/stand-in.done ] || cluster_has_an_api; do
	if may_take_port; then
		systemctl --quiet start quorate-relay-public.socket
		borrow_address 2>/dev/null
	else
		systemctl --quiet stop quorate-relay-public.socket
		device=
	fi
	sleep 1
done
touch $state/stand-in.done
