#!/bin/bash
# Passes one connection of the controller's on to port 2378 or 2379 of a host, for a controller that has no route to the
# hosts. TLS runs through it. src/etcd/client/network/relay.rs is the other side.
export LC_ALL=C
IFS= read -r -t 5 -N 1 first || exit

# A TLS handshake is a load balancer's health check, which stand-in.sh answers.
if [ "$first" = $'\026' ]; then
	exec 3<>/dev/tcp/127.0.0.1/2376 || exit
	printf %s "$first" >&3
	sleep 3 &
else
	read -r -t 5 -n 200 address port proof || exit
	[[ $first = Q && $address =~ ^[0-9a-f.:]+$ && $port =~ ^237[89]$ ]] || exit
	# Only the socket that anyone can reach has a key.
	[[ -z ${relay_key-} || $(sha256sum <<<"$relay_key $address $port") = "$proof  -" ]] || exit
	echo connecting
	sleep 5 && kill $$ &
	{ exec 3<>"/dev/tcp/$address/$port"; } 2>&1 || exit
	kill $!
	wait
	echo connected
fi
cat <&3 &
cat <&0 >&3 &
wait -n
