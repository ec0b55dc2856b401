#!/bin/bash
# The images and the pods' folders that a cluster leaves on a host. They outlast the wipe, since the same cluster may come
# back for its volumes, as in a rollout. They are deleted before any other cluster's bootstrap. This follows host.sh in each request.
#
# $LEFT/ca is that cluster's CA, $LEFT/images has digests, and each line of $LEFT/folders a time of birth and a path.

# Seconds since 1970, or 0 if the file is missing or its file system does not tell.
birth() { stat --format %W -- "$1" 2>/dev/null || echo 0; }

# For each writable bind mount of containerd's running containers, the pod's own folder and the mount's source.
pod_mounts() {
	cloud_init_python - "$CONTAINERS"/*/config.json <<'PYTHON'
import json, re, sys
table = [line.split()[2:5] for line in open("/proc/self/mountinfo")]
def origin(source):
    """The kubelet binds a local PersistentVolume into the pod's folder. This finds where it comes from."""
    if "/kubernetes.io~local-volume/" in source:
        for device, root, target in table:
            for other, other_root, top in table if target == source else []:
                if other == device and other_root == "/":
                    return top.rstrip("/") + root
    return source
for file in sys.argv[1:]:
    try:
        mounts = json.load(open(file)).get("mounts") or []
    except (OSError, ValueError):
        continue
    found = (re.match(r"(\S*/pods/[-0-9a-f]+)/", mount.get("source", "")) for mount in mounts)
    pod = next((match[1] for match in found if match), None)
    for mount in mounts:
        source = origin(mount.get("source", ""))
        if pod and mount.get("type") == "bind" and "ro" not in mount.get("options", []):
            if source.isprintable() and not source.startswith(pod + "/"):
                print(pod, source)
PYTHON
}

# A folder is the cluster's only if it was made for a pod: after that pod came to the host, or by a provisioner of volumes.
# One on a network file system may be in use elsewhere.
note_pod_folders() {
	local pod path born since
	compgen -G "$CONTAINERS/*/config.json" >/dev/null || return 0
	while read -r pod path; do
		[[ $(timeout 2 stat --file-system --format %T -- "$path") =~ ^(ext.*|xfs|btrfs|zfs|f2fs|overlayfs)$ ]] || continue
		if [[ ! -d $path || -L $path ]] || mountpoint -q -- "$path"; then continue; fi
		since=$(birth "$pod")
		[[ ! ${path##*/} =~ ^pvc-[-0-9a-f]{36} ]] || since=$(birth "$DIR/id")
		born=$(birth "$path")
		if ((since > 0 && born >= since)) && ! grep -qsxF -- "$born $path" "$DIR/folders"; then
			echo "$born $path" >>"$DIR/folders"
		fi
	done < <(pod_mounts | sort -u)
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

# The first certificate of a file, as one word.
first_certificate() { sed '/END CERTIFICATE/q' "$1" | tr -d '[:space:]'; }

# It runs once, before kubeadm's reset takes the CA away.
record_leftovers() {
	[ ! -e "$DIR/recorded" ] || return 0
	note_pod_folders
	mkdir -p "$LEFT"
	chmod 700 "$LEFT"
	touch "$DIR/folders" "$LEFT/folders" "$LEFT/images"
	cat "$DIR/folders" >>"$LEFT/folders"
	[ ! -e "$CLUSTER_CA" ] || first_certificate "$CLUSTER_CA" >"$LEFT/ca"
	touch "$DIR/recorded"
}

# This comes last, when the pods have stopped and containerd has its old settings. A folder that is empty or gone needs no record.
finish_leftovers() {
	local born path
	[ -d "$LEFT" ] || return 0
	if [ -e "$DIR/images" ]; then
		image_digests >"$DIR/images.new" || fail "containerd does not list its images"
		comm -13 "$DIR/images" "$DIR/images.new" >>"$LEFT/images"
	fi
	sort -u "$LEFT/folders" | while read -r born path; do
		if [ "$(birth "$path")" = "$born" ] && ! rmdir -- "$path" 2>/dev/null; then echo "$born $path"; fi
	done >"$LEFT/folders.new"
	mv "$LEFT/folders.new" "$LEFT/folders"
	[[ -s $LEFT/folders || -s $LEFT/images ]] || rm -r "$LEFT"
}

# A cluster is known by its CA, which stays the same through a move and differs for a namesake.
clear_other_clusters_leftovers() {
	local born path names
	[ -d "$LEFT" ] || return 0
	if [[ -s $LEFT/ca && $(tr -d '[:space:]' <"$DIR/ca") == *"$(<"$LEFT/ca")"* ]]; then return 0; fi
	while read -r born path; do
		[ "$(birth "$path")" = "$born" ] || continue
		! findmnt --list --noheadings --output TARGET | sed 's,$,/,' | grep -F -- "$path/" ||
			fail "something is mounted in $path, which has another cluster's data"
		rm -rf --one-file-system -- "$path" || fail "$path has another cluster's data, and cannot be removed"
	done <"$LEFT/folders"
	if [ -s "$LEFT/images" ]; then
		names=$(images list | awk 'NR == FNR { left[$0]; next } $3 in left { print $1 }' "$LEFT/images" -) ||
			fail "containerd does not list its images"
		# shellcheck disable=SC2086 # An image's name has no space.
		[ -z "$names" ] || images remove --sync $names || fail "another cluster's images cannot be removed"
	fi
	rm -r "$LEFT"
}
