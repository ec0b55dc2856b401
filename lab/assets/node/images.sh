#!/bin/bash
# Makes the images that kubeadm asks for, and imports them into /var/lib/containerd. It runs once, in a
# host's root file system. /mnt/VERSION holds the programs of each Kubernetes version.
set -euo pipefail
architecture=$1
root=/var/lib/containerd/scratch/root
archive=/var/lib/containerd/scratch/archive

add() { install -D --mode=755 "$1" "$root/$2"; }

add_busybox() {
    add /usr/bin/busybox bin/busybox
    for applet in $(busybox --list | grep --invert-match --line-regexp busybox); do
        ln --symbolic busybox "$root/bin/$applet"
    done
}

add_libraries_of() {
    for file in $(ldd "$1" | grep --only-matching '/[^ ]*'); do
        add "$file" "$file"
    done
}

add_iptables() {
    local program=/usr/sbin/xtables-nft-multi file name
    for file in $program /usr/lib/*/xtables/*.so; do
        add "$file" "$file"
    done
    add_libraries_of $program
    # This extension needs the maths library.
    add_libraries_of /usr/lib/*/xtables/libxt_statistic.so
    for name in ip{,6}tables{,-save,-restore}; do
        ln --symbolic $program "$root/usr/sbin/$name"
    done
}

begin() {
    rm -rf "$root" "$archive"
    mkdir -p "$root/tmp" "$archive"
    chmod 1777 "$root/tmp"
}

# finish NAME SETTINGS: imports what was added, as one layer. SETTINGS are JSON members of the image's config.
finish() {
    tar --create --sort=name --mtime=@0 --file "$archive/layer.tar" --directory "$root" .
    local digest
    digest=$(openssl dgst -sha256 -r "$archive/layer.tar" | cut -d' ' -f1)
    cat >"$archive/config.json" <<JSON
{"architecture": "$architecture", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]},
 "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"], $2}}
JSON
    echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$1\"], \"Layers\": [\"layer.tar\"]}]" >"$archive/manifest.json"
    tar --create --directory "$archive" config.json layer.tar manifest.json | ctr --namespace k8s.io images import -
}

containerd --log-level error &
containerd=$!
until ctr version >/dev/null 2>&1; do
    kill -0 "$containerd"
    sleep 0.1
done

for programs in /mnt/v*; do
    for image in $("$programs/kubeadm" config images list --kubernetes-version "${programs##*/}"); do
        name=${image##*/}
        name=${name%:*}
        tag=${image##*:}
        begin
        case $name in
        pause)
            add_busybox
            finish "$image" '"Entrypoint": ["sleep", "infinity"]'
            ;;
        coredns)
            add /mnt/coredns/coredns coredns
            finish "$image" '"Entrypoint": ["/coredns"]'
            ;;
        etcd)
            for program in etcd etcdctl etcdutl; do
                add "/mnt/etcd-${tag%.*}/$program" "usr/local/bin/$program"
            done
            finish "$image" '"Cmd": ["etcd"]'
            ;;
        kube-proxy)
            add_busybox
            add_iptables
            add /usr/sbin/nft usr/sbin/nft
            add_libraries_of /usr/sbin/nft
            # Without it nft lists protocols by number, and kube-proxy deletes its own rules as strangers.
            add /etc/protocols etc/protocols
            add "$programs/$name" "usr/bin/$name"
            add /mnt/scripts/kube-proxy.sh "usr/local/bin/$name"
            finish "$image" "\"Cmd\": [\"$name\"]"
            ;;
        *)
            # conda-forge's builds need the dynamic loader, though `ldd` calls them static.
            add_libraries_of /usr/bin/true
            add "$programs/$name" "usr/local/bin/$name"
            finish "$image" "\"Cmd\": [\"$name\"]"
            ;;
        esac
    done
done

# Something to run in a pod.
begin
add_busybox
finish docker.io/library/busybox:lab '"Cmd": ["sh"]'

kill "$containerd"
wait "$containerd"
rm -rf /var/lib/containerd/scratch
