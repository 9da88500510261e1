# shellcheck shell=sh

# limited SECONDS COMMAND...: its output, then "gpurig-exit STATUS [hung]". A process that is stuck in
# the driver cannot be killed, so nothing waits for it: it holds only the pipe to sed, which leaves.
limited() {
    {
        deadline=$(($(date +%s) + $1)) status=0
        if has timeout; then set -- timeout -s KILL "$@"; else set -- perl -e 'alarm shift; exec @ARGV; exit 127' "$@"; fi
        (exec "$@" 2>&1 </dev/null) || status=$?
        [ "$status" -le 128 ] || [ "$(date +%s)" -lt "$deadline" ] || status="$status hung"
        printf '\ngpurig-exit %s\n' "$status"
    } 2>/dev/null | sed '/^gpurig-exit /q'
}
