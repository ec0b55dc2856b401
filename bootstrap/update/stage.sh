#!/bin/bash
# Prepares an update in place. It leaves each file that is to change under $work/new, at its full path, and lists the files
# that are to go in $work/removed. src/cloudinit/update.rs describes the task's files.
set -euo pipefail
umask 022
files=$1
state=/var/lib/quorate
work=$state/update
new=$work/new
kubernetes=/etc/kubernetes
kubelet=/var/lib/kubelet
components=(kube-apiserver kube-controller-manager kube-scheduler)
restart_label=controlplane.cluster.x-k8s.io/quorate-update
# shellcheck source=bootstrap/programs.sh
. "$files/programs.sh"
# kubeadm must see the proxy that it saw at first, since it hands that on to the static pods.
for environment in $state/{pre-commands,kubeadm}.env; do
	# shellcheck source=/dev/null
	[ ! -e "$environment" ] || . "$environment"
done

fail() {
	echo "quorate: $*" >&2
	exit 1
}

# add MODE PATH: stages standard input.
add() {
	mkdir -p "$new${2%/*}/"
	rm -f "$new$2"
	(umask 077 && cat >"$new$2")
	chmod "$1" "$new$2"
}

copy_folder() {
	[ -e "$new$1" ] || { mkdir -p "$new$1" "$1" && cp --archive "$1/." "$new$1"; }
}

# Prints a file with the values that its Jinja expressions had in the user data.
expand() {
	local text line name value
	text=$(cat "$1" && echo .)
	while IFS= read -r line; do
		name="{{${line%% *}}}" value=${line#* }
		[[ $line != *' .' ]] || text=${text//"$name"/"${value% .}"}
	done < <(cat $state/jinja $work/jinja 2>/dev/null)
	[[ ! $text =~ \{\{[0-9a-f]{8}\}\} ]] || fail "a Jinja expression for $2 had a value of several lines; replace the Machine"
	printf %s "${text%.}"
}

stage_user_files() {
	local index mode owner kind path
	while read -r index mode owner kind path; do
		case $kind in
		removed) rm -f "$new$path" && echo "$path" >>$work/removed && continue ;;
		template) expand "$files/file-$index" "$path" | add 600 "$path" ;;
		gzip) gunzip <"$files/file-$index" | add 600 "$path" ;;
		plain) add 600 "$path" <"$files/file-$index" ;;
		esac
		chown "$owner" "$new$path"
		chmod "$mode" "$new$path"
		echo "$path" >>$work/users
	done <"$files/user-files"
}

stage_etcd_settings() {
	local folder program flag flags
	folder=$(readlink /opt/quorate/bin)
	bash "$files/install.sh" "$files/settings" $work/fetched
	for program in etcd etcdctl etcdutl; do
		[ ! -e $work/fetched/$program ] || install -D -m 755 $work/fetched/$program "$new$folder/$program"
	done
	# etcd only warns of a setting that it does not know, so ask its flag parser.
	# shellcheck source=/dev/null
	flags=$(. "$files/settings" && echo "$flags")
	for flag in $flags; do
		! grep -q 'not defined' <($work/fetched/etcd --version "--$flag" 2>&1) || fail "etcd does not know the flag $flag"
	done
	add 600 $state/settings <"$files/settings"
	# These lines are about the member's first start, and stay.
	{ grep ^ETCD_INITIAL_CLUSTER /etc/etcd/etcd.env && grep -v ^ETCD_INITIAL_CLUSTER "$files/etcd.env"; } | add 600 /etc/etcd/etcd.env
}

