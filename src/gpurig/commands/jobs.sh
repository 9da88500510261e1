# shellcheck shell=sh

job_runs() { ! flock -n "$1/lock" true; }

# probe_jobs FOLDER...: the latest job in each of these folders, and in those that this user's jobs have used.
probe_jobs() {
    for jobs in "$@" "$HOME"/.local/state/gpurig/jobs/*; do
        [ -f "$jobs/running" ] && read -r name _ <"$jobs/running" || continue
        # A shared home also links to other hosts' jobs, whose process ids mean nothing here.
        if [ -f "$jobs/host" ] && read -r job_host <"$jobs/host" && get_host_id && [ "$job_host" != "$host_name" ]; then continue; fi
        printf '\nfolder %s\nname %s\n' "$(cd "$jobs" && pwd -P)" "$name"
        stat -c 'owner %U' "$jobs/running"
        stat -c 'started %Y' "$jobs/running"
        if job_runs "$jobs"; then echo running; fi
    done
}

# job_log_start JOB LINES: the offset of the log's last lines.
job_log_start() {
    size=$(stat -c %s "$1/log")
    echo $((size - $(head -c "$size" "$1/log" | tail -n "$2" | wc -c)))
}

# job_log JOB OFFSET SECONDS: waits that long for the job's end. Prints its status and the next offset on one
# line, then the log from the offset on.
job_log() {
    status=running
    if flock -w "$3" "${1%/*}/lock" true || [ -f "$1/status" ]; then status=$(job_status "$1"); fi
    size=$(stat -c %s "$1/log") offset=$2
    # The job was started again.
    [ "$size" -ge "$offset" ] || offset=0
    if [ "$size" -gt $((offset + 1048576)) ]; then size=$((offset + 1048576)) status=more; fi
    printf '%s %s\n' "${status:-lost}" "$size"
    [ "$size" = "$offset" ] || tail -c "+$((offset + 1))" "$1/log" 2>/dev/null | head -c $((size - offset))
}

# "PID PARENT GROUP" for each live process. A minimal Linux has no ps, and macOS no /proc.
processes() {
    if [ -r /proc/self/stat ]; then
        cat /proc/[0-9]*/stat 2>/dev/null | sed -n 's/^\([0-9]*\) (.*) [^ZX] \([0-9]*\) \([0-9]*\) .*/\1 \2 \3/p'
    else
        ps -A -o pid= -o ppid= -o pgid= -o stat= | awk '$4 !~ /^Z/ { print $1, $2, $3 }'
    fi
}

# job_processes JOB PID...: those that live of these, their groups and all their descendants. A daemon such as
# Bazel's server has left both its parent and its group, and is known by its environment.
job_processes() {
    marked=$(grep -alF "GPURIG_JOB=$1" /proc/[0-9]*/environ 2>/dev/null | cut -d / -f 3)
    shift
    processes | known="$* $marked" awk '
        BEGIN { split(ENVIRON["known"], pids); for (i in pids) ours[pids[i]] }
        { parent[$1] = $2; group[$1] = $3 }
        END {
            do {
                more = 0
                for (pid in parent) if (!(pid in ours) && (parent[pid] in ours || group[pid] in ours)) { ours[pid]; more = 1 }
            } while (more)
            for (pid in parent) if (pid in ours) print pid
        }'
}

# job_cancel JOB: prints "cancelled", "ended" or "refused".
job_cancel() {
    touch "$1/cancelling"
    job=$1
    trap 'rm -f "$job/cancelling"' EXIT
    # A job notes its process as the first thing it does.
    [ -s "$job/pid" ] || sleep 1
    if ! job_runs "${job%/*}" || [ -f "$job/status" ]; then echo ended && return; fi
    if grep -aq '^gpurig-no-cancel$' "$job/log"; then echo refused && return; fi
    touch "$job/cancelled"
    alive=$(cat "$job/pid" 2>/dev/null) || :
    for signal in TERM 0 0 0 0 0 KILL KILL KILL; do
        # shellcheck disable=SC2086
        alive=$(job_processes "$job" $alive)
        [ -n "$alive" ] || break
        # shellcheck disable=SC2086
        kill -s "$signal" $alive 2>/dev/null || :
        sleep 1
    done
    rm -f "$job/script"
    flock -w 2 "${job%/*}/lock" true || die "some of its processes would not end."
    echo cancelled
}
