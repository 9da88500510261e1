# shellcheck shell=sh
# shellcheck disable=SC3013

# sonames FOLDER: "SONAME<tab>file" for each library there, read from its ELF header by ldconfig.
sonames() {
    (cd "$1" 2>/dev/null && ldconfig -n -X -v . 2>/dev/null) | while read -r _soname _arrow _file _; do
        [ "$_arrow" != '->' ] || printf '%s\t%s\n' "$_soname" "$_file"
    done
}

# probe_loader FOLDER...: libraries there that the loader's cache lacks, and cached ones that are gone.
# The cache may know a folder under another name, so entries are compared as files.
probe_loader() {
    for folder; do
        { sonames "$folder"; echo; ldconfig -p 2>/dev/null; } | folder=$folder awk -F '\t' '
            !NF { cached = 1; next }
            !cached { at[$1] = ""; next }
            { sub(/^\t/, ""); sub(/ \([^)]*\) => /, "\t") }
            $1 in at { at[$1] = at[$1] "\t" $2; next }
            index($2, ENVIRON["folder"] "/") == 1 { print "cached\t" $2 }
            END { for (name in at) print name at[name] }' |
            while IFS=$tab read -r name places; do
                if [ "$name" = cached ]; then
                    [ -e "$places" ] || printf '%s is in the cache but gone\n' "$places"
                    continue
                fi
                while [ -n "$places" ] && ! [ "${places%%"$tab"*}" -ef "$folder/$name" ]; do
                    case $places in *"$tab"*) places=${places#*"$tab"} ;; *) places= ;; esac
                done
                [ -n "$places" ] || printf '%s is not in the cache\n' "$folder/$name"
            done
    done
}
