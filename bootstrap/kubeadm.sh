#!/bin/bash
# The local phases of kubeadm init, the same on every host. What lives in the cluster is the controller's to write.
set -euo pipefail
state=/var/lib/quorate
config=--config=$state/kubeadm.yaml
verbosity=--v=$(cat $state/verbosity 2>/dev/null || echo 0)
kubernetes=/etc/kubernetes
stand_in=/etc/systemd/system/quorate-stand-in.service
# An API server dials kubelets and webhooks by addresses that no spec tells, and that a proxy could not reach.
[ -z "${no_proxy-}" ] || export {no_proxy,NO_PROXY}="$no_proxy,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7"

kubeadm() {
	command kubeadm "$@" "$verbosity"
}

# Only a voter answers this, and only once the controller has committed the cluster. Restored data has an earlier id.
is_committed() {
	local id
	id=$(cat $state/formation 2>/dev/null || echo .)
	grep -q "^$id" < <(sh /opt/quorate/etcdctl.sh --command-timeout 1s get --print-value-only /quorate/formation 2>/dev/null)
}

# A member that joins a cluster which has been committed.
is_joiner() {
	grep -qsx ETCD_INITIAL_CLUSTER_STATE=existing /etc/etcd/etcd.env
}

node_name() {
	sed -n 's/^- name: system:node://p' $kubernetes/kubelet.conf
}

# What kubeadm join would refuse, and kubeadm init cannot know. An endpoint that does not answer is no reason to wait,
# since this host may be the one to bring the API back.
check_cluster() {
	local node answer
	node=$(node_name)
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

# Some load balancers send no host's traffic back to that host, and a new cluster may have no other. kubeadm can only use
# admin.conf here, so it gets to see a copy that names this host's API server.
kubeadm_through() {
	local copy=/run/quorate-admin.conf
	(umask 077 && sed "s#^\( *server: \).*#\1$1#" $kubernetes/admin.conf >$copy)
	unshare --mount sh -c "mount --bind $copy $kubernetes/admin.conf && rm $copy && kubeadm $2 $config $verbosity"
}

# The phase bootstrap-token would also put this host's address in cluster-info. Every first host gets here.
create_tokens() {
	local errors
	errors=$(kubeadm_through "$1" "token create --kubeconfig $kubernetes/admin.conf" 2>&1 >/dev/null) ||
		[[ $errors == *'already exists'* ]] || { echo "$errors" && false; }
}

complete_node() {
	local kubectl=(kubectl --kubeconfig "$kubernetes/super-admin.conf" --cache-dir "$state/kubectl" --server "$1") node socket address
	node=$(node_name)
	# Before v1.34, kubeadm's commands read the runtime's socket from the Node. The skipped phase upload-config writes it.
	socket=$(sed -nE 's/.*--container-runtime-endpoint=([^ "]+).*/\1/p' /var/lib/kubelet/kubeadm-flags.env)
	[ -z "$socket" ] || "${kubectl[@]}" annotate --overwrite node "$node" "kubeadm.alpha.kubernetes.io/cri-socket=$socket"
	# A Node has no address until its cloud controller runs, which cannot be installed yet. The API server needs one to
	# forward the controller's connections to the relay. The cloud controller replaces it.
	if [ -e $stand_in ] && grep -q cloud-provider=external /var/lib/kubelet/kubeadm-flags.env &&
		[[ $("${kubectl[@]}" get node "$node" -o 'jsonpath={.status.addresses[*].type}') != *IP* ]]; then
		address=$(sed -n 's/.*--advertise-address=//p' $kubernetes/manifests/kube-apiserver.yaml)
		"${kubectl[@]}" patch node "$node" --subresource status -p '{"status": {"addresses": [{"type": "InternalIP", "address": "'"$address"'"}]}}'
	fi
}

# The image may be from before an upgrade in place.
install_programs() {
	local lacking program folder=$state/fetched kubernetes_version kubernetes_url
	# shellcheck source=bootstrap/programs.sh
	. /opt/quorate/programs.sh
	# shellcheck source=/dev/null
	. $state/kubernetes
	lacking=$(missing_programs "$kubernetes_version")
	rm -rf $folder
	[ -z "$lacking" ] || run_fetch_commands $state/fetch-commands $folder "$kubernetes_version" ''
	for program in $lacking; do
		fetch_program "$program" $folder "$kubernetes_version" "$kubernetes_url"
		tell_pool "$(place_of "$program")"
		put_file "$folder/$program" "$(place_of "$program")"
	done
	rm -rf $folder
}

# An update in place tells by these copies what has been edited on the host since.
keep_generated() {
	install -D -m 600 -t $state/generated "$@"
}

case $1 in
datastore)
	[ ! -e $state/kubernetes ] || install_programs
	if [ -e /opt/quorate/follow.sh ]; then
		bash /opt/quorate/follow.sh
	elif [ -e /opt/quorate/enrol.sh ]; then
		install -D -m 644 /etc/etcd/pki/ca.crt $kubernetes/pki/etcd/ca.crt
		install -m 600 /etc/etcd/pki/apiserver-etcd-client.{crt,key} $kubernetes/pki
		until is_joiner || is_committed; do sleep 0.2; done
	fi
	if [ -e $state/certificates-dir ]; then
		mkdir -p "$(<$state/certificates-dir)"
		cp -a $kubernetes/pki/. "$(<$state/certificates-dir)"
	fi
	;;
