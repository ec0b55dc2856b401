#!/bin/bash
# Installs etcd from the image, else from etcdadm's archive cache, else from a container image, else from a verified download.
# An update in place gives its own settings, and a folder that gets the programs instead. They may be there already.
set -euo pipefail
# shellcheck source=/dev/null
. "${1:-/var/lib/quorate/settings}"
staging=${2-}
: "${version:?}" "${release:?}" "${release_url:?}" "${install_dir:?}" "${release_sha256=}" "${image=}" "${takes_later_patch=}"
export http_proxy https_proxy no_proxy

work=/var/lib/quorate/install
cache=/var/cache/etcdadm/etcd
mounted=/run/quorate-etcd-image
rm -rf $work
mkdir -p $work/unpacked
trap 'rm -rf $work' EXIT

fail() {
	echo "quorate: $*" >&2
	[ ! -s $work/pull ] || echo "quorate: the host has no etcd $version, and could not pull $image: $(tail -n 1 $work/pull)" >&2
	exit 1
}

case $(uname -m) in
x86_64) arch=amd64 ;;
aarch64 | arm64) arch=arm64 ;;
*) fail "etcd is supported on amd64 and arm64, not on $(uname -m)" ;;
esac

has_etcd() {
	local found
	[ -x "$1/etcdctl" ] && found=$("$1/etcd" --version 2>&1 | sed -n 's/^etcd Version: //p') || return
	[[ $found = "$version" || $found = "$release" ]] ||
		[[ $takes_later_patch && $found =~ ^${version%.*}\.([0-9]+)$ && ${BASH_REMATCH[1]} -gt ${version##*.} ]]
}

matches() {
	[ "$(sha256sum <"$1")" = "$2  -" ]
}

# The URL goes by standard input, since it may hold a password.
fetch() {
	curl --config - --globoff --fail --silent --show-error --location --proto =http,https --retry 3 \
		--connect-timeout 20 --speed-limit 1024 --speed-time 60 --output "$2" <<<"url = \"$1\""
}

download() {
	local url=$release_url sum=$release_sha256 path name
	[[ ${url%%\?*} == *.gz ]] || url+=/v$release/etcd-v$release-linux-$arch.tar.gz
	path=${url%%\?*}
	name=${path##*/}
	if [ -z "$sum" ]; then
		fetch "${path%/*}/SHA256SUMS" $work/sums ||
			fail "not installing $name: no SHA256SUMS was fetched from beside it, and etcdReleaseSHA256 is not set"
		sum=$(tr -d '\r' <$work/sums | awk -v name="$name" '{ sub(/^.*[*\/]/, "", $2) } $2 == name { print tolower($1) }' | uniq)
		[ -n "$sum" ] || fail "not installing $name: SHA256SUMS does not list it"
	fi
	fetch "$url" "$1" || fail "could not download $name"
	matches "$1" "$sum" || fail "not installing $name: its SHA-256 is not $sum"
}

copy_from_image() {
	mkdir -p $mounted
	ctr images unmount --rm $mounted &>/dev/null
	ctr images mount "$1" $mounted >/dev/null || return
	rm -f $work/unpacked/*
	cp $mounted/usr/local/bin/etcd{,ctl,utl} $work/unpacked 2>/dev/null
	ctr images unmount --rm $mounted >/dev/null
	has_etcd $work/unpacked
}

# Tries the images of this minor that containerd has, the wanted one first, and then pulls that. crictl pulls as the kubelet
# would, with containerd's mirrors and proxy.
take_from_containerd() {
	local present name
	[ -n "$image" ] && command -v ctr >/dev/null && systemctl start --no-block containerd.service || return
	export CONTAINERD_NAMESPACE=k8s.io CONTAINERD_SNAPSHOTTER
	CONTAINERD_SNAPSHOTTER=$(containerd config dump 2>/dev/null | sed -En "s/^ *snapshotter = ['\"](.+)['\"]/\1/p" | head -n 1)
	for _ in {1..20}; do
		present=$(ctr images list --quiet 2>/dev/null) && break
		sleep 0.5
	done
	for name in $(grep -Fx "$image" <<<"$present") $(grep -E "/etcd:v?${version%.*}\." <<<"$present" | sort -V); do
		copy_from_image "$name" && return
	done
	if command -v crictl >/dev/null; then
		timeout 300 crictl --runtime-endpoint unix:///run/containerd/containerd.sock pull "$image"
	else
		timeout 300 ctr images pull --hosts-dir /etc/containerd/certs.d "$image"
	fi >/dev/null 2>$work/pull && copy_from_image "$image"
}

# Sets $from to a folder that holds the programs.
find_etcd() {
	for from in $staging "$install_dir" /usr/local/bin /usr/bin /opt/bin; do
		has_etcd "$from" && return
	done
	local name cached archive='' later=''
	[ -z "$takes_later_patch" ] || later=$(find $cache -name "v${version%.*}.*" -printf '%f\n' 2>/dev/null | cut -c 2- |
		cat - <(echo "$version") | sort -V | tail -n 1) || true
	for name in $later "$version" "$release"; do
		cached=$cache/v$name/etcd-v$name-linux-$arch.tar.gz
		if [ -e "$cached" ] && { [ -z "$release_sha256" ] || matches "$cached" "$release_sha256"; }; then
			archive=$cached
		fi
	done
	if [ -z "$archive" ]; then
		from=$work/unpacked
		take_from_containerd && return
		rm -f $from/*
		archive=$work/etcd.tar.gz
		download $archive
	fi
	tar -xzf "$archive" -C $work/unpacked --no-same-owner
	from=$(dirname "$(find $work/unpacked -type f -name etcdctl -print -quit)")
	has_etcd "$from" || fail "the archive does not hold etcd $version and etcdctl for $arch"
}

find_etcd
install_dir=${staging:-$install_dir}
mkdir -p "$install_dir"
# etcd comes last: once it is there, the rest is.
for program in etcdutl etcdctl etcd; do
	if [ -e "$from/$program" ] && [ ! "$from/$program" -ef "$install_dir/$program" ]; then
		install -m 755 "$from/$program" "$install_dir/.$program"
		mv "$install_dir/.$program" "$install_dir/$program"
	fi
done
[ -z "$staging" ] || exit 0
ln -sfn "$install_dir" /opt/quorate/bin
install -m 755 /opt/quorate/etcdctl.sh "$install_dir/etcdctl.sh"
