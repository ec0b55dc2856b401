#!/bin/bash
# The images and the pods' folders that a cluster leaves on a host. They outlast the wipe, since the same cluster may come
# back for its volumes, as in a rollout. They are deleted before any other cluster's bootstrap. This follows host.sh in each request.
#
# $LEFT/keys has the public keys of that cluster's CA, $LEFT/images has digests, and each line of $LEFT/folders a time of birth
# and a path. $LEFT/images-before has the host's own digests, until containerd has told which others there are.

# Seconds since 1970, or 0 if the file is missing or its file system does not tell.
birth() { stat --format %W -- "$1" 2>/dev/null || echo 0; }

mount_table() { cat /proc/self/mountinfo; }

# The path that has been bound to this mount point, by way of the widest mount of the same file system.
mount_origin() {
	mount_table | POINT=$1 awk '
		{ device[NR] = $3; root[NR] = $4; point[NR] = $5; gsub(/\\040/, " ", root[NR]); gsub(/\\040/, " ", point[NR]) }
		point[NR] == ENVIRON["POINT"] { bound = NR }
		END {
			if (!bound) exit
			widest = bound
			for (n = 1; n <= NR; n++) {
				sub(/\/$/, "", root[n])
				if (device[n] == device[bound] && index(root[widest], root[n] "/") == 1) widest = n
			}
			sub(/\/$/, "", point[widest])
			print point[widest] substr(root[bound], length(root[widest]) + 1)
		}
	'
}

# The mode and source of each bind mount in a container's config.json, which containerd writes without spaces and in this order.
# Of JSON's escapes, only those for &, < and > are read. A source with any other is left out.
bind_mounts() {
	local pattern='\{"destination":"([^"\]|\\.)*","type":"bind","source":"(([^"\]|\\u00(26|3c|3e))*)","options":\[([^]]*)\]'
	local mount mode
	while read -r mount; do
		[[ $mount =~ $pattern ]] || continue
		mode=rw
		[[ ${BASH_REMATCH[5]} != *'"ro"'* ]] || mode=ro
		printf '%s %b\n' "$mode" "${BASH_REMATCH[2]}"
	done < <(grep -soE "$pattern" "$1")
}

# For each writable volume of a container that lies outside the kubelet's folder, the pod's own folder and the volume's.
container_volumes() {
	local mounts pod kubelet mode path
	mounts=$(bind_mounts "$1")
	[[ $mounts =~ r[ow]\ ((/[^[:space:]]*)/pods/[-0-9a-f]+)/ ]] || return 0
	pod=${BASH_REMATCH[1]} kubelet=${BASH_REMATCH[2]}
	while IFS=' ' read -r mode path; do
		[ "$mode" = rw ] || continue
		# The kubelet binds a local PersistentVolume, and a subPath of any volume, into the pod's folder first.
		if [[ $path == "$pod"/@(volumes/kubernetes.io~local-volume|volume-subpaths)/* ]]; then
			path=$(mount_origin "$(realpath -m "$pod")${path#"$pod"}")
		fi
		[[ $path == /* && $path != "$kubelet"/* && $path != "$(realpath -m "$kubelet")"/* ]] || continue
		# All of a provisioned volume is the cluster's, whichever part of it is mounted.
		while [[ $path =~ ^(.*/pvc-[-0-9a-f]{36}[^/]*)/ ]]; do path=${BASH_REMATCH[1]}; done
		echo "$pod $path"
	done <<<"$mounts"
}

pod_volumes() {
	local config
	for config in "$CONTAINERS"/*/config.json; do container_volumes "$config"; done | sort -u
}

# A folder is the cluster's only if it was made for a pod: after that pod came to the host, or by a provisioner of volumes.
# One on a network file system may be in use elsewhere.
note_pod_folders() {
	local pod path born since
	while read -r pod path; do
		[[ $(timeout 2 stat --file-system --format %T -- "$path") =~ ^(ext.*|xfs|btrfs|zfs|f2fs|overlayfs)$ ]] || continue
		if [[ ! -d $path || -L $path ]] || mountpoint -q -- "$path"; then continue; fi
		since=$(birth "$pod")
		[[ ! ${path##*/} =~ ^pvc-[-0-9a-f]{36} ]] || since=$(birth "$DIR/id")
		born=$(birth "$path")
		if ((since > 0 && born >= since)) && ! grep -qsxF -- "$born $path" "$DIR/folders"; then
			echo "$born $path" >>"$DIR/folders"
		fi
	done < <(pod_volumes)
}

# ctr on Kubernetes' images. A containerd that was not running is stopped again, so that it reads the next bootstrap's settings.
images() {
	local status=0
	command -v ctr >/dev/null && systemctl cat containerd.service &>/dev/null || return 0
	if systemctl is-active --quiet containerd.service; then
		ctr --namespace k8s.io images "$@"
	else
		systemctl reset-failed containerd.service 2>/dev/null || true
		systemctl start containerd.service && ctr --namespace k8s.io images "$@" || status=$?
		systemctl stop containerd.service
		return $status
	fi
}

image_digests() { images list | awk 'NR > 1 { print $3 }' | sort -u; }

# Without this list, as on a host that an earlier release has bootstrapped, no image counts as the cluster's.
note_own_images() {
	if image_digests >"$DIR/images.new"; then mv "$DIR/images.new" "$DIR/images"; fi
}

