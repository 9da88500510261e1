# shellcheck shell=sh
# WORKDIR/history holds NUMBER.json for each run, and beside it NUMBER.done or NUMBER.undone.

# list_workdirs HOME: the work directories of that user's runs without root, one per line.
list_workdirs() {
    for _link in "$1"/.local/state/gpurig/jobs/*; do
        if [ -L "$_link" ]; then _jobs=$(readlink "$_link") && printf '%s\n' "${_jobs%/*}"; fi
    done
}

# print_record WORKDIR FILE: "WORKDIR<tab>NUMBER<tab>STATE<tab>RECORD".
print_record() {
    _number=${2##*/} _state=unfinished
    for _mark in 'done' undone; do [ ! -e "${2%json}$_mark" ] || _state=$_mark; done
    IFS= read -r _record <"$2" || [ -r "$2" ]
    printf '%s\t%s\t%s\t%s\n' "$1" "${_number%.json}" "$_state" "$_record"
}

print_records() { for _file in "$1"/history/*.json; do [ ! -f "$_file" ] || print_record "$1" "$_file"; done; }

# probe_history WORKDIR...
probe_history() {
    { printf '%s\n' "$@" && list_workdirs "$HOME"; } | while IFS= read -r workdir; do print_records "$workdir"; done
}

# probe_latest_runs WORKDIR PREFIX_AS_JSON: the newest record of that prefix that has a stack and is not undone. Until a
# record of format 2 exists, all records. Every apply runs this, so it starts no program.
probe_latest_runs() {
    workdir=$1 prefix=$2 && set --
    for file in "$workdir"/history/*.json; do [ ! -r "$file" ] || set -- "$file" "$@"; done
    for file; do
        [ "$file" = "$1" ] || [ ! -e "${file%json}undone" ] || continue
        IFS= read -r record <"$file" || :
        case $file:$record in "$1"':{"format":1,'*) print_records "$workdir" && return ;; esac
        case $record in
        *'"digest":""'*) ;;
        *"\"prefix\":$prefix,\"changes\":"*) [ -e "${file%json}undone" ] || { print_record "$workdir" "$file" && return; } ;;
        esac
    done
}

# probe_job_running JOBS: a job without a status is running or was killed. Only then is a program started.
probe_job_running() {
    [ -r "$1/running" ] && read -r name _ <"$1/running" && [ ! -e "$1/$name/status" ] || return 0
    flock -n "$1/lock" true || echo yes
}