stage_member_certificates() {
	local name pki=/etc/etcd/pki key=$state/link/member.key
	[ "$(openssl x509 -in "$files/member-server.crt" -noout -pubkey)" = "$(openssl pkey -in $key -pubout)" ] ||
		fail "the new certificates are not for the key that this host has ready"
	for name in ca peer-ca; do
		add 640 $pki/$name.crt <"$files/member-$name.crt"
	done
	for name in server peer etcdctl-etcd-client apiserver-etcd-client; do
		add 640 $pki/$name.crt <"$files/member-$name.crt"
		add 600 $pki/$name.key <$key
	done
	if [ -e "$files/kubeadm.yaml" ]; then
		cp "$files"/{member-ca.crt,pki-etcd_ca.crt}
		cp "$files"/{member,pki}-apiserver-etcd-client.crt
		cp $key "$files/pki-apiserver-etcd-client.key"
	fi
}

# Runs kubeadm on the staged files, which it sees in place of the real ones. Its systemctl only answers questions.
kubeadm() {
	local program=$work/fetched/kubeadm
	[ -e $program ] || program=$(place_of kubeadm)
	# shellcheck disable=SC2016
	PATH=$work/bin:$PATH unshare --mount sh -ec 'while read -r folder; do mount --bind "$0$folder" "$folder"; done <"$0/../folders"; exec "$@"' \
		$new "$program" "$@" --config $new$state/kubeadm.yaml >/dev/null
}

# merge PATH: carries over what has been edited on the host since kubeadm last made this file.
merge() {
	local base=$state/generated/${1##*/}
	add 600 "$base" <"$new$1"
	grep -vF $restart_label "$1" >$work/live
	! cmp -s $work/live "$base" || return 0
	diff3 --merge --show-overlap $work/live "$base" "$new$base" >"$new$1" ||
		fail "$1 has been edited on this host where the update changes it; make that edit a patch, and replace the Machine"
}

# Gives kubeadm's kubeconfigs all CAs, where kubeadm puts in only the one that signs.
trust_all() {
	sed -i "s#\(certificate-authority-data: \).*#\1$(base64 -w0 "$new$certificates/ca.crt")#" $new$kubernetes/*.conf
}

stage_pki_files() {
	local file name mode folder
	for file in "$files"/pki-*; do
		name=${file##*/pki-} mode=600
		[[ $name != *.crt ]] || mode=644
		for folder in $kubernetes/pki "$certificates"; do
			cmp -s "$file" "$folder/${name//_//}" || add $mode "$folder/${name//_//}" <"$file"
		done
	done
}

renew_kubernetes_certificates() {
	local name pem=$kubelet/pki/kubelet-client-current.pem
	rm -f "$new$certificates"/{apiserver,apiserver-kubelet-client,front-proxy-client}.{crt,key}
	rm -f $new$kubernetes/{admin,super-admin,controller-manager,scheduler,kubelet}.conf
	kubeadm init phase certs all
	kubeadm init phase kubeconfig all
	# A kubelet that renews its own certificate keeps that beside its configuration.
	if grep -qF $pem $kubernetes/kubelet.conf; then
		name=kubelet-client-$(date +%Y-%m-%d-%H-%M-%S).pem
		sed -En 's/^ *client-(certificate|key)-data: //p' $new$kubernetes/kubelet.conf | base64 -d | add 600 "$kubelet/pki/$name"
		ln -s "$kubelet/pki/$name" $new$pem
		cp --archive $kubernetes/kubelet.conf $new$kubernetes
	fi
	trust_all
	# A kubelet makes its own serving certificate, which lasts a year, only when that is missing.
	if [ -e $kubelet/pki/kubelet.crt ] && [[ $(openssl x509 -in $kubelet/pki/kubelet.crt -noout -issuer) = *-ca@* ]]; then
		printf '%s\n' $kubelet/pki/kubelet.{crt,key} >>$work/removed
	fi
	# With serverTLSBootstrap, the kubelet then asks the present signer for a certificate.
	pem=$kubelet/pki/kubelet-server-current.pem
	if [ -e $pem ] && ! openssl verify -partial_chain -trusted "$files/signer.crt" $pem &>/dev/null; then
		echo $pem >>$work/removed
	fi
}

