#!/bin/bash
# Installs etcd from the image, else from etcdadm's archive cache, else from a verified download.
set -euo pipefail
# shellcheck source=/dev/null
. /var/lib/quorate/settings
: "${version:?}" "${release:?}" "${release_url:?}" "${install_dir:?}" "${release_sha256=}"
export http_proxy https_proxy no_proxy

work=/var/lib/quorate/install
rm -rf $work
mkdir -p $work/unpacked
trap 'rm -rf $work' EXIT

fail() {
	echo "quorate: $*" >&2
	exit 1
}

case $(uname -m) in
x86_64) arch=amd64 ;;
aarch64 | arm64) arch=arm64 ;;
*) fail "etcd is supported on amd64 and arm64, not on $(uname -m)" ;;
esac

has_etcd() {
	[ -x "$1/etcdctl" ] && grep -Fxq -e "etcd Version: $version" -e "etcd Version: $release" <("$1/etcd" --version 2>&1)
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

# Sets $from to a folder that holds the programs.
find_etcd() {
	for from in "$install_dir" /usr/local/bin /usr/bin /opt/bin; do
		has_etcd "$from" && return
	done
	local name cached archive=
	for name in "$version" "$release"; do
		cached=/var/cache/etcdadm/etcd/v$name/etcd-v$name-linux-$arch.tar.gz
		if [ -e "$cached" ] && { [ -z "$release_sha256" ] || matches "$cached" "$release_sha256"; }; then
			archive=$cached
		fi
	done
	if [ -z "$archive" ]; then
		archive=$work/etcd.tar.gz
		download $archive
	fi
	tar -xzf "$archive" -C $work/unpacked --no-same-owner
	from=$(dirname "$(find $work/unpacked -type f -name etcdctl -print -quit)")
	has_etcd "$from" || fail "the archive does not hold etcd $version and etcdctl for $arch"
}

find_etcd
mkdir -p "$install_dir"
# etcd comes last: once it is there, the rest is.
for program in etcdutl etcdctl etcd; do
	if [ -e "$from/$program" ] && [ ! "$from/$program" -ef "$install_dir/$program" ]; then
		install -m 755 "$from/$program" "$install_dir/.$program"
		mv "$install_dir/.$program" "$install_dir/$program"
	fi
done
ln -sfn "$install_dir" /opt/quorate/bin
install -m 755 /opt/quorate/etcdctl.sh "$install_dir/etcdctl.sh"
