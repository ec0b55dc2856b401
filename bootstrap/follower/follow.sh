#!/bin/bash
# Keeps three local ports pointed at etcd's voters, and tells the controller which voters this host knows.
# It is part of a Jinja template, so no opening brace may be followed by another, a percent sign or a hash.
set -euo pipefail
state=/var/lib/quorate-follower
pki=/etc/kubernetes/pki
ports=(23791 23792 23793)
key=/quorate/followers/$(tr '[:upper:]' '[:lower:]' </proc/sys/kernel/hostname)
# By address: how many times in a row it has failed to answer.
declare -A failures

b64() {
	printf %s "$1" | base64 -w0
}

# Sends a member requests, each a path and a body, and prints its answers on a line each, without spaces.
ask() {
	local address=$1 requests=()
	shift
	while [ $# != 0 ]; do
		requests+=(--next --silent --globoff --noproxy '*' --max-time 2 --write-out '\n' --data "$2")
		requests+=(--cacert "$pki/etcd/ca.crt" --cert "$pki/apiserver-etcd-client.crt" --key "$pki/apiserver-etcd-client.key")
		requests+=("https://$address/v3/$1")
		shift 2
	done
	curl --fail-early "${requests[@]:1}" | tr -d ' '
}

# Some callers run where "set -e" is off, and a full disk must not leave an empty file.
store() {
	echo "$2" >"$state/new" && sync "$state/new" && mv "$state/new" "$state/$1" && sync $state || exit 1
}

# A member's word counts only if a quorum has just let it read our formation id. Sets $reported to our own key's value.
consult() {
	local answers member voters='' pattern='^"([0-9]+)".*"clientURLs":\["https://([][0-9A-Za-z.:-]+)"'
	mapfile -t answers < <(ask "$1" kv/range "$formation_query" cluster/member/list '{}' kv/range "$report_query")
	[[ ${answers[0]-} == *"\"value\":\"$formation\""* ]] || return
	while read -r member; do
		if [[ $member != *'"isLearner":true'* && $member =~ $pattern ]]; then
			printf -v voters '%s%x %s\n' "$voters" "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
		fi
	done <<<"${answers[1]+${answers[1]//\"ID\":/$'\n'}}"
	voters=${voters%$'\n'}
	[ -n "$voters" ] || return
	[ "$voters" = "$(<$state/voters)" ] || store voters "$voters"
	reported=${answers[2]-}
}

# Moves each port whose member has left or fallen silent, or that shares a member while another has none.
# Nothing else moves, since that cuts the port's connections.
point() {
	local port address best
	local -A load target
	while read -r _ address; do
		[ "${failures[$address]-0}" -ge 2 ] || load[$address]=0
	done <$state/voters
	[ -n "${load[*]}" ] || return 0
	for port in "${ports[@]}"; do
		[ ! -e "$state/port-$port" ] || IFS='=' read -r _ "target[$port]" <"$state/port-$port"
		address=${target[$port]-none}
		[ -z "${load[$address]-}" ] || load[$address]=$((${load[$address]} + 1))
	done
	for port in "${ports[@]}"; do
		best=
		for address in "${!load[@]}"; do
			if [ -z "$best" ] || [ "${load[$address]}" -lt "${load[$best]}" ]; then best=$address; fi
		done
		address=${target[$port]-none}
		if [ -n "${load[$address]-}" ]; then
			if [ "${load[$address]}" = 1 ] || [ "${load[$best]}" != 0 ]; then continue; fi
			load[$address]=$((${load[$address]} - 1))
		fi
		load[$best]=$((${load[$best]} + 1))
		# The proxy takes an IPv6 address without its brackets.
		store "port-$port" "address=$best"$'\n'"target=${best//[][]/}"
		systemctl try-restart "quorate-port@$port.service"
		echo "quorate: port $port goes to $best"
	done
}

# The list is on disk by now, so what the controller is told holds after a crash.
report() {
	local words
	words=$(sed 's/^/member=/; s/ .*//' $state/voters && ip -o address show scope global | awk '{ sub("/.*", "", $4); print "address=" $4 }')
	words=${words//$'\n'/ }
	[[ $reported != *"\"value\":\"$(b64 "$words")\""* ]] || return 0
	# A NOSPACE alarm refuses every put, and the rollout that raises the quota needs our report. Roles can still be added.
	if [[ $(ask "$1" kv/put "{\"key\":\"$(b64 "$key")\",\"value\":\"$(b64 "$words")\"}") != *spaceexceeded* ]]; then
		drop_role "$1"
	elif [ "$key $words" != "$(cat $state/role 2>/dev/null)" ] && [[ $(ask "$1" auth/role/add "{\"name\":\"$key $words\"}") =~ header|alreadyexists ]]; then
		drop_role "$1"
		store role "$key $words"
	fi
}

drop_role() {
	if [ -e $state/role ] && ask "$1" auth/role/delete "{\"role\":\"$(<$state/role)\"}" >/dev/null; then
		rm $state/role
	fi
}

visit() {
	if consult "$1"; then
		failures[$1]=0
		# Only now, since no port must move while an election silences every member.
		point
		report "$1" || true
	else
		failures[$1]=$((${failures[$1]-0} + 1))
	fi
}

formation=$(printf %b "$(sed 's/../\\x&/g' $state/formation)" | base64 -w0)
formation_query="{\"key\":\"$(b64 /quorate/formation)\"}"
report_query="{\"key\":\"$(b64 "$key")\"}"

if [ "$1" = prepare ]; then
	for _ in 1 2; do
		mapfile -t voters <$state/voters
		for voter in "${voters[@]}"; do
			visit "${voter#* }"
		done
	done
	failures=()
	[ -e "$state/port-${ports[0]}" ] || point
	exit
fi

while :; do
	mapfile -t voters <$state/voters
	for voter in "${voters[@]}"; do
		visit "${voter#* }"
		sleep 0.7
	done
	[ -s $state/voters ]
done
