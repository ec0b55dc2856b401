#!/bin/bash
# Prints the ends of a host's logs of its bootstrap and of etcd.
: "${lines:?}"
for log in /var/lib/quorate-pool/log /var/log/cloud-init-output.log; do
	if [ -e $log ]; then
		echo "==> $log"
		tail -n "$lines" $log | cut -c -1000
		break
	fi
done
for unit in 'quorate-*' etcd kubelet; do
	echo "==> journalctl -u $unit"
	journalctl --quiet --no-pager --output short-iso --lines "$lines" --unit "$unit" 2>/dev/null | cut -c -1000
done
