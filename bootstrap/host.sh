#!/bin/bash
# Puts the trusted CAs, the proxy and the registry mirror into effect, and stops what is in the way.
set -euo pipefail
state=/var/lib/quorate
# shellcheck source=/dev/null
. $state/settings

if [ -d "$state/trust" ]; then
	if command -v update-ca-trust >/dev/null; then
		install -m 644 "$state"/trust/* /etc/pki/ca-trust/source/anchors/
		update-ca-trust
	else
		install -D -m 644 -t /usr/local/share/ca-certificates "$state"/trust/*
		update-ca-certificates
	fi
fi

config=/etc/containerd/config.toml
addition=/etc/containerd/config_append.toml
if [ -e $addition ]; then
	[ -e $config ] || echo 'version = 2' >$config
	if grep -q '^\s*config_path\s*=' $config; then
		sed -Ei "s#^(\s*config_path\s*=\s*)(\"\"|'')#\1\"/etc/containerd/certs.d\"#" $config
	else
		cat $addition >>$config
	fi
fi
if [ -e $addition ] || [ -e /etc/systemd/system/containerd.service.d/http-proxy.conf ]; then
	if systemctl is-active --quiet containerd.service; then
		systemctl restart --no-block containerd.service
	fi
fi

# Cluster API's images carry a kubelet, which would crash over and over on a host that is no Node.
if [ ! -e $state/kubeadm.yaml ] && systemctl is-enabled --quiet kubelet.service 2>/dev/null; then
	systemctl disable --quiet --now kubelet.service
fi

# A distribution's etcd package starts an etcd of its own, on the port that enrolment needs.
systemctl disable --quiet --now etcd.service

# On a disk that was not cleaned, etcd would start as the member that it once was.
if [ -e "${data_dir:?}/member" ]; then
	echo "quorate: $data_dir/member has the data of an earlier etcd; move it away, or clean the host's disks" >&2
	exit 1
fi
