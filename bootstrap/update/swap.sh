#!/bin/bash
# Swaps the files that stage.sh has prepared in or out, and restarts what reads them. Each mode can be cut short anywhere,
# and run again.
#
#   begin       Checks that the cluster can spare this member, and copies the present files to $work/old.
#   forward     Puts $work/new in place. Fails unless everything is healthy afterwards.
#   back NOTES  Puts $work/old in place. Adds to the file NOTES what the user should know.
set -euo pipefail
state=/var/lib/quorate
work=$state/update
manifests=/etc/kubernetes/manifests
# shellcheck source=bootstrap/programs.sh
. "${0%/*}/programs.sh"
# shellcheck source=/dev/null
[ ! -e $state/kubeadm.env ] || . $state/kubeadm.env
# How long a program has to become healthy, as with kubeadm.
patience=240
old_pods='' notes='' kubelet_start=0

changes() {
	grep -Eq "$1" $work/changes
}

restarts_etcd() {
	[ -e /opt/quorate/enrol.sh ] && changes '^/etc/etcd/(etcd.env|pki/)|/etcd$'
}

restarts_kubelet() {
	[ -e $state/kubeadm.yaml ] && changes 'kubelet'
}

restarts_containerd() {
	[ -e $work/had-containerd ] && changes '^/etc/containerd/|containerd.service'
}

etcdctl() {
	sh /opt/quorate/etcdctl.sh --command-timeout 2s "$@"
}

# ask_member URL PATH [BODY]. The link needs etcd's JSON gateway, so that is part of being healthy.
ask_member() {
	local pki=/etc/etcd/pki
	curl --silent --fail --globoff --noproxy '*' --max-time 2 --cacert $pki/ca.crt --cert $pki/etcdctl-etcd-client.crt \
		--key $pki/etcdctl-etcd-client.key ${3:+--data "$3"} "$1$2"
}

# A consistent read, of the key "/".
has_quorum() {
	ask_member "$1" /v3/kv/range '{"key":"Lw=="}' >/dev/null
}

member_serves() {
	has_quorum https://127.0.0.1:2379
}

list_other_voters() {
	local own
	own=$(sed -n 's/^ETCD_ADVERTISE_CLIENT_URLS=//p' /etc/etcd/etcd.env)
	etcdctl member list | awk -F ', ' -v own="$own" '$6 == "false" && $5 != own { sub(",.*", "", $5); print $5 }' >$work/peers.new &&
		mv $work/peers{.new,}
}

# Rule 1. The controller has checked this, but the task may have been long on its way. One or two voters have none to spare.
can_be_spared() {
	local peer others=0 serving=0
	list_other_voters || return
	while read -r peer; do
		others=$((others + 1))
		! has_quorum "$peer" || serving=$((serving + 1))
	done <$work/peers
	((serving == others || serving > (others + 1) / 2))
}

server() {
	sed -n 's/^ *server: //p' /etc/kubernetes/scheduler.conf
}

api() {
	kubectl --kubeconfig /etc/kubernetes/super-admin.conf --cache-dir $state/kubectl --server "$(server)" --request-timeout 2s "$@" 2>/dev/null
}

# answers URL: prints the status of a health check, which is 000 if nothing listens.
answers() {
	curl --silent --insecure --globoff --noproxy '*' --max-time 2 --output /dev/null --write-out '%{http_code}' "$1" || true
}

