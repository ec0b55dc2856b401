#!/bin/bash
# Undoes what the bootstrap data did to a host's files, without losing what the host's owner has done to them since.
# It follows host.sh in each request. $DIR/kept has each file from before the bootstrap, and $DIR/written from after it.

# copy_under FOLDER FILE: copies a file to its own path under a folder.
copy_under() {
	mkdir -p -- "$1${2%/*}"
	cp --archive --no-target-directory -- "$2" "$1$2"
}

# Notes a file that is about to be written, and copies it if it exists.
keep() {
	local path
	for path; do
		path=$(realpath --canonicalize-missing "/$path")
		! grep -qxF -- "$path" "$DIR/paths" || continue
		[ ! -e "$path" ] || copy_under "$DIR/kept" "$path"
		echo "$path" >>"$DIR/paths"
	done
}

# The same for a file that the data only appends to, and that is the owner's even if it is new.
keep_appended() {
	keep "$1"
	realpath --canonicalize-missing "/$1" >>"$DIR/appended"
}

is_in_cluster_folder() {
	local folder
	for folder in $FOLDERS; do
		[[ $1 != "$(realpath --canonicalize-missing "$folder")"/* ]] || return 0
	done
	return 1
}

# starts_with FILE START: whether a file begins with all the bytes of another.
starts_with() { [ "$(head --bytes "$(stat --format %s "$2")" "$1" | sha256sum)" = "$(sha256sum <"$2")" ]; }

is_same() { [ "$(sha256sum <"$1")" = "$(sha256sum <"$2")" ]; }

# Copies each file that has been written by now, unless it has a copy.
note_written() {
	local path
	while read -r path; do
		if [[ ! -f $path || -e $DIR/written$path ]] || is_in_cluster_folder "$path"; then continue; fi
		if [ -f "$DIR/kept$path" ] && is_same "$path" "$DIR/kept$path"; then continue; fi
		copy_under "$DIR/written" "$path"
	done <"$DIR/paths"
}

# Gives $DIR/ended the time at which the bootstrap ended. Quorate's own data runs the user's commands after its success.
note_bootstrap_end() {
	local mark last=$DIR/id
	[ ! -e "$DIR/ended" ] || return 0
	for mark in "$DIR/succeeded" /var/lib/quorate/post-commands.done; do
		[ ! "$mark" -nt "$last" ] || last=$mark
	done
	if [[ ! -e $DIR/succeeded && -e $DIR/log ]]; then last=$DIR/log; fi
	touch --reference "$last" "$DIR/ended"
}

# without_added_lines BEFORE WRITTEN PRESENT: prints PRESENT without the lines that WRITTEN has added to BEFORE.
without_added_lines() {
	awk '
		FILENAME == ARGV[1] { original[$0]++; last = $0; count = FNR; next }
		FILENAME == ARGV[2] {
			# If the last line had no end, the first appended line has been joined to it.
			if (FNR == count && !($0 in original) && last != "" && index($0, last) == 1) joined = $0
			else written[$0]++
			next
		}
		joined != "" && $0 == joined { print last; next }
		++seen[$0] <= original[$0] || seen[$0] > written[$0] { print }
	' "$@"
}

was_appended_to() {
	local before=$DIR/kept$1 written=$DIR/written$1
	[ -f "$written" ] || return 1
	if [ -s "$before" ]; then starts_with "$written" "$before"; else grep -qsxF -- "$1" "$DIR/appended"; fi
}

put_back() {
	rm -f -- "$1" || fail "$1 cannot be removed"
	if [ -e "$DIR/kept$1" ]; then
		mkdir -p -- "${1%/*}/"
		cp --archive -- "$DIR/kept$1" "$1"
	fi
}

# Puts $DIR/merged in a file's place. The file gets its old mode and owner back, unless those have been changed since too.
install_merged() {
	local path=$1 model=$1
	if [[ -e $DIR/kept$path && $(stat --format %a:%u:%g "$path") == "$(stat --format %a:%u:%g "$DIR/written$path")" ]]; then
		model=$DIR/kept$path
	fi
	cp --archive -- "$model" "$path.quorate-new"
	cat "$DIR/merged" >"$path.quorate-new"
	mv -T -- "$path.quorate-new" "$path"
}

save_merged() {
	local copy
	copy=$SAVED/$(<"$DIR/id")$1
	(
		umask 077
		mkdir -p -- "${copy%/*}"
		cat "$DIR/merged" >"$copy"
	)
	logger --tag quorate-pool "$1 was edited after the bootstrap, and is put back. The edits are in $copy." || true
}

undo_file() {
	local path=$1 before=$DIR/kept$1 written=$DIR/written$1
	[ -e "$before" ] || before=/dev/null
	if was_appended_to "$path"; then
		[ -f "$path" ] || return 0
		if starts_with "$path" "$written"; then
			tail --bytes "+$(($(stat --format %s "$written") + 1))" "$path" >"$DIR/later"
			# The owner's first new line must not be joined to an old last line that has no end.
			if [ -s "$DIR/later" ]; then awk 1 "$before" | cat - "$DIR/later"; else cat "$before"; fi >"$DIR/merged"
		else
			without_added_lines "$before" "$written" "$path" >"$DIR/merged"
		fi
		if [[ -s $DIR/merged || -e $DIR/kept$path ]]; then install_merged "$path"; else put_back "$path"; fi
		return
	fi
	if [[ -f $path && $path -nt $DIR/ended ]] && ! is_in_cluster_folder "$path" && ! is_same "$path" "$before"; then
		# An earlier release has made no copy of what it wrote, so there the whole file counts as edited.
		[ -e "$written" ] || written=/dev/null
		without_added_lines "$before" "$written" "$path" >"$DIR/merged"
		# With no line of the bootstrap's left in it, a file that the host had is the owner's again.
		if [[ -e $DIR/kept$path && -s $written ]] && is_same "$DIR/merged" <(awk 1 "$path"); then return; fi
		if [ -s "$DIR/merged" ] && ! is_same "$path" "$written"; then save_merged "$path"; fi
	fi
	put_back "$path"
}

# Each file is undone once, so that a wipe which is repeated leaves alone what has been edited meanwhile.
undo_files() {
	local path
	while read -r path; do
		! grep -qsxF -- "$path" "$DIR/undone" || continue
		undo_file "$path"
		echo "$path" >>"$DIR/undone"
	done <"$DIR/paths"
}