has_image() {
	if command -v crictl >/dev/null; then
		crictl "${runtime[@]}" inspecti "$1" &>/dev/null || timeout 30m crictl "${runtime[@]}" pull "$1"
	else
		[ -n "$(ctr --namespace k8s.io images list --quiet "name==$1")" ] ||
			timeout 30m ctr --namespace k8s.io images pull --hosts-dir /etc/containerd/certs.d "$1"
	fi >/dev/null
}

# An image that names no registry is left to the kubelet, since ctr would not find it.
pull_images() {
	local image images socket runtime=()
	socket=$(grep -hos 'unix://[^ "]*' $kubelet/{kubeadm-flags.env,instance-config.yaml} | head -n 1) || true
	[ -z "$socket" ] || runtime=(--runtime-endpoint "$socket")
	images=$(sed -En "s#^[ -]*image: *[\"']?([^/\"' ]*[.:][^/\"' ]*/[^\"' ]+).*#\1#p" $new$kubernetes/manifests/*.y*ml)
	for image in $images; do
		has_image "$image" || fail "could not pull $image"
	done
}

stage_control_plane() {
	local program component file
	for program in $lacking; do
		fetch_program "$program" $work/fetched "$kubernetes_version" "$kubernetes_url"
		file=$(place_of "$program")
		mkdir -p "$new${file%/*}"
		ln "$work/fetched/$program" "$new$file"
		echo "$file" >>$work/users
	done
	mkdir -p $work/bin
	printf '#!/bin/sh\ncase $%s in is-*|status) exec %s "$@" ;; esac\n' 1 "$(command -v systemctl)" >$work/bin/systemctl
	chmod 755 $work/bin/systemctl
	expand "$files/kubeadm.yaml" kubeadm | add 600 $state/kubeadm.yaml

	stage_pki_files
	[ ! -e "$files/signer.crt" ] || renew_kubernetes_certificates
	[ -e $new$kubernetes/super-admin.conf ] || fail "$kubernetes/super-admin.conf is missing, with which this host checks its own health"
	kubeadm init phase control-plane all
	kubeadm init phase kubelet-start
	for file in $kubelet/{config.yaml,kubeadm-flags.env}; do
		merge "$file"
	done
	for component in "${components[@]}"; do
		merge "$kubernetes/manifests/$component.yaml"
	done
	pull_images
}

is_unchanged() {
	if [ -L "$new$1" ]; then
		[ "$(readlink "$new$1")" = "$(readlink "$1")" ]
	elif [[ $1 = $kubernetes/manifests/kube-*.yaml && -e $1 ]]; then
		cmp -s "$new$1" <(grep -vF $restart_label "$1") || cmp -s "$new$1" "$1"
	else
		cmp -s "$new$1" "$1" && [ "$(stat -L -c %a:%u:%g "$new$1")" = "$(stat -L -c %a:%u:%g "$1")" ]
	fi
}

list_changes() {
	{ find $new ! -type d -printf '/%P\n' && cat $work/removed; } >$work/changes
}

mounts_a_change() {
	local path
	while read -r path; do
		! path=${path%/} awk 'index($0 "/", ENVIRON["path"] "/") == 1 { found = 1 } END { exit !found }' $work/changes || return 0
	done < <(sed -En "s#^ *(- )?path: *[\"']?(/[^\"' ]+).*#\2#p" "$1")
	return 1
}

# A static pod is restarted if its manifest is staged. That goes for each that mounts a file which changes, and for an API
# server whose member restarts. The label makes kubeadm's pods new ones, so that no back-off delays them.
stage_restarts() {
	local manifest component
	for manifest in "$kubernetes"/manifests/*; do
		if [[ ! -f $manifest || -e $new$manifest ]] || grep -qxF "$manifest" $work/removed; then continue; fi
		if mounts_a_change "$manifest" || { [[ $manifest = */kube-apiserver.yaml ]] && grep -Eq '^/etc/etcd/|/etcd$' $work/changes; }; then
			grep -vF $restart_label "$manifest" | add 600 "$manifest"
		fi
	done
	for component in "${components[@]}"; do
		manifest=$new$kubernetes/manifests/$component.yaml
		[ ! -e "$manifest" ] || sed -i "s#^  labels:\$#&\n    $restart_label: \"$(date +%s)\"#" "$manifest"
	done
}

