# shellcheck shell=sh

probe_envs() {
    folder=$1 && shift
    for name; do
        [ -f "$folder/$name/.gpurig/environment" ] || continue
        printf '\nenv %s\n' "$name"
        receipt_start "$folder/$name/.gpurig/receipt"
        grep -v '^pin ' "$folder/$name/.gpurig/environment" || :
    done
}

# probe_stored_urls DIRECTORY: the URLs in each environment that has a pin with one. A direct_url.json that the
# receipt does not list belongs to a package that was added by hand.
probe_stored_urls() {
    for record in "$1"/*/.gpurig/environment "$1"/.[!.]*/.gpurig/environment; do
        [ -f "$record" ] && [ -f "${record%/*}/receipt" ] && grep -qs '^pin .*://' "$record" || continue
        cd "${record%/*/*}" || continue
        printf '\nenv %s\n' "${record%/*/*}"
        grep '^pin .*://' "$record"
        grep -hs '^Requires-Dist: .*://' lib/python*/site-packages/*.dist-info/METADATA || :
        receipt_paths .gpurig/receipt | grep '\.dist-info/direct_url\.json$' | while IFS= read -r file; do
            [ ! -f "$file" ] || printf 'direct %s\t%s\n' "$file" "$(tr -d '\n' <"$file")"
        done
    done
}
