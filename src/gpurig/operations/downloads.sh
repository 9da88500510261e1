# shellcheck shell=sh
# The cache holds each file under its sha256. A file gets that name only after it has been checked.

sha256_of() { _sum=$(sha256sum <"$1") && echo "${_sum%% *}"; }

# need_space FOLDER BYTES
need_space() {
    locate "$1"
    measure_space "$nearest"
    [ "$free" -ge $(($2 / 1024)) ] ||
        die "the disk is full: $nearest has $((free / 1024)) MiB free, and at least $(($2 / 1048576 + 1)) MiB are needed. Free some space, or choose another prefix."
}

is_full() { measure_space "$1" && [ "$free" -le 1024 ]; }

# uncached CACHE SHA256...: prints the hashes that the cache lacks, and says whether the host can download.
uncached() {
    cache=$1 && shift
    if has curl; then echo curl; fi
    for hash; do
        [ -f "$cache/$hash" ] && [ "$(sha256_of "$cache/$hash")" = "$hash" ] || echo "$hash"
    done
}

# get FILE URL OPTION...: the address goes in on a pipe, because it may hold a password.
# The file cannot grow more than a block past $max_bytes, unless that is 0. curl's own --max-filesize trusts
# Content-Length before version 8.4.
get() (
    _to=$1 _address=$2 && shift 2
    trap '' XFSZ
    [ "$max_bytes" = 0 ] || ulimit -f $((max_bytes / 512 + 1)) 2>/dev/null || :
    printf 'url = "%s"\n' "$(printf %s "$_address" | sed 's/[\\"]/\\&/g')" |
        curl --config - --fail --silent --location --globoff --proto =http,https --continue-at - --output "$_to" "$@"
)

is_oversized() { [ "$max_bytes" != 0 ] && [ -f "$1" ] && [ "$(stat -c %s "$1")" -gt "$max_bytes" ]; }

transfer() {
    # curl's own retries start afresh, and not at all after a reset. This goes on for as long as the file grows.
    had=-1 tries=0
    while [ "$tries" -lt 50 ]; do
        # Through a pipe, because the limit on file sizes would apply to the log too.
        _errors=$(get "$1" "$2" --show-error --connect-timeout 30 --speed-limit 1 --speed-time 60 --retry 3 2>&1) && return
        printf '%s\n' "$_errors" >&2
        ! is_oversized "$1" || break
        size=$(stat -c %s "$1" 2>/dev/null) && [ "$size" -gt "$had" ] || break
        had=$size tries=$((tries + 1))
    done
    return 1
}

# try_download JOBS FILE URL SECONDS SIZE: makes a start. Unless that was all, or the host's job has to look into it,
# prints how many bytes it got and how many the file now has.
try_download() {
    [ ! -f "$1/lock" ] || flock -n "$1/lock" true || return 0
    make_folder "${2%/*}"
    max_bytes=$5
    gained=$(get "$2" "$3" --max-time "$4" --write-out '%{size_download}') && return
    [ "$?" != 28 ] || printf '%s %s\n' "$gained" "$(stat -c %s "$2" 2>/dev/null || echo 0)"
}

# fetch CACHE SHA256 NAME URL [SIZE]: with no URL, the controller has put the file there as SHA256.part.
fetch() {
    file=$1/$2 max_bytes=${5:-0}
    if [ -f "$file" ] && [ "$(sha256_of "$file")" = "$2" ]; then remove_files "$file.part" && return; fi
    make_folder "$1"
    remove_files "$file"
    found=
    [ ! -f "$file.part" ] || found=$(sha256_of "$file.part")
    # Resume what an earlier try left; if that does not give the right file, start afresh.
    if [ -n "$4" ] && [ -n "$found" ] && [ "$found" != "$2" ] && transfer "$file.part" "$4"; then found=$(sha256_of "$file.part"); fi
    if [ "$found" != "$2" ] && [ -n "$4" ]; then
        remove_files "$file.part"
        if ! transfer "$file.part" "$4"; then
            if is_oversized "$file.part"; then
                rm -f "$file.part"
                die "$3 is larger than the expected $max_bytes bytes, so its download was stopped. Check the mirror."
            fi
            if is_full "$1"; then rm -f "$file.part" && die "No space left on device"; fi
            die "$3 could not be downloaded. Check the address and the host's network, or set a mirror."
        fi
        found=$(sha256_of "$file.part")
    fi
    if [ "$found" != "$2" ]; then
        rm -f "$file.part"
        die "$3 has the sha256 $found, but $2 was expected. The file is damaged, or is not the one meant."
    fi
    mv "$file.part" "$file"
}

# enclosed CACHE SHA256 BASE64: a file so small that it travels in the script. `fetch` checks it as any other.
enclosed() { make_folder "$1" && printf %s "$3" | base64 -d >"$1/$2.part"; }

# together SCRIPT...: runs the scripts at once, and fails if any does.
together() {
    pids='' failed=0
    for script; do
        (eval "$script") &
        pids="$pids $!"
    done
    for pid in $pids; do wait "$pid" || failed=1; done
    return "$failed"
}

# True once in a run that makes or uses a bundle: see fleet/relay.sh.
relay_forgets() { [ -n "${GPURIG_RELAY-}" ] && rm "$GPURIG_RELAY/forget" 2>/dev/null; }
