# shellcheck shell=sh
# shellcheck disable=SC2016,SC2046
# A package is gpurig's only if gpurig's own transaction installed it. Others install between any two of its commands,
# so each manager reports that from within the transaction, by appending lines to the file $GPURIG_PACKAGE_LOG:
#   begin / before NAME STATE, for each package that it knew / after NAME STATE / end
# The state is the last word: "config-files", "not-installed", or anything else for a package that is there.

package_names() { "$1_listing" | cut -d ' ' -f 1; }

# noting_packages MANAGER COMMAND...: journals the packages that the command's transactions add, also if it fails.
noting_packages() {
    _manager=$1 && shift
    journal "${packages_for-}packages" "/$_manager" /var/lib/gpurig/backups
    [ -z "$noted" ] || : >"$noted/transactions"
    journal_commit
    (
        export GPURIG_PACKAGE_LOG="${noted:+$noted/transactions}"
        "$@"
    )
}

# read_transactions ENTRY: "NAME STATE_BEFORE" for each package that a complete transaction has added.
read_transactions() {
    awk '
        $1 == "begin" { split("", before); added = "" }
        $1 == "before" { before[$2] = $NF }
        $1 == "after" && $NF !~ /^(config-files|not-installed)$/ {
            state = $2 in before ? before[$2] : "not-installed"
            if (state ~ /^(config-files|not-installed)$/) added = added $2 " " state "\n"
        }
        $1 == "end" { printf "%s", added; added = "" }' "$1/transactions"
}

# list_owned_packages ENTRY MANAGER: the packages of a journal entry that are gpurig's to remove.
# Release 0.2 journaled in `added` whatever appeared while it installed, so those need proof from the manager's own
# log. That log also shows if a user has since removed a package and installed it again.
list_owned_packages() {
    {
        "$2_list_installers"
        if [ -f "$1/transactions" ]; then read_transactions "$1" | sed 's/^/proven /'; else sed 's/^/claimed /' "$1/added"; fi
    } | awk '
        { name = $2; sub(/:.*/, "", name) }
        $1 == "gpurig" || $1 == "other" { installer[name] = $1; next }
        installer[name] == "gpurig" || $1 == "proven" && installer[name] == "" { print $2 }'
}
