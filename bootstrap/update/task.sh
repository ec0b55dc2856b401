#!/bin/bash
# Runs one task of an update in place, and stores its outcome. link.sh calls this with the verb and the task's folder,
# again and again until there is an outcome.
#
#   prepare  Fetches, makes and checks every file that is to change, and touches nothing that runs. Ends as done or failed.
#   apply    Swaps those files in. Ends as done, as failed if nothing was changed, or as rolled-back.
set -euo pipefail
verb=$1
task=$2
files=$task/files
work=/var/lib/quorate/update
export HOME=${HOME:-/root}
# An update that takes the host down each time is given up.
max_attempts=3

store() {
	echo "$2" >"$1.new"
	sync "$1.new"
	mv "$1.new" "$1"
	sync "${1%/*}"
}

# attempt SCRIPT ARGUMENTS. A failure adds the end of the script's output to the task's error.
attempt() {
	local status=0
	bash "$files/$1" "${@:2}" >"$task/log" 2>&1 || status=$?
	cat "$task/log"
	[ $status = 0 ] || sed '/^Warning: The unit file/d' "$task/log" | tail -n 6 >>"$task/error"
	return $status
}

end() {
	[ "$1" != 'done' ] || rm -f "$task/error"
	store "$task/outcome" "$1"
	[[ $verb = prepare && $1 = 'done' ]] || rm -rf $work
	exit
}

case $verb in
prepare)
	attempt stage.sh "$files" || end failed
	end 'done'
	;;
apply)
	if [ ! -e "$task/attempts" ]; then
		if [ "$(cat $work/target 2>/dev/null)" != "$(<"$files/target")" ]; then
			echo 'the host has not prepared this update' >"$task/error"
			end failed
		fi
		attempt swap.sh begin || end failed
		store "$task/attempts" 0
	fi
	if [ ! -e "$task/rolling-back" ]; then
		attempts=$(($(<"$task/attempts") + 1))
		store "$task/attempts" $attempts
		if ((attempts > max_attempts)); then
			echo "the update was cut short $max_attempts times" >>"$task/error"
		elif attempt swap.sh forward; then
			end 'done'
		fi
		store "$task/rolling-back" ''
	fi
	# Until the old programs have been started, there is no outcome.
	bash "$files/swap.sh" back "$task/error"
	end rolled-back
	;;
*)
	echo "there is no verb $verb" >"$task/error"
	end failed
	;;
esac
