# shellcheck shell=sh
# shellcheck disable=SC2016
# A build keeps its source and its objects in $build, so that an interrupted one goes on where it was.

# hand_over USER FOLDER
hand_over() {
    mkdir -p "$2"
    [ "$(stat -c %U "$2")" = "$1" ] || chown -hR "$1:$(id -g "$1")" "$2"
    become "$1" test -w "$2" ||
        die "builds do not run as root, and the user $1 cannot reach $2. Choose another prefix, or set builds.user."
}

# build_as USER FOLDER NOTE SCRIPT: runs the script as that user, and copies what it leaves in FOLDER/out to $stage.
# While it runs, FOLDER.started holds the note and is locked.
build_as() {
    hand_over "$1" "$2"
    printf '%s\n' "$3" >"$2.started"
    exec 7>>"$2.started"
    flock -w 10 7
    as_user "$1" "$4" 7>&-
    mkdir -p "$stage"
    # Read as its user, since a link there could lead to what only root may read.
    for file in "$2"/out/*; do become "$1" cat "$file" >"$stage/${file##*/}"; done
    discard "$2/out"
    rm "$2.started"
}

# enter_build FOLDER COMMAND...: the commands are those that it needs.
enter_build() {
    build=$1 && shift
    for command; do need "$command"; done
    cd "$build" || return
    discard out
    discard scratch
    mkdir -p out scratch home bin
    export TMPDIR="$build/scratch"
}

# What the user's own files say would go into the wheel, and not into its key.
leave_home() { export HOME="$build/home" PYTHONNOUSERSITE=1; }

# once NAME ID SCRIPT: runs the script unless it last finished with this id.
once() {
    [ "$(cat "$build/$1.done" 2>/dev/null)" != "$2" ] || return 0
    rm -f "$build/$1.done"
    (eval "$3")
    # After a power cut, the note must not be there without the work.
    sync -f "$build" 2>/dev/null || sync
    echo "$2" >"$build/$1.done"
}

# logged_call COMMAND...: its output also goes to $build/last.log. Call it as a condition.
logged_call() {
    { ("$@") 2>&1 8>&-; echo "$?" >"$build/last.status"; } | tee "$build/last.log"
    [ "$(cat "$build/last.status")" = 0 ]
}

# first_error LOG: what the build tool first said had failed, and the first complaint of a compiler.
first_error() {
    awk '
        function keep(what) { text[what] = text[what] $0 "\n"; left[what]-- }
        !tool && /^ *(ERROR: |FAILED: |CMake Error)/ { tool = NR; left["tool"] = 6; head = $0 }
        !own && NR != tool && /^ *([^ ]+ ?: (fatal |catastrophic |internal compiler )?error|nvcc fatal|[A-Za-z.]*Error: |Error in [a-z_]+: )|undefined reference to|ld(\.[a-z]+)?: cannot / {
            own = NR; left["own"] = 4
        }
        left["tool"] > 0 { keep("tool") }
        left["own"] > 0 { keep("own") }
        END { printf "%s", (!own ? text["tool"] : tool && tool < own ? head "\n" text["own"] : text["own"]) }' "$1"
}

# fail_with_cause MESSAGE
fail_with_cause() {
    first_error "$build/last.log" | sed 's/^/gpurig-cause: /'
    if grep -aq 'No space left on device' "$build/last.log"; then echo 'gpurig-cause: No space left on device'; fi
    die "$1"
}

# build_jobs MIB_PER_JOB MIB_BESIDES: memory limits the jobs as much as cores do.
build_jobs() {
    fit=$((($(memory_mib 'MemAvailable|MemFree') - $2) / $1)) cores=$(nproc)
    echo $((fit < 1 ? 1 : fit < cores ? fit : cores))
}

was_killed() {
    grep -aqE 'Killed signal terminated|error: Killed|\(Killed\)|command: Killed|Killed: 9|due to signal 9|out of memory allocating|virtual memory exhausted|Server terminated abruptly' "$build/last.log"
}

# Bazel names both hashes in a warning, long before the error that it ends with.
check_no_checksum_error() {
    mismatch='Checksum was [0-9a-f]+ but wanted [0-9a-f]+|does not match expected SHA-256.*'
    said=$(grep -aE "$mismatch" "$build/last.log" | head -n 1)
    [ -n "$said" ] || return 0
    printf '%s\n' "$said" | grep -oE "https?://[^] ]*|$mismatch" | sed 's/^/gpurig-cause: /'
    die "a dependency's archive no longer has the hash that the source names. Get a copy of the original, and list it under builds.dependencies."
}

# compile MIB_PER_JOB MIB_BESIDES JOBS SCRIPT: the script runs $jobs compilers. If the kernel kills one for
# its memory, the script runs again with half as many, and keeps what it has made.
compile() {
    jobs=${3:-$(build_jobs "$1" "$2")}
    cd "$build/source" || return
    until step "compile, $jobs at a time" && logged_call eval "$4"; do
        check_no_checksum_error
        was_killed || fail_with_cause "the build failed. Its first error follows."
        [ "$jobs" -gt 1 ] || fail_with_cause "one compiler alone ran out of memory. Add swap, or name another host as builds.builder."
        jobs=$((jobs / 2))
    done
}