preflight)
	kubeadm init phase preflight $config
	;;
join-checks)
	rm -f $kubernetes/{admin,super-admin,controller-manager,scheduler,kubelet}.conf
	kubeadm init phase kubeconfig all $config
	# kubeadm puts in only the CA that signs. During a rotation, other API servers may have another.
	sed -i "s#\(certificate-authority-data: \).*#\1$(base64 -w0 $kubernetes/pki/ca.crt)#" $kubernetes/*.conf
	touch $state/has-kubeconfigs
	check_cluster
	;;
components)
	skipped=preflight,wait-control-plane,upload-config,upload-certs,mark-control-plane,bootstrap-token,kubelet-finalize,addon,show-join-command
	[ ! -e $state/has-kubeconfigs ] || skipped+=,kubeconfig
	(umask 077 && export -p >$state/kubeadm.env)
	if [ -e $stand_in ]; then
		touch $state/port-wanted
		systemctl stop quorate-relay-public.socket
	fi
	systemctl enable --quiet --no-reload kubelet.service
	if [ -e /opt/quorate/api-server.sh ] && is_joiner; then
		kubeadm init $config --skip-phases kubelet-start,$skipped
		keep_generated $kubernetes/manifests/kube-{apiserver,controller-manager,scheduler}.yaml
		# Where the controller needs no proof of this host, it has promoted the member by now.
		is_committed || bash /opt/quorate/api-server.sh begin-trial
		kubeadm init phase kubelet-start $config
	else
		kubeadm init $config --skip-phases $skipped
		keep_generated $kubernetes/manifests/kube-{apiserver,controller-manager,scheduler}.yaml
	fi
	keep_generated /var/lib/kubelet/{config.yaml,kubeadm-flags.env}
	;;
node)
	server=$(sed -n 's/^ *server: //p' $kubernetes/scheduler.conf)
	echo "quorate: waiting for the API server at $server"
	until curl --silent --globoff --noproxy '*' --max-time 10 --cacert $kubernetes/pki/ca.crt --output /dev/null "$server/livez" &&
		bind_admins "$server"; do
		sleep 0.3
	done
	kubeadm init phase kubelet-finalize all $config
	if [ -e $stand_in ]; then
		kubeadm_through "$server" 'init phase mark-control-plane'
		! grep -q ^bootstrapTokens: $state/kubeadm.yaml || create_tokens "$server"
	else
		# Like kubeadm join, this shows that the host reaches the endpoint.
		kubeadm init phase mark-control-plane $config
	fi
	complete_node "$server"
	;;
esac
