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

# A member that joins a cluster which has been committed.
is_joiner() {
	grep -qsx ETCD_INITIAL_CLUSTER_STATE=existing /etc/etcd/etcd.env
}

# Where the controller needs no proof of this host, it promotes the member at once.
stays_learner() {
	local deadline=$((SECONDS + 3))
	until is_committed; do
		((SECONDS < deadline)) || return 0
		sleep 0.2
	done
	return 1
}

# What kubeadm join would refuse, and kubeadm init cannot know. An endpoint that does not answer is no reason to wait,
# since this host may be the one to bring the API back.
check_cluster() {
	local node answer
	node=$(sed -n 's/^- name: system:node://p' $kubernetes/kubelet.conf)
	for _ in 1 2 3; do
		answer=$(kubectl --kubeconfig $kubernetes/admin.conf --request-timeout 3s get --raw "/api/v1/nodes/$node" 2>&1) || true
		case $answer in
		*'"type":"Ready","status":"True"'*)
			echo "quorate: the cluster has a Ready Node named $node already; each host needs a name of its own" >&2
			return 1
			;;
		*'"kind":"Node"'* | *'(NotFound)'*) return 0 ;;
		*'x509: certificate signed by unknown authority'* | *'x509: certificate is valid for'*)
			echo "quorate: the endpoint's API server is not of this host's cluster: $answer" >&2
			return 1
			;;
		esac
	done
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
		until is_joiner || is_committed; do sleep 0.2; done
	fi
	;;
preflight)
	kubeadm init phase preflight $config
	;;
join-checks)
	kubeadm init phase kubeconfig all $config
	check_cluster
	;;
components)
	skipped=preflight,wait-control-plane,upload-config,upload-certs,mark-control-plane,bootstrap-token,kubelet-finalize,addon,show-join-command
	systemctl enable --quiet --no-reload kubelet.service
	if [ -e /opt/quorate/api-server.sh ] && is_joiner && stays_learner; then
		kubeadm init $config --skip-phases kubelet-start,$skipped
		bash /opt/quorate/api-server.sh begin-trial
		kubeadm init phase kubelet-start $config
	else
		kubeadm init $config --skip-phases $skipped
	fi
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
