#!/bin/bash
# All that the pool does on a host, as root. The manager sends these functions and those of files.sh and leftovers.sh with each
# request, followed by variables and one call. Two of them run on as units, so that they outlast the connection.
# shellcheck disable=SC2154 # The variables in lower case come with the request.
set -euo pipefail
export LC_ALL=C PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin
DIR=/var/lib/quorate-pool
LEFT=/var/lib/quorate-pool-leftovers
SAVED=/var/backups/quorate-pool
CLUSTER_CA=/etc/kubernetes/pki/ca.crt
CONTAINERS=/run/containerd/io.containerd.runtime.v2.task/k8s.io
SUCCESS=/run/cluster-api/bootstrap-success.complete
# A wipe removes whatever has appeared in these.
FOLDERS='/etc/cni/net.d /etc/etcd /etc/kubernetes /opt/quorate /run/cluster-api /run/kubeadm /var/lib/cni /var/lib/etcd
	/var/lib/kubelet /var/lib/quorate /var/lib/quorate-follower /var/log/containers /var/log/pods'

is_running() { [ "$(systemctl show --property SubState --value "quoratepool-$1")" = running ]; }

is_ours() { [ "$(cat $DIR/id 2>/dev/null)" = "$id" ]; }

own_addresses() { ip -o address show scope global | awk '{ sub("/.*", "", $4); print $4 }'; }

contents() {
	# shellcheck disable=SC2086
	find -H $FOLDERS -xdev -depth 2>/dev/null || true
}

fail() {
	echo "$*" >$DIR/why
	exit 1
}

# A unit is asked before the files that it writes, so that one which ends meanwhile does not seem cut short.
state() {
	if is_running wipe; then
		echo wiping
	elif [ -e $DIR/wipe.log ]; then
		echo dirty
	elif is_running run; then
		echo running
	elif [ -e $DIR/succeeded ]; then
		echo succeeded
	elif [ -d $DIR/started ]; then
		echo failed
	else
		echo staged
	fi
}

enrol_unit() { systemctl show --property "$1" --value quorate-enrol.service; }

# Quorate's own data reports success before kubeadm runs, since enrolment needs the Machine's addresses first.
is_stuck() {
	[[ -e /var/lib/quorate/enrol.done || ! -e /opt/quorate/enrol.sh ]] && [ ! -e /var/lib/quorate/post-commands.done ] &&
		[[ $(enrol_unit NRestarts) -ge 3 || $(enrol_unit ActiveState) = failed ]]
}

# Waits for up to 10 s while a unit is at work, and then reports.
look() {
	local state program path log=$DIR/log
	for _ in {1..20}; do
		is_running run || is_running wipe || break
		sleep 0.5
	done
	state=$(state)
	echo "quorate 1"
	echo "hostname $(uname -n)"
	echo "cpus $(getconf _NPROCESSORS_ONLN)"
	awk '$1 == "MemTotal:" { print "memory", $2 }' /proc/meminfo
	# shellcheck source=/dev/null
	echo "system $(. /etc/os-release && echo "${PRETTY_NAME:-Linux}") $(uname -m)"
	for program in cloud-init systemd-run flock findmnt ip openssl pgrep; do
		command -v $program >/dev/null || echo "lacks $program"
	done
	if [ ! -e $DIR/id ]; then
		own_addresses | sed 's/^/address /'
		for path in /etc/kubernetes/kubelet.conf /var/lib/etcd/{,*/}member /var/lib/{quorate,rancher,k0s} /var/snap/microk8s; do
			[ ! -e "$path" ] || echo "foreign $path"
		done
		pgrep --list-name --exact 'etcd|kube-apiserver' | sed 's/^[0-9]*/foreign a running/' | sort -u || true
		return
	fi
	sed 's/^/address /' $DIR/addresses
	if [ "$state" = succeeded ]; then note_cluster &>/dev/null || true; fi
	if [ "$state" = succeeded ] && is_stuck; then
		state=failed log=$DIR/enrol.log
		echo "why quorate-enrol.service keeps failing"
		journalctl --quiet --output cat --lines 200 _SYSTEMD_UNIT=quorate-enrol.service >$log
	fi
	printf 'id %s\nmachine %s\nstate %s\n' "$(<$DIR/id)" "$(<$DIR/machine)" "$state"
	[ ! -e $DIR/why ] || echo "why $(<$DIR/why)"
	[ "$state" != dirty ] || log=$DIR/wipe.log
	if [[ $state == @(failed|dirty) && -e $log ]]; then
		echo log
		sed '/^ci-info: /d; /^Cloud-init v\. /d; /^No .init. modules/d' $log | tail -n 200 | cut -c -300
	fi
}

