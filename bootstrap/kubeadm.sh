#!/bin/bash
# The local phases of kubeadm init, the same on every host. What lives in the cluster is the controller's to write.
set -euo pipefail
config=--config=/var/lib/quorate/kubeadm.yaml
kubernetes=/etc/kubernetes

# Only a voter answers this, and only once the controller has committed the cluster. Restored data has an earlier id.
is_committed() {
	local id
	id=$(cat /var/lib/quorate/formation 2>/dev/null || echo .)
	grep -q "^$id" < <(sh /opt/quorate/etcdctl.sh --command-timeout 1s get --print-value-only /quorate/formation 2>/dev/null)
}

# admin.conf has no rights without this binding. It cannot wait for the controller, which comes through the endpoint:
# kube-vip needs admin.conf to bring that up.
bind_admins() {
	local rbac=rbac.authorization.k8s.io name=kubeadm:cluster-admins
	grep -Eq 'creationTimestamp|AlreadyExists' < <(
		kubectl --kubeconfig $kubernetes/super-admin.conf --server "$1" create --raw /apis/$rbac/v1/clusterrolebindings -f - 2>&1 <<-JSON
			{"metadata": {"name": "$name"}, "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
			"subjects": [{"kind": "Group", "name": "$name"}]}
		JSON
	)
}

case $1 in
datastore)
	if [ -e /opt/quorate/follow.sh ]; then
		bash /opt/quorate/follow.sh
	elif [ -e /opt/quorate/enrol.sh ]; then
		install -D -m 644 /etc/etcd/pki/ca.crt $kubernetes/pki/etcd/ca.crt
		install -m 600 /etc/etcd/pki/apiserver-etcd-client.{crt,key} $kubernetes/pki
		until is_committed; do sleep 0.2; done
	fi
	;;
preflight)
	kubeadm init phase preflight $config
	;;
components)
	systemctl enable --quiet --no-reload kubelet.service
	kubeadm init $config --skip-phases \
		preflight,wait-control-plane,upload-config,upload-certs,mark-control-plane,bootstrap-token,kubelet-finalize,addon,show-join-command
	;;
node)
	server=$(sed -n 's/^ *server: //p' $kubernetes/scheduler.conf)
	echo "quorate: waiting for the API server at $server"
	until curl --silent --globoff --noproxy '*' --max-time 10 --cacert $kubernetes/pki/ca.crt --output /dev/null "$server/livez" &&
		bind_admins "$server"; do
		sleep 0.3
	done
	kubeadm init phase kubelet-finalize all $config
	kubeadm init phase mark-control-plane $config
	;;
esac
