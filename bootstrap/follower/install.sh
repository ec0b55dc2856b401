# shellcheck shell=bash
# The end of the script in Secret <cluster>-etcd-follower. It may be run again.
: "${quorate_members:?}" "${quorate_formation:?}"
state=/var/lib/quorate-follower
mkdir -p $state
# etcd has been restored since this last ran, and no member that this host knows is left.
if [ -e $state/formation ] && [ "$(<$state/formation)" != "$quorate_formation" ]; then
	systemctl stop quorate-follow.service
	rm -f $state/voters $state/port-* $state/role
	touch $state/restored
fi
echo "$quorate_formation" >$state/formation
[ -s $state/voters ] || tr ',=' '\n ' <<<"$quorate_members" >$state/voters

for proxy in /usr/lib/systemd/systemd-socket-proxyd /lib/systemd/systemd-socket-proxyd ''; do
	[ ! -x "$proxy" ] || break
done
ln -sfn "${proxy:?quorate: this host has no systemd-socket-proxyd}" /opt/quorate/follower/proxy

# SELinux lets systemd-socket-proxyd use only ports that are labelled for it.
if selinuxenabled 2>/dev/null && getsebool systemd_socket_proxyd_bind_any >/dev/null 2>&1; then
	setsebool -P systemd_socket_proxyd_bind_any=on systemd_socket_proxyd_connect_any=on
fi

systemctl daemon-reload
# The list may be older than this host, and kubeadm tries every port once.
bash /opt/quorate/follower/follow.sh prepare
systemctl enable --quiet --now quorate-port@{23791,23792,23793}.socket quorate-follow.service
if [ -e $state/restored ]; then
	# Their caches hold what is no longer true. The kubelet starts them again.
	pkill -KILL --exact 'kube-(apiserver|scheduler|controller)' || true
	rm $state/restored
fi
sync