# detach NAME SETTING...
detach() {
	local name=$1
	shift
	{
		declare -p LC_ALL PATH DIR LEFT SAVED CLUSTER_CA CONTAINERS SUCCESS FOLDERS
		declare -f
		echo "set -euo pipefail; $name"
	} >"$DIR/$name.sh"
	systemd-run --quiet --collect --unit "quoratepool-$name" "${@/#/--property=}" bash "$DIR/$name.sh"
}

# The folder appears whole or not at all, and only the first claim gets it.
start() {
	(
		umask 077
		flock 9
		if [ ! -e $DIR ]; then
			rm -rf $DIR.new
			mkdir -p $DIR.new/{seed,kept}
			cd $DIR.new
			echo "$id" >id
			echo "$machine" >machine
			echo "$provider_id" >provider-id
			echo "$endpoint" >endpoint
			printf %s "$cleanup" >cleanup
			printf %s "$ca" >ca
			[ "$is_new_cluster" = false ] || touch new-cluster
			printf %s "$user_data" | base64 -d >seed/user-data
			printf %s "$meta_data" >seed/meta-data
			own_addresses >addresses
			contents >before
			ls -d /{usr,usr/local,opt}/bin/etcd* >>before 2>/dev/null || true
			systemctl is-enabled kubelet.service >kubelet 2>/dev/null || true
			touch paths users
			sync --file-system .
			mv -T $DIR.new $DIR
		fi
		# What the bootstrap leaves running lives as long as the unit does.
		if is_ours && [ "$(state)" = staged ]; then
			detach run RemainAfterExit=yes
		fi
	) 9>/run/quorate-pool.lock
	look
}

release() {
	(
		flock 9
		if is_ours && ! is_running wipe; then
			detach wipe RuntimeMaxSec=600
		fi
	) 9>/run/quorate-pool.lock
	look
}

# A cloud-init with folders of its own, which runs these modules alone. The host's name, network and SSH keys stay.
configure() {
	cat >$DIR/cloud.cfg <<-YAML
		datasource_list: [NoCloud, None]
		datasource: {NoCloud: {fs_label: null, seedfrom: "file://$DIR/seed/"}}
		system_info: {paths: {cloud_dir: $DIR/cloud, run_dir: $DIR/cloud/run}}
		network: {config: disabled}
		preserve_hostname: true
		groups: []
		def_log_file: $DIR/cloud/debug.log
		output: {all: ">> $DIR/log"}
		logcfg: "[loggers]\nkeys=root\n[handlers]\nkeys=a\n[formatters]\nkeys=\n[logger_root]\nlevel=WARNING\nhandlers=a\n[handler_a]\nclass=StreamHandler\nlevel=WARNING\nargs=(sys.stderr,)"
		cloud_init_modules: []
		cloud_config_modules: [$1]
		cloud_final_modules: [$2 scripts_user]
	YAML
}

# The keys, files and users of the user data, now that its Jinja has been run. cloud-init's own Python can read YAML.
declared() {
	# shellcheck disable=SC2046
	$(sed -n '1s/^#!//p' "$(command -v cloud-init)") - $DIR/cloud/instance/cloud-config.txt <<'PYTHON'
import sys, yaml
from typing import Any, Dict
config: Dict[str, Any] = yaml.safe_load(open(sys.argv[1])) or {}
for key in filter(config.get, config): print("key", key)
for file in config.get("write_files") or []: print("append" if file.get("append") else "file", file["path"])
for user in config.get("users") or []:
    user = user if isinstance(user, dict) else {"name": user}
    print("user", user["name"])
    print("home", user.get("homedir") or "/home/" + user["name"])
PYTHON
}

