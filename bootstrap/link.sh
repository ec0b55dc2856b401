#!/bin/bash
# This host's end of the link: it takes signed tasks from the controller through etcd, runs them, and reports how they went.
# src/etcd/link.rs is the other end, and sets $machine. A task brings its own scripts, so this one need never change.
set -euo pipefail
umask 077
: "${machine:?}"
state=/var/lib/quorate
link=$state/link

if [ -e /opt/quorate/enrol.sh ]; then
	ports=(2379)
	etcd_ca=/etc/etcd/pki/ca.crt client=/etc/etcd/pki/etcdctl-etcd-client
else
	ports=(23791 23792 23793)
	etcd_ca=/etc/kubernetes/pki/etcd/ca.crt client=/etc/kubernetes/pki/apiserver-etcd-client
fi
failures=0

# The host's key is vouched for with the mailbox's, which is deleted once the host is up.
install_link() {
	mkdir -p $link
	cp $state/mailbox/{ca.crt,tls.key} $link
	(umask 022 && cat >/etc/systemd/system/quorate-link.service) <<-UNIT
		[Unit]
		Description=Take tasks from Quorate
		After=network-online.target
		StartLimitIntervalSec=0

		[Service]
		ExecStart=/bin/bash /opt/quorate/link.sh run
		Restart=always
		RestartSec=5

		[Install]
		WantedBy=multi-user.target
	UNIT
	systemctl enable --quiet --no-reload quorate-link.service
	systemctl start --no-block quorate-link.service
}

store() {
	cat >"$1.new"
	sync "$1.new"
	mv "$1.new" "$1"
	sync "${1%/*}"
}

make_keys() {
	if [ -e $link/tls.key ]; then
		[ -e $link/host.key ] || openssl genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048 2>/dev/null >$link/draft
		[ -e $link/host.key ] || store $link/host.key <$link/draft
		openssl pkey -in $link/host.key -pubout -outform DER -out $link/host.pub
		openssl dgst -sha256 -sign $link/tls.key -out $link/proof $link/host.pub
		sync $link/{host.pub,proof}
		rm -f $link/{tls.key,draft}
	fi
	# The key for the member's next certificates. It never leaves the host.
	if [ -e /opt/quorate/enrol.sh ] && [ ! -e $link/member.key ]; then
		# shellcheck disable=SC1091,SC2086
		(. $state/settings && openssl genpkey ${key_options:?} -out $link/draft 2>/dev/null)
		store $link/member.key <$link/draft
		rm $link/draft
	fi
}

# ask PATH SECONDS: sends standard input to etcd's JSON gateway. It takes the place of its shell.
ask() {
	exec curl --silent --fail --no-buffer --noproxy '*' --max-time "$2" --header 'Grpc-Metadata-hasleader: true' --data @- \
		--cacert $etcd_ca --cert $client.crt --key $client.key "https://127.0.0.1:${ports[failures % ${#ports[@]}]}/v3/$1"
}

b64() {
	printf %s "$1" | base64 -w0
}

sequence() {
	cat $link/sequence 2>/dev/null || echo 0
}

write_report() {
	local task
	task=$link/task-$(sequence)
	make_keys
	{
		printf '%s\n' 'protocol 1' "machine $machine" "sequence $(sequence)"
		printf '%s\n' "key $(base64 -w0 $link/host.pub)" "proof $(base64 -w0 $link/proof)"
		[ ! -e $link/member.key ] || echo "csr $(openssl req -new -sha256 -key $link/member.key -subj /CN=quorate -outform DER | base64 -w0)"
		if [ -d "$task" ]; then
			printf '%s\n' "task $(<"$task/digest")" "state $(cat "$task/outcome" 2>/dev/null || echo running)"
			# An error may quote a secret.
			[ ! -s "$task/error" ] || echo "error $(tail -c 4000 "$task/error" | openssl enc -aes-256-cbc -pbkdf2 -pass "file:$task/password" | base64 -w0)"
		fi
	} >$link/signed
	{ cat $link/signed && echo "signature $(openssl dgst -sha256 -sign $link/host.key $link/signed | base64 -w0)"; } >$link/report
}

