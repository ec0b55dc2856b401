#!/bin/sh
# These checks judge the machine under the lab, which a manifest cannot change. All others still apply.
ignored=--ignore-preflight-errors=SystemVerification,NumCPU,Swap

case "${1-} ${2-} ${3-}" in
"init phase preflight" | "join phase preflight") set -- "$@" "$ignored" ;;
"init phase "* | "join phase "*) ;;
"init "* | "join "*) set -- "$@" "$ignored" ;;
esac
exec /usr/bin/kubeadm "$@"
