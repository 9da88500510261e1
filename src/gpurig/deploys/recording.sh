# shellcheck shell=sh

# start_run WORKDIR RECORD HOME: writes the record and prints the run's number. Runs in different work directories
# share the journal in HOME, so the number is greater than those in all of them, whatever the clock says.
start_run() { with_brief_lock "$1/history" write_numbered_record "$@"; }

write_numbered_record() {
    make_folder "$1/history"
    number=$(date +%s)
    workdirs=$1$newline/var/lib/gpurig$newline$(list_workdirs "$3")$newline
    while [ -n "$workdirs" ]; do
        for file in "${workdirs%%"$newline"*}"/history/[0-9]*.json; do
            earlier=${file##*/}
            [ ! -f "$file" ] || [ "${earlier%.json}" -lt "$number" ] || number=$((${earlier%.json} + 1))
        done
        workdirs=${workdirs#*"$newline"}
    done
    [ "$1" = /var/lib/gpurig ] || job_signpost "$1/jobs" 2>/dev/null || :
    write_record "$1/history/$number.json" "$2"
    echo "$number"
}

# write_record FILE TEXT
write_record() {
    make_folder "${1%/*}"
    printf '%s\n' "$2" >"${1%/*}/new"
    mv -f "${1%/*}/new" "$1"
}

# write_private_record FILE TEXT
write_private_record() (umask 077 && write_record "$@")

probe_run_state() { [ ! -e "$1" ] || cat "$1"; }

# assert_file_unchanged PATH BASE64: an absent file counts as empty.
assert_file_unchanged() {
    [ "$([ ! -f "$1" ] || base64 <"$1" | tr -d '\n')" = "$2" ] || die "$1 changed after the plan was made. Run the command again."
}

# delete_file PATH BACKUPS
delete_file() { if exists "$1"; then back_up "$1" "$2" && rm "$1"; fi; }
