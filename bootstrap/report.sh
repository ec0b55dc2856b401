#!/bin/bash
# Tells the controller how the bootstrap is going, on port 2378, until the host is up. It needs only openssl, so it works
# before anything is installed. src/etcd/report.rs reads the report, and removes secrets from it.
set -u
state=/var/lib/quorate
credentials=$state/mailbox
fatal='(^| )(Error: |panic: |F[0-9]{4} )|"command failed"'
# The programs that have crashed, and have not run for long since.
declare -A crashed
cd /run/quorate-report || exit
ln -sf report report-after-initialization

# It serves one connection at a time, so one that has gone silent must not last. stand-in.sh reads what it has served.
while :; do
	timeout 20 openssl s_server -WWW -accept 2378 -cert $credentials/tls.crt -key $credentials/tls.key \
		-CAfile $credentials/ca.crt -Verify 1 -verify_return_error 2>>served >/dev/null
	[ $? = 124 ] || sleep 1
	[ -z "$(find served -size +64k)" ] || : >served
done &

# publish STAGE STATE PATTERN LOG. The error is the last lines that match the pattern, or else the last lines.
publish() {
	{
		echo "1 $1 $2"
		{ grep -aE "$3" <<<"$4" || grep -a . <<<"$4"; } | tail -n 3
		echo --
		# A pre command that fails does not stop the host, and is often why a later stage does.
		[[ $2 != failed || $1 = pre-commands ]] || tail -n 10 $state/pre-commands.log
		tail -n 40 <<<"$4"
	} 2>/dev/null | cut -c -1000 >next
	if ! cmp -s next report; then
		mv next report
		: >served
	fi
}

age() {
	ps -o etimes= -C "${1:0:15}" | sort -n | tail -n 1
}

kubelet_log() {
	journalctl --quiet --output cat --lines 500 --unit kubelet.service
}

# Prints the log of a program that does not run, if that is for a failure. A static pod may well exit once.
crash_log() {
	local log
	if [ "$1" = kubelet ]; then
		[[ $(systemctl show --property SubState --value kubelet.service) =~ auto-restart|failed ]] && kubelet_log
		return
	fi
	log=$(printf '%s\n' /var/log/pods/kube-system_"$1"-*/"$1"/*.log | sort -V | tail -n 1)
	if [ ! -e "$log" ]; then
		kubelet_log | grep -E "(Error syncing pod|SetUp failed|process manifest).*$1"
	elif [ "${log##*/}" != 0.log ]; then
		tail -n 500 "$log" | cut -d ' ' -f 4-
	fi
}

# Reports the first program that crashes. Sets $settled unless one has started only just, or not at all.
check_programs() {
	local program seconds log
	settled=true
	for program in kubelet kube-{apiserver,controller-manager,scheduler}; do
		[[ $program = kubelet || -e /etc/kubernetes/manifests/$program.yaml ]] || continue
		seconds=$(age "$program")
		if ((seconds > 25)); then
			crashed[$program]=
			continue
		fi
		settled=
		# An API server finds its port taken while stand-in.sh offers this report. The earlier error is the cause.
		if [ -z "$seconds" ] && log=$(crash_log "$program") && [[ $log && ! (${crashed[$program]-} && $log = *'already in use'*) ]]; then
			crashed[$program]=$log
		fi
		if [ -n "${crashed[$program]-}" ]; then
			publish "$program" failed "$fatal" "${crashed[$program]}"
			return 1
		fi
	done
}

while :; do
	settled=true
	if [ ! -e $state/components.done ] || check_programs; then
		[[ ! -e $state/post-commands.done || ! $settled ]] || break
		stage=$(cat $state/stage 2>/dev/null)
		if [ -e $state/failure ]; then
			publish "$(<$state/failure)" failed '\[ERROR |^error.* execution phase|"level":"(fatal|panic)"' "$(tail -n 500 $state/failure.log)"
		# While it enrols, a host waits for its turn.
		elif [[ $stage != enrol && ! -e $state/$stage.done && $(find $state/stage -not -newermt '30 seconds ago' 2>/dev/null) ]]; then
			publish "$stage" slow . "$(tail -n 40 "$state/$stage.log")"
		else
			publish "${stage:-pre-commands}" running . ''
		fi
	fi
	sleep 2
done
rm -rf $credentials
