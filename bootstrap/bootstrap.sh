#!/bin/bash
# Takes a host from its user data to a running etcd member, control plane, or both. Every stage records that it is
# done, so this can be run again at any point: "start" is cloud-init's entry, and "resume" the unit's, also after a reboot.
set -euo pipefail
umask 022
here=/opt/quorate
state=/var/lib/quorate
export HOME=${HOME:-/root}

# Runs a stage, and keeps its name and output for report.sh. A failure stays on record while the stage is tried again.
attempt() {
	current=$1
	shift
	echo "$current" >$state/stage
	rm -f "$state/$current.log"
	trap 'ln -f "$state/$current.log" $state/failure.log; echo "$current" >$state/failure' EXIT
	touch "$state/$current.log"
	# A job that the stage leaves running must not inherit this descriptor, or tee would run on with it.
	exec 3> >(tee -a "$state/$current.log")
	"$@" >&3 2>&3 3>&-
	exec 3>&-
	trap - EXIT
	! grep -qsx "$current" $state/failure || rm $state/failure
}

stage() {
	if [ ! -e "$state/$1.done" ]; then
		attempt "$@"
		sync
		touch "$state/$1.done"
		sync "$state"
	fi
}

# As in cloud-init's runcmd, one failing command does not stop the rest; "set -e" or "exit 1" among them does.
# And what they export, such as a proxy, holds for all that follows.
commands() {
	[ -e "$state/$1" ] || return 0
	sh -c '. "$0"; umask 077; export -p >"$0.env"; exit 0' "$state/$1" || {
		echo "quorate: the $1 failed with status $?"
		exit 78
	}
}

inherit() {
	if [ -e "$state/pre-commands.env" ]; then
		# shellcheck source=/dev/null
		. "$state/pre-commands.env"
	fi
}

# A proxy is for the world outside, and kubeadm hands it on to the static pods.
bypass_proxy() {
	[ -n "${https_proxy-}${HTTPS_PROXY-}${http_proxy-}${HTTP_PROXY-}" ] || return 0
	no_proxy=$({
		tr , '\n' <<<"${no_proxy-},${NO_PROXY-},$(<$state/cluster-addresses)"
		ip -o address show scope global | awk '{ print $4 }'
	} | awk 'NF && !seen[$0]++' | paste -sd ,)
	export no_proxy NO_PROXY=$no_proxy
}

start_etcd() {
	systemctl enable --quiet --no-reload etcd.service
	systemctl start etcd.service || {
		journalctl --quiet --output cat --lines 20 _SYSTEMD_UNIT=etcd.service
		return 1
	}
}

# runcmd may be repeated while the unit is at work.
prepare() {
	flock --close "$state/lock" bash "$0" prepare
}

succeed() {
	mkdir -p /run/cluster-api
	echo success >/run/cluster-api/bootstrap-success.complete
}

case $1 in
start)
	chmod 700 "$state"
	chmod 755 "$here"
	rm -f "$state/files.tar.gz"
	# cloud-init will not run us again after a reboot, so the unit is in place before anything slow.
	systemctl enable --quiet quorate-enrol.service
	sync
	for unit in report.service relay.socket stand-in.service; do
		[ ! -e /etc/systemd/system/quorate-$unit ] || systemctl start --no-block quorate-$unit
	done
	# Some providers report a host's addresses only once this returns, and enrolment needs them. Others give up on a host
	# if this fails, so a failure that the unit will retry, such as a download's, is not passed on.
	if prepare; then
		succeed
	elif [ $? = 78 ]; then
		exit 78
	fi
	systemctl start --no-block quorate-enrol.service
	;;
prepare)
	stage pre-commands commands pre-commands
	inherit
	if [ -e $here/enrol.sh ]; then
		stage host bash "$here/host.sh"
		stage install bash "$here/install.sh"
	fi
	;;
resume)
	prepare
	succeed
	inherit
	if [ -e $here/enrol.sh ]; then
		stage enrol bash "$here/enrol.sh"
		rm -f "$state/host.key"
		attempt etcd start_etcd
	fi
	[ ! -e $here/link.sh ] || stage link bash "$here/link.sh" install
	if [ -e $state/kubeadm.yaml ]; then
		bypass_proxy
		for part in datastore preflight join-checks components node; do
			stage $part bash "$here/kubeadm.sh" $part
		done
	fi
	stage post-commands commands post-commands
	;;
esac
