#!/bin/bash
# Keeps etcd from starting once its data is gone. Wiped founders would form an empty cluster under the old
# cluster id, and a wiped member would vote as if it had promised nothing.
set -euo pipefail
state=/var/lib/quorate
data=${ETCD_DATA_DIR:?}/member

refuse() {
	echo "quorate: this host has run etcd and $data is lost; delete its Machine to have it replaced" >&2
	exit 1
}

case $1 in
starting)
	# A first start may be cut short before etcd writes its log, so until it has served, the folder stands for it.
	if [ -e $state/etcd-serving ]; then
		compgen -G "$data/wal/*.wal" >/dev/null || refuse
		systemd-run --collect --unit quorate-rescue --property Restart=on-failure bash /opt/quorate/rescue.sh "$data" 2>/dev/null || true
	elif [ -e $state/etcd-starting ]; then
		[ -d "$data" ] || refuse
	else
		install -d -m 700 "${data%/*}" "$data"
		sync --file-system "$data"
	fi
	;;
serving)
	systemctl stop --no-block quorate-rescue.service 2>/dev/null || true
	systemd-run --collect --unit quorate-tidy --path-property "PathExistsGlob=$data/snap/db.tmp.*" bash /opt/quorate/tidy.sh "$data" 2>/dev/null || true
	;;
esac
touch "$state/etcd-$1"
sync $state
