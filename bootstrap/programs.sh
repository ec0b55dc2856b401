# shellcheck shell=bash
# Functions that find the programs of a control-plane host, and get them in the version that the spec asks for. kubeadm.sh does
# that on a new host, whose image may be from before an upgrade in place, and update/stage.sh on a running one.

# Ordinary pods may run programs of the same names, and those are not on the host's network.
process_of() {
	pgrep --oldest --exact "${1:0:15}" --ns 1 --nslist net || true
}

# Prints where a program is, or belongs. One beside the kubelet comes first, since PATH may lead to a wrapper.
place_of() {
	local kubelet
	kubelet=$(readlink -f "$(command -v kubelet)") || kubelet=/usr/bin/kubelet
	if [ -e "${kubelet%/*}/$1" ] || ! command -v "$1" >/dev/null; then
		echo "${kubelet%/*}/$1"
	else
		readlink -f "$(command -v "$1")"
	fi
}

# has_version FILE VERSION. A distributor's suffix does not count.
has_version() {
	local answer
	case ${1##*/} in
	kubeadm) answer=$("$1" version --output short) ;;
	kubelet) answer=$("$1" --version) ;;
	kubectl) answer=$("$1" version --client) ;;
	esac 2>/dev/null && [[ $answer =~ v[0-9]+\.[0-9]+\.[0-9]+ && ${BASH_REMATCH[0]} = "${2%%[-+]*}" ]]
}

# The URL goes by standard input, since it may hold a password.
download() {
	curl --config - --globoff --fail --silent --show-error --location --proto =http,https --retry 3 \
		--connect-timeout 20 --speed-limit 1024 --speed-time 60 --output "$2" <<<"url = \"$1\""
}

# run_fetch_commands FILE FOLDER KUBERNETES ETCD: runs the user's commands, which leave programs in the folder.
run_fetch_commands() {
	mkdir -p "$2"
	[ ! -s "$1" ] || (cd "$2" && DESTINATION=$2 KUBERNETES_VERSION=$3 ETCD_VERSION=$4 timeout 30m sh -e "$1") || {
		echo "quorate: the fetchCommands failed with status $?" >&2
		return 1
	}
}

# Prints the programs that the host lacks in this version.
missing_programs() {
	local program
	for program in kubeadm kubelet kubectl; do
		has_version "$(place_of $program)" "$1" || echo $program
	done
}

# fetch_program NAME FOLDER VERSION URL: downloads a program, unless the folder has it, and checks it.
fetch_program() {
	local file=$2/$1 arch url
	if [ ! -e "$file" ]; then
		arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
		url=$4/$3/bin/linux/$arch/$1
		if ! download "$url.sha256" "$file.sha256" || ! download "$url" "$file.part"; then
			echo "quorate: could not download $1 $3 and its checksum; see spec.rollout.strategy.inPlace" >&2
			return 1
		fi
		if [ "$(openssl dgst -sha256 -r "$file.part" | cut -c -64)" != "$(head -c 64 "$file.sha256" | tr A-F a-f)" ]; then
			echo "quorate: the download of $1 $3 does not match its checksum" >&2
			return 1
		fi
		mv "$file.part" "$file"
	fi
	chmod 755 "$file"
	has_version "$file" "$3" || {
		echo "quorate: the $1 that was fetched does not run here, or is not $3" >&2
		return 1
	}
}

# Has a pool's wipe put a file back as it is now. bootstrap/pool/files.sh reads these notes.
tell_pool() {
	local pool=/var/lib/quorate-pool path
	path=$(realpath --canonicalize-missing "$1")
	[ -e $pool/paths ] && ! grep -qxF -- "$path" $pool/paths || return 0
	[ ! -e "$path" ] || { mkdir -p "$pool/kept${path%/*}" && cp --archive "$path" "$pool/kept$path"; }
	echo "$path" >>$pool/paths
}

# put_file FROM TO: replaces a file or a link in one step. The kubelet passes over names that begin with a dot.
put_file() {
	local draft=${2%/*}/.quorate-draft
	(umask 022 && mkdir -p "${2%/*}/") && rm -f "$draft" || return
	cp --no-dereference --preserve=mode,ownership "$1" "$draft" || return
	# To a pool's wipe, a later time would mean that the host's owner has edited the file.
	! grep -qsxF -- "$2" /var/lib/quorate-pool/paths || touch --no-dereference --reference /var/lib/quorate-pool/id "$draft"
	[ -L "$draft" ] || sync "$draft" || return
	mv --no-target-directory "$draft" "$2" && sync "${2%/*}/"
}