# A second signal would end a program at once, so it gets one from here only if the kubelet is down. An API server listens until
# its shutdown delay is over. Then requests get a second to finish. Watches would keep it running for another minute.
stop_static_pods() {
	local manifest program process processes=() deadline=$((SECONDS + 90))
	changes "^$manifests/" || return 0
	while read -r manifest; do
		rm -f "$manifest"
	done < <(grep "^$manifests/" $work/changes)
	for program in kube-{scheduler,controller-manager,apiserver}; do
		changes "^$manifests/$program.yaml" || continue
		process=$(process_of "$program")
		[ -n "$process" ] || continue
		processes+=("$process")
		systemctl is-active --quiet kubelet.service || kill "$process" || true
		old_pods+=" $(grep -om 1 '/pods/[0-9a-f]*' "/proc/$process/mountinfo" | cut -d / -f 3)" || true
	done
	if changes "^$manifests/kube-apiserver.yaml"; then
		while ((SECONDS < deadline)) && [ "$(answers "$(server)/livez")" != 000 ]; do sleep 0.1; done
	fi
	sleep 1
	[ ${#processes[@]} = 0 ] || kill -KILL "${processes[@]}" 2>/dev/null || true
}

# These two units watch etcd, which would hold up its stop. They start again with it.
stop_etcd() {
	systemctl stop quorate-{drain,api-server}.service 2>/dev/null || true
	systemctl stop etcd.service
}

is_in_place() {
	[ ! -L "$1$2" ] && cmp -s "$1$2" "$2" && [ "$(stat -c %a:%u:%g "$1$2")" = "$(stat -c %a:%u:%g "$2")" ]
}

put_path() {
	if is_in_place "$1" "$2"; then
		return
	elif [[ -e $1$2 || -L $1$2 ]]; then
		{ ! grep -qxF -- "$2" $work/users || tell_pool "$2"; } && put_file "$1$2" "$2"
	elif [[ -e $2 || -L $2 ]]; then
		rm "$2"
	fi
}

# put_files TREE PATTERN [--invert-match]
put_files() {
	local path
	while read -r path; do
		put_path "$1" "$path" || { [ -n "$notes" ] && echo "$path could not be put back" >>"$notes"; } || exit
	done < <(grep -E "${@:3}" "$2" $work/changes)
}

# A kubelet of another minor gives static pods other UIDs, and would restart them. So it comes with the manifests. A kubelet that
# runs on puts a pod off for ten seconds if it has not finished with the old one. That takes up to two, and ends with the log.
start_static_pods() {
	local pod round=0
	if restarts_kubelet; then
		systemctl stop kubelet.service
	elif [ -n "$old_pods" ]; then
		for pod in $old_pods; do
			while ((round++ < 17)) && compgen -G "/var/log/pods/*_$pod/*/*.log" >/dev/null; do sleep 0.1; done
		done
		sleep 0.3
	fi
	put_files "$1" "^$manifests/"
	! restarts_kubelet || start_kubelet
}

minor_of() {
	"$1" --version | sed -En 's/^etcd Version: ([0-9]+\.[0-9]+).*/\1/p'
}

# Once all members run a new minor, etcd raises the cluster's version and its storage's, and the old program must not open
# the data again. So it comes back only if the new one has written nothing, or if the peers show that nothing was raised.
may_downgrade_etcd() {
	local minor peer data
	[ -e "$work/old$1" ] && [ -e $work/etcd-stopped ] || return 0
	minor=$(minor_of "$work/old$1")
	[ "$minor" != "$(minor_of "$work/new$1")" ] || return 0
	data=$(sed -n 's/^ETCD_DATA_DIR=//p' /etc/etcd/etcd.env)
	[ -n "$(find "$data/member/wal" -newer $work/etcd-stopped 2>&1)" ] || return 0
	# The leader decides every four seconds, and no longer can now that this member is down.
	sleep 8
	while read -r peer; do
		if has_quorum "$peer"; then
			[[ $(ask_member "$peer" /version) = *"\"etcdcluster\":\"$minor."* ]]
			return
		fi
	done <$work/peers
	return 1
}

keep_new_etcd() {
	local path
	while read -r path; do
		cp --archive --remove-destination "$work/new$path" "$work/old$path.new"
		mv "$work/old$path"{.new,}
	done < <(grep -E "/etcd(ctl|utl)?\$|^/etc/etcd/etcd.env\$|^$state/settings\$" $work/changes)
	echo "etcd keeps its new version and flags, since its storage may have been upgraded" >>"$1"
}

restart_count() {
	systemctl show --property NRestarts --value "$1.service"
}

# Prints why a unit or a static pod keeps crashing, if it does.
crash_of() {
	local log
	if [[ $1 =~ ^(etcd|kubelet|containerd)$ ]]; then
		(($(restart_count "$1") > 1)) || return
		journalctl --quiet --output cat --lines 300 "_SYSTEMD_UNIT=$1.service"
	else
		log=$(find /var/log/pods -maxdepth 1 -name "kube-system_$1-*" -newer $work/started -exec find {} -name '[2-9].log' \; | head -n 1)
		[ -s "$log" ] && [ -z "$(process_of "$1")" ] || return
		tail -n 300 "$log" | cut -d ' ' -f 4-
	fi >$work/crash
	{ grep -aE '(^| )(Error: |panic: |F[0-9]{4} )|"command failed"|"level":"(fatal|panic)"|failed to verify flags' $work/crash || grep -a . $work/crash; } |
		tail -n 1 | cut -c -600
}

# await PROGRAM CHECK [UNIT]: gives up early if the program keeps crashing, or the unit that is to start it.
await() {
	local deadline=$((SECONDS + patience)) round program crash
	for ((round = 1; ; round++)); do
		! "$2" "$1" || return 0
		if ((round % 10 == 0)); then
			for program in "$1" "${@:3}"; do
				crash=$(crash_of "$program") || continue
				echo "$program does not start: $crash"
				return 1
			done
		fi
		if ((SECONDS >= deadline)); then
			echo "$1 has not become healthy in $patience s"
			return 1
		fi
		sleep 0.2
	done
}

api_server_is_ready() {
	[[ $(answers "$(server)/readyz") =~ 200|401|403 ]] && api get --raw /readyz >/dev/null
}

component_is_healthy() {
	local address port=10259
	[ "$1" = kube-scheduler ] || port=10257
	address=$(sed -n 's/.*- --bind-address=//p' "$manifests/$1.yaml" | tail -n 1 | sed 's/^0.0.0.0$//; s/^::$//; s/.*:.*/[&]/')
	port=$({ echo $port && sed -n 's/.*- --secure-port=//p' "$manifests/$1.yaml"; } | tail -n 1)
	[[ $(answers "https://${address:-localhost}:$port/healthz") =~ 200|401|403 ]]
}

node() {
	sed -n 's/^- name: system:node://p' /etc/kubernetes/kubelet.conf
}

# Prints the status of the Node's condition Ready, and when the kubelet last reported it.
readiness() {
	api get node "$(node)" --output 'jsonpath={range .status.conditions[?(@.type=="Ready")]}{.status} {.lastHeartbeatTime}{end}'
}

kubelet_reports() {
	local status time
	read -r status time < <(readiness && echo) && [ -n "$time" ] || return
	(($(date -d "$time" +%s) >= kubelet_start)) && [[ $status = True || ! -e $work/was-ready ]]
}

start_kubelet() {
	kubelet_start=$(date +%s)
	systemctl reset-failed kubelet.service 2>/dev/null || true
	systemctl start --no-block kubelet.service
}

# containerd runs on without its CRI plugin, if only that plugin's settings are wrong.
runtime_serves() {
	[[ $(ctr --timeout 2s plugins list 'type==io.containerd.grpc.v1,id==cri' 2>&1) = *' ok'* ]]
}

# Whether the user's static pods that were restarted have been ready for five seconds. Only mirror pods tell of that.
static_pods_run() {
	local restarted running=0 ready since
	restarted=$(grep -rlE "^kind: *[\"']?Pod" $work/new$manifests 2>/dev/null | grep -cEv '/kube-(apiserver|controller-manager|scheduler).yaml$') || return 0
	[ -e $work/had-mirror-pods ] || return 0
	while read -r ready since; do
		[[ $ready = True && -n $since ]] || continue
		since=$(date -d "$since" +%s)
		((since < $(stat -c %Y $work/started) || since > $(date +%s) - 5)) || running=$((running + 1))
	done < <(api get pods --all-namespaces --field-selector "spec.nodeName=$(node)" --selector 'component notin (kube-apiserver,kube-controller-manager,kube-scheduler)' \
		--output 'jsonpath={range .items[?(@.metadata.ownerReferences[0].kind=="Node")]}{.status.conditions[?(@.type=="Ready")].status} {.status.containerStatuses[0].state.running.startedAt}{"\n"}{end}')
	((running >= restarted))
}

start_programs() {
	touch $work/started
	! changes '/systemd/' || systemctl daemon-reload
	if restarts_containerd; then
		systemctl reset-failed containerd.service 2>/dev/null || true
		systemctl restart containerd.service || true
	fi
	if restarts_etcd; then
		systemctl reset-failed etcd.service 2>/dev/null || true
		systemctl start --no-block etcd.service
	fi
}

await_control_plane() {
	local component
	! restarts_containerd || await containerd runtime_serves || return
	if ! restarts_kubelet; then
		await kube-apiserver api_server_is_ready || return
	else
		await kube-apiserver api_server_is_ready kubelet || return
		# The kubelet has been backing off from its API server.
		if changes "^$manifests/kube-apiserver.yaml"; then
			systemctl stop kubelet.service
			start_kubelet
		fi
		await kubelet kubelet_reports || return
	fi
	for component in kube-{controller-manager,scheduler}; do
		await "$component" component_is_healthy || return
	done
	[ "$1" = back ] || await 'a static pod of yours' static_pods_run
}

# A member that serves is not stopped while the cluster needs its vote, however long that lasts.
stop_programs() {
	if restarts_etcd; then
		while member_serves && ! can_be_spared; do sleep 2; done
	fi
	stop_static_pods
	! restarts_etcd || stop_etcd
}

case $1 in
begin)
	if restarts_etcd && ! can_be_spared; then
		echo "etcd cannot spare this member, since too few others serve"
		exit 1
	fi
	rm -rf $work/{old,was-ready,had-*}
	while read -r path; do
		[[ -e $path || -L $path ]] || continue
		mkdir -p "$work/old${path%/*}/"
		cp --archive "$path" "$work/old$path"
	done <$work/changes
	mkdir -p $work/old
	! systemctl is-active --quiet containerd.service || touch $work/had-containerd
	if [ -e $state/kubeadm.yaml ]; then
		[[ $(readiness) != True* ]] || touch $work/was-ready
		! api get pod --namespace kube-system "kube-scheduler-$(node)" >/dev/null || touch $work/had-mirror-pods
	fi
	find $work \( -type f -o -type d \) -exec sync {} +
	;;
forward)
	stop_programs
	if restarts_etcd && [ ! -e $work/etcd-stopped ]; then
		touch $work/etcd-stopped
		sync $work
	fi
	put_files $work/new "^$manifests/" --invert-match
	start_programs
	! restarts_etcd || await etcd member_serves
	start_static_pods $work/new
	[ ! -e $state/kubeadm.yaml ] || await_control_plane forward
	;;
back)
	# After three tries, one file must not keep the programs down.
	echo >>$work/tries
	(($(wc -l <$work/tries) <= 3)) || notes=$2
	stop_programs
	if restarts_etcd && ! may_downgrade_etcd "$(readlink /opt/quorate/bin)/etcd"; then keep_new_etcd "$2"; fi
	put_files $work/old "^$manifests/" --invert-match
	start_programs
	start_static_pods $work/old
	{
		{ ! restarts_etcd || await etcd member_serves; } && { [ ! -e $state/kubeadm.yaml ] || await_control_plane back; }
	} | sed 's/^/after going back, /' >>"$2" || true
	;;
esac