# Adds the images that the cluster has brought to its list. If containerd does not answer, that is left for the next call.
note_gained_images() {
	[ -e "$LEFT/images-before" ] && image_digests >"$DIR/images.new" || return 0
	comm -13 "$LEFT/images-before" "$DIR/images.new" >>"$LEFT/images"
	rm "$LEFT/images-before"
}

# A line for the public key of each certificate in a file.
public_keys() {
	local certificate key
	[ -f "$1" ] || return 0
	while read -r certificate; do
		if key=$(base64 -d <<<"$certificate" | openssl x509 -inform DER -noout -pubkey); then
			grep -v ^- <<<"$key" | paste -sd ''
		fi
	done < <(tr -d '[:space:]' <"$1" | grep -oE 'BEGINCERTIFICATE-+[^-]+' | sed 's/.*-//')
}

# note_key FILE: the cluster is known by the key of a CA file's first certificate. Any others may be issuers that clusters share.
note_key() {
	local key
	key=$(public_keys "$1" | sed -n 1p)
	[ -z "$key" ] || grep -qsxF -- "$key" "$DIR/keys" || echo "$key" >>"$DIR/keys"
}

# A drain takes the pods away before the wipe, and someone's kubeadm reset the CA, so each probe notes them.
# The CA on the host is all that tells whose a claim of release 0.1.0 is.
note_cluster() {
	note_key "$CLUSTER_CA"
	note_pod_folders
}

# It runs once, before kubeadm's reset.
record_leftovers() {
	[ ! -e "$DIR/recorded" ] || return 0
	# A bootstrap that has not got past an earlier cluster's leftovers has run nothing, and they are still that cluster's.
	[[ ! -d $LEFT || -e $DIR/owns-leftovers ]] || return 0
	note_cluster
	touch "$DIR"/{owns-leftovers,folders,keys}
	mkdir -p "$LEFT"
	chmod 700 "$LEFT"
	touch "$LEFT/images"
	cat "$DIR/folders" >>"$LEFT/folders"
	cat "$DIR/keys" >>"$LEFT/keys"
	touch "$DIR/recorded"
}

# This comes last, when the pods have stopped and containerd has its old settings. A folder that is empty or gone needs no record.
finish_leftovers() {
	local born path
	[[ -d $LEFT && -e $DIR/recorded ]] || return 0
	if [[ -e $DIR/images && ! -e $LEFT/images-before ]]; then
		cp "$DIR/images" "$LEFT/images.new"
		mv "$LEFT/images.new" "$LEFT/images-before"
	fi
	note_gained_images
	sort -u "$LEFT/folders" | while read -r born path; do
		if [ "$(birth "$path")" = "$born" ] && ! rmdir -- "$path" 2>/dev/null; then echo "$born $path"; fi
	done >"$LEFT/folders.new"
	mv "$LEFT/folders.new" "$LEFT/folders"
	[[ -s $LEFT/folders || -s $LEFT/images || -e $LEFT/images-before ]] || rm -r "$LEFT"
}

# Whose the leftovers are: "ours", "another's" or "unknown". The key of a CA outlasts a move and a renewal, and differs for a namesake.
leftovers_owner() {
	local keys
	keys=$(public_keys "$DIR/ca")
	if [[ ! -s $LEFT/keys || (-z $keys && ! -e $DIR/new-cluster) ]]; then
		echo unknown
	elif grep -qxFf "$LEFT/keys" <<<"$keys"; then
		echo ours
	else
		echo "another's"
	fi
}

delete_left_folders() {
	local born path
	while read -r born path; do
		[ "$(birth "$path")" = "$born" ] || continue
		! findmnt --list --noheadings --output TARGET | sed 's,$,/,' | grep -F -- "$path/" ||
			fail "something is mounted in $path, which has another cluster's data"
		rm -rf --one-file-system -- "$path" || fail "$path has another cluster's data, and cannot be removed"
	done <"$LEFT/folders"
}

# No later claim deletes these folders either. The host's owner gets a list of them.
disown_left_folders() {
	local list
	[ -s "$LEFT/folders" ] || return 0
	list=$SAVED/$(<"$DIR/id")/kept-folders
	(
		umask 077
		mkdir -p -- "${list%/*}"
		cut -d ' ' -f 2- "$LEFT/folders" >"$list"
	)
	logger --tag quorate-pool "Pods' folders are kept, since it is not known whether they are this cluster's. See $list." || true
}

# If containerd does not answer, they stay on the list. The bootstrap goes on, since its commands may be what mends containerd.
delete_left_images() {
	local names
	[ -s "$LEFT/images" ] || return 0
	names=$(images list | awk 'NR == FNR { left[$0]; next } $3 in left { print $1 }' "$LEFT/images" -) || return 0
	# shellcheck disable=SC2086 # An image's name has no space.
	[ -z "$names" ] || images remove --sync $names || fail "another cluster's images cannot be removed"
	: >"$LEFT/images"
}

# Whatever is still on record after this passes to the present claim.
clear_other_clusters_leftovers() {
	local owner
	note_key "$DIR/ca"
	[ -d "$LEFT" ] || return 0
	note_gained_images
	owner=$(leftovers_owner)
	if [ "$owner" != ours ]; then
		if [ "$owner" = unknown ]; then disown_left_folders; else delete_left_folders; fi
		: >"$LEFT/folders"
		delete_left_images
		: >"$LEFT/keys"
	fi
	touch "$DIR/owns-leftovers"
}
