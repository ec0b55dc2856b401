# shellcheck shell=bash
# A defragmentation that runs out of disk leaves its copy behind, and with it a full disk, until etcd next starts.
# guard.sh has this run whenever there is such a file.
set -euo pipefail
snap=$1/snap

is_open() {
	local descriptor
	for descriptor in /proc/"$etcd"/fd/*; do
		[ ! "$descriptor" -ef "$1" ] || return 0
	done
	return 1
}

while copies=$(compgen -G "$snap/db.tmp.*"); do
	sleep 2
	etcd=$(systemctl show --property MainPID --value etcd.service)
	for copy in $copies; do
		# One that works closes the database, then the copy, and opens the database again once the copy has replaced it.
		if ! is_open "$copy" && is_open "$snap/db" && [ -e "$copy" ]; then
			echo "quorate: deleting $copy, which a failed defragmentation has left"
			rm -f "$copy"
		fi
	done
done
