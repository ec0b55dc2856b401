#!/bin/bash
# Takes a host from its user data to a running etcd member, control plane, or both. Every stage records that it is
# done, so this can be run again at any point: "start" is cloud-init's entry, and "resume" the unit's, also after a reboot.
set -euo pipefail
umask 022
here=/opt/quorate
state=/var/lib/quorate
export HOME=${HOME:-/root}

stage() {
	local name=$1
	shift
	if [ ! -e "$state/$name.done" ]; then
		"$@"
		sync
		touch "$state/$name.done"
		sync "$state"
	fi
}

# As in cloud-init's runcmd, one failing command does not stop the rest; "set -e" or "exit 1" among them does.
# And what they export, such as a proxy, holds for all that follows.
commands() {
	if [ -e "$state/$1" ] && ! sh -c '. "$0"; umask 077; export -p >"$0.env"; exit 0' "$state/$1"; then
		echo "quorate: the $1 failed" >&2
		exit 78
	fi
}

inherit() {
	if [ -e "$state/pre-commands.env" ]; then
		# shellcheck source=/dev/null
		. "$state/pre-commands.env"
	fi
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
	# cloud-init will not run us again after a reboot, so the unit is in place before anything slow.
	systemctl enable --quiet quorate-enrol.service
	sync
	# The unit also retries a failed download.
	trap '[ $? = 78 ] || systemctl start --no-block quorate-enrol.service' EXIT
	prepare
	# Some providers report a host's addresses only once this returns, and enrolment needs them.
	succeed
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
		rm -rf "$state/mailbox" "$state/host.key"
		systemctl enable --quiet --no-reload etcd.service
		systemctl start etcd.service
	fi
	if [ -e $here/kubeadm.sh ]; then
		for part in datastore preflight join-checks components node; do
			stage $part bash "$here/kubeadm.sh" $part
		done
	fi
	stage post-commands commands post-commands
	;;
esac