# Only the modules that the user data asks for run, so none acts on the host's own settings.
prepare() {
	local kind name pair early='' late=''
	declared >$DIR/declared || fail "cloud-init could not read the bootstrap data"
	while read -r kind name; do
		case $kind/$name in
		file/*/config_append.toml) keep "$name" /etc/containerd/config.toml ;;
		file/*) keep "$name" ;;
		append/*) keep_appended "$name" ;;
		user/*)
			if [ "$name" = default ] || getent passwd "$name" >/dev/null; then
				fail "the bootstrap data names the user $name, whom the host has already; cloud-init would lock that password"
			fi
			;;
		home/*) [ ! -e "$name" ] || fail "a new user's home, $name, exists already, and a wipe would remove it" ;;
		key/users) keep_appended /etc/sudoers.d/90-cloud-init-users ;;
		key/ntp) keep /etc/{chrony/chrony,chrony,ntp,ntpsec/ntp,systemd/timesyncd.conf.d/cloud-init}.conf ;;
		key/write_files) late=write_files_deferred, ;;
		key/bootcmd | key/disk_setup | key/fs_setup | key/mounts | key/runcmd) ;;
		*) fail "the bootstrap data has the key $name, which is not run on a pool's hosts" ;;
		esac
	done <$DIR/declared
	sed -n 's/^user //p' $DIR/declared >$DIR/users
	# kubeadm's reset empties these.
	while read -r name; do keep "$name"; done < <(find -H /etc/kubernetes/{manifests,pki} -type f 2>/dev/null)
	for pair in bootcmd write_files '(disk|fs)_setup:disk_setup' mounts users:users_groups ntp runcmd; do
		! grep -Eqx "key ${pair%:*}" $DIR/declared || early+=${pair#*:},
	done
	configure "$early" "$late"
}

# kubeadm writes the kubelet's configuration and then starts it, so this holds whatever flags the kubelet has.
name_node() {
	local file=/etc/systemd/system/kubelet.service.d/90-quorate-pool.conf config=/var/lib/kubelet/config.yaml
	keep $file
	mkdir -p ${file%/*}
	cat >$file <<-UNIT
		[Service]
		ExecStartPre=-/bin/sh -c "test ! -e $config || grep -q ^providerID: $config || echo providerID: $(<$DIR/provider-id) >>$config"
	UNIT
	systemctl daemon-reload
}

# cloud-init takes every line of fstab with its mark for one of its own, and deletes it.
mark_mounts() {
	! grep -qs "comment=$1" /etc/fstab || sed -i "s/comment=$1/comment=$2/" /etc/fstab
}

settle_mounts() {
	[ -e $DIR/mounting ] || return 0
	mark_mounts cloudconfig quorate-pool
	rm $DIR/mounting
	mark_mounts quorate-kept cloudconfig
}

run() {
	# The data has the cluster's keys, and is needed no longer.
	trap 'settle_mounts; note_written || true; rm -rf $DIR/seed $DIR/cloud; sync; exit 0' EXIT
	mkdir $DIR/started
	exec >>$DIR/log 2>&1
	export CLOUD_CFG=$DIR/cloud.cfg
	rm -f $SUCCESS
	clear_other_clusters_leftovers
	note_own_images
	configure '' ''
	{ cloud-init init --local && cloud-init init; } || fail "cloud-init could not read the bootstrap data"
	prepare
	name_node
	if grep -qx 'key mounts' $DIR/declared; then
		mark_mounts cloudconfig quorate-kept
		touch $DIR/mounting
	fi
	sync
	cloud-init modules --mode config || fail "a module of cloud-init has failed"
	settle_mounts
	note_written
	# Its exit status is that of the last command alone.
	cloud-init modules --mode final || true
	# Quorate's own data goes on trying to download etcd.
	while [[ ! -e $SUCCESS && $(enrol_unit ActiveState) == activ* ]]; do sleep 1; done
	[ -e $SUCCESS ] || fail "the commands have ended without writing $SUCCESS"
	touch $DIR/succeeded
}

stop_programs() {
	local path
	systemctl stop 'quorate-*'
	# Stopping this one ends its main process alone.
	if systemctl kill --signal KILL quorate-enrol.service 2>/dev/null; then sleep 1; fi
	while read -r path; do
		if [[ $path =~ ^/(etc|usr/lib|lib)/systemd/system/[^/]+$ ]]; then
			systemctl stop "${path##*/}" 2>/dev/null || true
			[ -e "$DIR/kept$path" ] || systemctl disable --quiet "${path##*/}" 2>/dev/null || true
		fi
	done <$DIR/paths
	if [ -e /var/lib/kubelet/config.yaml ] && command -v kubeadm >/dev/null; then
		# With this file, kubeadm would ask a cluster that may be gone.
		rm -f /etc/kubernetes/admin.conf
		kubeadm reset phase cleanup-node || fail "kubeadm could not reset the node"
	fi
	! pgrep --list-name --exact 'etcd|kubelet|kube-(apiserver|proxy)' || fail "etcd or a part of Kubernetes still runs"
}

