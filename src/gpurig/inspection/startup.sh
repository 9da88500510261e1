# shellcheck shell=sh

# assignments FILE...: each file's name, and its lines that set one of the variables that matter to CUDA.
assignments() {
    for file; do
        [ -f "$file" ] && [ -r "$file" ] || continue
        one_line file "$file"
        grep -E '^(export +)?((DY)?LD_LIBRARY_PATH|PATH|CUDA_(HOME|ROOT|PATH|VISIBLE_DEVICES))=' "$file" | sed 's/^/line /'
    done
}

# Running the start-up files would tell more, but they may write.
probe_startup() {
    printenv | grep -E '^(PATH|CUDA_(HOME|ROOT|PATH|VISIBLE_DEVICES))=' | sed 's/^/has /'
    first=
    for name in .bash_profile .bash_login .profile; do
        if [ -z "$first" ] && [ -f "$HOME/$name" ]; then first=$HOME/$name; fi
    done
    case ${SHELL-} in
    */bash)
        assignments /etc/profile.d/*.sh /etc/bash.bashrc /etc/bashrc "$HOME/.bashrc" "$first"
        if [ -r "$first" ] && [ "$first" != "$HOME/.profile" ] && grep -q '^[^#]' "$HOME/.profile" 2>/dev/null &&
            ! cmp -s "$first" "$HOME/.profile" && ! grep -qE '^[^#]*[/ ]\.(profile|bash_login)' "$first"; then
            printf 'hides %s\n' "$first"
        fi
        ;;
    */zsh) assignments "$HOME/.zshenv" "$HOME/.zprofile" "$HOME/.zshrc" ;;
    # These read their files for every SSH command, so the variables above are all there is.
    */fish | */*csh) ;;
    *) assignments /etc/profile.d/*.sh "$HOME/.profile" ;;
    esac
}
