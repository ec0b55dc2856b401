#!/bin/bash
# Keeps the API server of a host with stacked etcd on a member that can serve it. A learner serves no client, so the API
# server is on trial against the voters until its own member votes. It ends before that member leaves, and when a
# restore has left the member behind.
set -euo pipefail
kubernetes=/etc/kubernetes
manifest=$kubernetes/manifests/kube-apiserver.yaml
trial=controlplane.cluster.x-k8s.io/quorate-trial
withdrawn=$kubernetes/withdrawn-manifests
key=/quorate/api-server
# The controller waits a little longer than this for an API server to end.
longest_shutdown=90
# shellcheck source=bootstrap/programs.sh
. "${0%/*}/programs.sh"

etcdctl() {
	sh /opt/quorate/etcdctl.sh "$@"
}

votes() {
	etcdctl --command-timeout 1s get /quorate/formation >/dev/null 2>&1
}

# A restore's fence is a CORRUPT alarm, and an old member that is kept for its data then loses its quorum.
is_left_behind() {
	local status
	status=$(etcdctl --command-timeout 1s endpoint status 2>/dev/null) || return 1
	[[ $status == *CORRUPT* && $status == *"no leader"* ]]
}

# The kubelet passes over files whose names begin with a dot.
edit_manifest() {
	local draft=${manifest%/*}/.kube-apiserver
	(umask 077 && sed -E "$@" $manifest >"$draft")
	sync "$draft"
	mv "$draft" $manifest
	sync "${manifest%/*}"
}

listens() {
	local server status=0
	server=$(sed -n 's/^ *server: //p' $kubernetes/scheduler.conf)
	curl --silent --globoff --noproxy '*' --max-time 1 --cacert $kubernetes/pki/ca.crt --output /dev/null "$server/livez" || status=$?
	[ $status != 7 ]
}

# Takes an API server that is shutting down, and a limit in seconds. The API server listens until its shutdown delay is over.
# Then requests get a second to finish. Watches would keep it running for another minute.
await_end() {
	local deadline=$((SECONDS + $2))
	while [ -e "/proc/$1" ] && ((SECONDS < deadline)) && listens; do sleep 0.2; done
	[ ! -e "/proc/$1" ] || sleep 1
	kill -KILL "$1" 2>/dev/null || true
}

case $1 in
begin-trial)
	# shellcheck source=/dev/null
	. /etc/etcd/etcd.env
	voters=$(tr , '\n' <<<"$ETCD_INITIAL_CLUSTER" | sed 's/.*=//' | grep -vxF "$ETCD_INITIAL_ADVERTISE_PEER_URLS" | sed 's/:2380$/:2379/' | paste -sd ,)
	addresses=$(sed -E 's#https://|:2379|[][]##g' <<<"$voters")
	edit_manifest -e "s#(--etcd-servers=).*#\1$voters#" -e "s#^  annotations:\$#&\n    $trial: \"true\"#" \
		-e "/- name: no_proxy\$/I { n; s#value: ['\"]?#&$addresses,# }"
	;;
end-trial)
	until [ -e /var/lib/quorate/components.done ]; do sleep 1; done
	grep -qF $trial $manifest || exit 0
	# The post commands may be using this API server, and may also never end.
	deadline=$((SECONDS + 60))
	while systemctl is-active --quiet quorate-enrol.service && ((SECONDS < deadline)); do sleep 0.5; done
	echo "quorate: moving the API server to this host's member"
	process=$(process_of kube-apiserver)
	edit_manifest -e 's#(--etcd-servers=).*#\1https://127.0.0.1:2379#' -e "\#$trial#d"
	[ -z "$process" ] || await_end "$process" $longest_shutdown
	# This kubelet would put the new pod off for ten seconds, and then back off from its API server for up to thirty.
	systemctl try-restart kubelet.service
	;;
stop)
	systemctl stop quorate-resume.service 2>/dev/null || true
	systemd-run --quiet --collect --unit quorate-resume bash "$0" resume
	systemctl stop kubelet.service
	process=$(process_of kube-apiserver)
	# The scheduler hands its lease over, which it cannot do later.
	for target in $(process_of kube-scheduler) $process; do
		kill "$target" 2>/dev/null || true
	done
	[ -z "$process" ] || await_end "$process" "$2"
	;;
resume)
	# By now the controller no longer counts on its request. If the member still votes, its removal has failed.
	sleep 150
	until votes; do sleep 5; done
	[ ! -e /var/lib/quorate/components.done ] || systemctl start kubelet.service
	;;
run)
	until votes; do
		# From its cache, the API server would go on answering with the old data.
		if [ -e $manifest ] && is_left_behind; then
			echo "quorate: stopping the control plane, since this host's member is fenced and has no quorum"
			mkdir -p $withdrawn
			mv $kubernetes/manifests/kube-{scheduler,controller-manager,apiserver}.yaml $withdrawn
			process=$(process_of kube-apiserver)
			[ -z "$process" ] || await_end "$process" 0
		fi
		sleep 0.5
	done
	[ ! -d $withdrawn ] || find $withdrawn -type f -exec mv -t $kubernetes/manifests {} +
	until bash "$0" end-trial; do sleep 5; done &
	id=$(etcdctl endpoint status | cut -d , -f 2 | tr -d ' ')
	# As with a drain, only new requests count.
	request=$(grep --max-count 1 "^stop $id " < <(etcdctl watch $key))
	echo "quorate: stopping the API server, since this host's member is about to leave"
	bash "$0" stop $longest_shutdown
	etcdctl put $key "stopped ${request#stop }" >/dev/null
	;;
esac
