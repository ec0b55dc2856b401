#!/usr/bin/env bash
# Runs promtool. Where there is none it is unpacked into the cache, since installing Debian 12's package would start a server.
set -euo pipefail

folder=${XDG_CACHE_HOME:-$HOME/.cache}/quorate-lab/promtool
PATH=$PATH:$folder

if ! command -v promtool >/dev/null; then
    work=$(mktemp --directory)
    apt-cache show prometheus >/dev/null 2>&1 || apt-get update >&2
    package=$(apt-cache pkgnames promtool | grep --line-regexp promtool || echo prometheus)
    (cd "$work" && apt-get download --quiet "$package") >&2
    dpkg-deb --extract "$work"/*.deb "$work/root"
    install -D "$work/root/usr/bin/promtool" "$folder/promtool"
    rm -rf "$work"
fi
exec promtool "$@"