clear_network() {
	local endpoint device address family
	endpoint=$(<$DIR/endpoint)
	grep -qxF -- "$endpoint" $DIR/addresses || ip -o address | while read -r _ device _ address _; do
		[ "${address%/*}" != "$endpoint" ] || ip address delete "$address" dev "$device"
	done
	for family in ip ip6; do
		nft delete table $family kube-proxy 2>/dev/null || true
		if grep -q KUBE- < <(${family}tables-save 2>/dev/null); then
			${family}tables-save | grep -v KUBE- | ${family}tables-restore
		fi
	done
}

# A volume that is still mounted has someone's data, which must not go with the folder.
clear_folders() {
	local path
	! findmnt --list --noheadings --output TARGET | grep -F "$(realpath -m /var/lib/kubelet/pods)/" ||
		fail "a pod's volume is still mounted"
	# etcd's data may be outside the folders. The stage has found that none was there before.
	if [ -e /var/lib/quorate/host.done ] && path=$(grep -s ^data_dir=/ /var/lib/quorate/settings); then
		rm -rf -- "${path#*=}"/{member,restore}
	fi
	# So may the cluster's keys, in kubeadm's certificatesDir.
	if path=$(grep -s ^/ /var/lib/quorate/certificates-dir); then
		rm -f -- "$path"/{ca,sa,etcd/ca,front-proxy-{ca,client},apiserver{,-etcd-client,-kubelet-client}}.{crt,key,pub}
	fi
	if [ -L /opt/quorate/bin ]; then
		for path in "$(readlink /opt/quorate/bin)"/etcd{,ctl,utl,ctl.sh}; do
			grep -qxF -- "$path" $DIR/before || [ ! "$path" -nt $DIR/id ] || rm -f -- "$path"
		done
	fi
	contents | { grep -vxFf $DIR/before || true; } | xargs --no-run-if-empty --delimiter '\n' rm -df 2>/dev/null || true
	settle_mounts
	if grep -qs comment=quorate-pool /etc/fstab; then
		awk '/comment=quorate-pool/ { print $2 }' /etc/fstab | tac | while read -r path; do
			! mountpoint -q "$path" || umount "$path" || fail "$path cannot be unmounted"
		done
		sed -i /comment=quorate-pool/d /etc/fstab
	fi
	contents | { grep -vxFf $DIR/before || true; } | while read -r path; do
		mountpoint -q "$path" || rm -df -- "$path" || fail "$path cannot be removed"
	done
}

# A command of the user's may have broken its settings, which no repeated wipe would mend.
restart_containerd() {
	! grep -q containerd "$DIR/paths" || systemctl try-restart 'containerd*.service' || true
}

restore_files() {
	local user
	while read -r user; do
		! getent passwd "$user" >/dev/null || userdel --force --remove "$user" || fail "the user $user cannot be removed"
	done <$DIR/users
	undo_files
	find /etc/systemd/system -name 'quorate-*' ! -type d -delete
	if rm /usr/local/share/ca-certificates/quorate-*.crt 2>/dev/null; then update-ca-certificates --fresh; fi
	if rm /etc/pki/ca-trust/source/anchors/quorate-*.crt 2>/dev/null; then update-ca-trust; fi
	systemctl daemon-reload
	case $(<$DIR/kubelet) in
	enabled) systemctl enable --quiet kubelet.service ;;
	disabled) systemctl disable --quiet kubelet.service ;;
	esac
	restart_containerd
	! grep -qsx 'key ntp' $DIR/declared || systemctl try-restart 'chrony*.service' 'ntp*.service' 'systemd-timesyncd*'
}

# Each part can be repeated. The folder goes last, and the host is clean once that is gone.
wipe() {
	exec >$DIR/wipe.log 2>&1
	rm -f $DIR/why
	trap '[[ ! -d $DIR || -e $DIR/why ]] || echo "a step has failed" >$DIR/why' EXIT
	systemctl stop quoratepool-run.service 2>/dev/null || true
	note_bootstrap_end
	record_leftovers
	stop_programs
	sh -e $DIR/cleanup || fail "the cleanup commands have failed"
	clear_network
	clear_folders
	restore_files
	finish_leftovers
	sync
	rm -rf $DIR.old
	mv -T $DIR $DIR.old
	rm -rf $DIR.old
}