# Once programs have been stopped, it is too late to find that a file cannot be written.
check_destinations() {
	local path folder
	while read -r path; do
		[ ! -d "$path" ] || fail "$path is a folder"
		folder=${path%/*}/
		until [ -e "${folder%/}" ] || [ "$folder" = / ]; do folder=${folder%/*/}/; done
		{ touch "$folder.quorate-draft" && rm "$folder.quorate-draft"; } || fail "cannot write $path"
		[ ! -f "$new$path" ] || (($(stat -c %s "$new$path") < $(df --block-size 1 --output=avail "$folder" | tail -n 1))) ||
			fail "there is no room for $path"
	done <$work/changes
}

rm -rf $work
install -d -m 700 $work
mkdir -p $new
touch $work/{removed,users}
kubernetes_version='' kubernetes_url='' patches='' lacking=''
if [ -e "$files/kubeadm.yaml" ]; then
	[ -e $state/post-commands.done ] || fail "the host's bootstrap has not ended"
	# shellcheck source=/dev/null
	. "$files/kubernetes"
	[ ! -e "$files/fetches-kubernetes" ] || lacking=$(missing_programs "$kubernetes_version")
	certificates=$(cat $state/certificates-dir 2>/dev/null || echo $kubernetes/pki)
	mkdir -p $new$kubelet
	find $kubelet/ -maxdepth 1 -type f \( -name '*.yaml' -o -name '*.env' \) -exec cp --archive -t $new$kubelet {} +
	printf '%s\n' $kubernetes $kubelet "$certificates" "$patches" | sort -u >$work/folders
	while read -r folder; do copy_folder "$folder"; done <$work/folders
	# kubeadm would otherwise look these up anew, and might find a virtual address or a later host name.
	{
		echo "address $(sed -En 's/.*advertise-address.endpoint: //; T; s/:[0-9]+.?$//; s/[^0-9a-f.:]//g; p' $state/generated/kube-apiserver.yaml) ."
		echo "node $(sed -n 's/^- name: system:node://p' $kubernetes/kubelet.conf) ."
	} >$work/jinja
	! grep -q '  .$' $work/jinja || fail "could not find the API server's address or the Node's name on this host"
fi
# shellcheck source=/dev/null
etcd_version=$([ ! -e "$files/settings" ] || { . "$files/settings" && echo "${version:?}"; })
if [ -n "$lacking" ] || [ -e "$files/fetches-etcd" ]; then
	run_fetch_commands "$files/fetch-commands" $work/fetched "$kubernetes_version" "$etcd_version"
fi
mkdir -p $work/fetched

stage_user_files
[ ! -e "$files/settings" ] || stage_etcd_settings
[ ! -e "$files/member-server.crt" ] || stage_member_certificates
[ ! -e "$files/kubeadm.yaml" ] || stage_control_plane

list_changes
while read -r path; do
	if [[ -e $new$path || -L $new$path ]] && is_unchanged "$path"; then rm "$new$path"; fi
done <$work/changes
list_changes
[ ! -e "$files/kubeadm.yaml" ] || stage_restarts
list_changes
rm -rf $work/fetched
check_destinations
cp "$files/target" $work/target.new
find $work \( -type f -o -type d \) -exec sync {} +
mv $work/target{.new,}
sync $work
# link.sh makes another.
[ ! -e "$files/member-server.crt" ] || rm $state/link/member.key
