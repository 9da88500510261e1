# shellcheck shell=sh
# shellcheck disable=SC2016
# A job runs detached, in JOBS/NAME, with a log and an exit status. It holds JOBS/lock on descriptor 8:
# that is how a later run sees that it lives, and what keeps jobs to one at a time. Close 8 for daemons.
# Its processes have its folder in $GPURIG_JOB.

# job_start JOBS NAME ID SCRIPT: starts the job unless one runs. Prints the name and id of the one that does.
job_start() {
    make_folder "$1/$2"
    exec 8>>"$1/lock"
    # Whoever only looks at the job holds the lock for a moment too.
    if flock -w 0.5 8; then
        remove_files "$1/$2/status" "$1/$2/pid" "$1/$2/cancelling" "$1/$2/cancelled"
        (umask 077 && standalone "$4" >"$1/$2/script" && : >"$1/$2/log")
        printf '%s %s\n' "$2" "$3" >"$1/running"
        # In a scope of its own where systemd may end a login's processes with the login.
        scope=
        if [ "$1" != /var/lib/gpurig/jobs ]; then
            job_signpost "$1" 2>/dev/null || :
            get_host_id && printf '%s\n' "$host_name" >"$1/host"
        elif [ -d /run/systemd/system ] && has systemd-run; then
            scope='systemd-run --scope --quiet'
        fi
        (
            export GPURIG_JOB="$1/$2"
            $scope setsid sh -c 'echo "$$" >"$1/pid"; sh "$1/script" "$2" >>"$1/log" 2>&1; status=$?; rm -f "$1/script"; echo "$status" >"$1/status"' \
                sh "$1/$2" "$me"
        ) </dev/null >>"$1/$2/log" 2>&1 &
    fi
    exec 8>&-
    read -r running <"$1/running" && echo "$running"
}

# job_signpost JOBS: `logs` and `cancel` take no stack, so they cannot know the prefix.
job_signpost() {
    signs=$HOME/.local/state/gpurig/jobs
    mkdir -p "$signs" && ln -sfn "$1" "$signs/$(printf %s "$1" | cksum | cut -d ' ' -f 1)"
}

# no_cancel: from here on, `gpurig cancel` refuses to end this job. It says so before it looks for a cancel,
# and a cancel announces itself before it looks for this, so one of the two always sees the other.
no_cancel() {
    echo gpurig-no-cancel
    while [ -n "$(find "${GPURIG_JOB-/nowhere}/cancelling" -mmin -2 2>/dev/null)" ]; do sleep 1; done
}

# job_status JOB: of a job that has ended.
job_status() {
    if [ -f "$1/cancelled" ]; then echo cancelled; elif read -r _status 2>/dev/null <"$1/status"; then echo "$_status"; else echo lost; fi
}

# job_poll JOBS NAME FILE...: waits a moment for the job, then says how it stands and how large the files are.
job_poll() {
    job=$1/$2
    if flock -w 1 8 8>>"$1/lock"; then
        status=$(job_status "$job")
        printf 'status %s\n' "$status"
        sed -n 's/^gpurig-moved: /moved /p' "$job/log"
        [ "$status" != 0 ] || return 0
        {
            grep -a '^gpurig-error: ' "$job/log" || :
            # A script that knows which of its lines matter has marked them.
            sed -n 's/^gpurig-cause: //p' "$job/log" | grep -a '' || tail -n 40 "$job/log" | sed /^gpurig-no-cancel/d
        } | sed 's/^/log /'
    else
        # Bazel counts its actions as "[1,234 / 5,678]", and ninja as "[12/34]".
        tail -n 200 "$job/log" | awk '
            sub(/^gpurig-step: /, "") { step = $0; count = "" }
            /^ *\[[0-9,]+ ?\/ ?[0-9,]+\]/ { count = $0; sub(/\].*/, "", count); gsub(/[^0-9\/]/, "", count) }
            END { if (step != "") print "step " step; if (count != "") print "count " count }'
        shift 2
        for file; do stat -c 'bytes %s' "$file" 2>/dev/null || stat -c 'bytes %s' "$file.part" 2>/dev/null || :; done
    fi
}