publish_report() {
	local key value found
	key=$(b64 "/quorate/reports/$machine") value=$(base64 -w0 $link/report)
	found=$(ask kv/range 5 <<<"{\"key\":\"$key\"}") || return
	[[ $found == *"\"$value\""* ]] || (ask kv/put 5 <<<"{\"key\":\"$key\",\"value\":\"$value\"}" >/dev/null)
}

field() {
	sed -n "/^$1 /{s///p;q}" $link/offer/signed
}

# Any client of etcd can write a task. Only the controller has the key of a client certificate from this host's mailbox CA.
is_for_us() {
	local offer=$link/offer
	head -n -1 $offer/text >$offer/signed
	tail -n 1 $offer/text | sed 's/^signature //' | base64 -d >$offer/signature &&
		field certificate | base64 -d >$offer/signer.crt &&
		openssl verify -no_check_time -purpose sslclient -trusted $link/ca.crt $offer/signer.crt &&
		openssl x509 -in $offer/signer.crt -noout -pubkey >$offer/signer.pub &&
		openssl dgst -sha256 -verify $offer/signer.pub -signature $offer/signature $offer/signed &&
		[[ $(field protocol) = 1 && $(field machine) = "$machine" && $(field sequence) =~ ^[1-9][0-9]{0,8}$ ]] &&
		(($(field sequence) > $(sequence)))
}

# The task counts as taken once the new sequence number is on disk. From then on neither it nor an earlier one is taken again.
take() {
	local task name content
	task=$link/task-$(field sequence)
	rm -rf "$task"
	mkdir -p "$task/files"
	field verb >"$task/verb"
	sha256sum <$link/offer/text | cut -d ' ' -f 1 >"$task/digest"
	field password | base64 -d | openssl pkeyutl -decrypt -inkey $link/host.key \
		-pkeyopt rsa_padding_mode:oaep -pkeyopt rsa_oaep_md:sha256 -pkeyopt rsa_mgf1_md:sha256 -out "$task/password"
	field files | base64 -d | openssl enc -d -aes-256-cbc -pbkdf2 -pass "file:$task/password" | while read -r name content; do
		base64 -d <<<"$content" >"$task/files/${name##*/}"
	done
	find "$task" -exec sync {} +
	field sequence | store $link/sequence
	find $link -maxdepth 1 -name 'task-*' ! -path "$task" -exec rm -rf {} +
}

# A task needs neither etcd nor the controller, and is run again after a reboot until it has an outcome.
finish_task() {
	local task
	task=$link/task-$(sequence)
	if [ -d "$task" ] && [ ! -e "$task/outcome" ]; then
		until bash "$task/files/task.sh" "$(<"$task/verb")" "$task" && [ -e "$task/outcome" ]; do sleep 5; done
	fi
	rm -rf "$task/files"
	write_report
}

await_change() {
	local watch
	exec 3< <(ask watch 120 <<<"{\"create_request\":{\"key\":\"$1\",\"start_revision\":$(($2 + 1))}}")
	watch=$!
	grep -Eq '"(events|error|canceled)"' <&3 || sleep 1
	exec 3<&-
	kill $watch 2>/dev/null || true
}

# The host writes to etcd only while its task's key exists, whatever that holds.
serve() {
	local key found revision
	key=$(b64 "/quorate/tasks/$machine")
	finish_task
	while :; do
		if found=$(ask kv/range 5 <<<"{\"key\":\"$key\"}") && [[ $found =~ \"revision\":\ *\"([0-9]+)\" ]]; then
			revision=${BASH_REMATCH[1]}
			rm -rf $link/offer
			mkdir $link/offer
			sed -n 's/.*"value": *"\([^"]*\)".*/\1/p' <<<"$found" | base64 -d >$link/offer/text
			if [ -s $link/offer/text ] && is_for_us &>/dev/null; then
				echo "quorate: taking task $(field sequence), $(field verb)"
				take
				finish_task
				continue
			fi
			if [ ! -s $link/offer/text ] || publish_report; then
				await_change "$key" "$revision"
				continue
			fi
		fi
		failures=$((failures + 1))
		sleep $((failures % 60 ? 1 : 10))
	done
}

case $1 in
install) install_link ;;
run) serve ;;
esac
