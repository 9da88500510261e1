# shellcheck shell=sh

versionlocks=/etc/dnf/plugins/versionlock.list

# dnf_listing: the rows of apt_listing, for RPM packages.
dnf_listing() {
    listing=$(rpm -qa --qf '%{NAME} %{EPOCHNUM} %{VERSION}-%{RELEASE} %{VENDOR}\n')
    { cat "$versionlocks" 2>/dev/null || :; printf '\n%s\n' "$listing"; } | awk '
        NF == 1 { locked[$1] }
        NF > 3 && !/^#/ { print $1, $3, "whole", (($1 "-" $2 ":" $3 ".*") in locked ? "held" : "loose"), (/ NVIDIA/ ? "nvidia" : "distro") }'
}

# dnf_damage PACKAGE...: by size and presence, since rpm has no quick way to tell which files were touched.
dnf_damage() {
    for package; do
        rpm --verify --nodeps --noscripts --nofiledigest --nomtime --noconfig "$package" 2>/dev/null |
            sed -n "\\# [cdgl] /#d; /^[Sm]/s#^[^/]*#$package #p"
    done
}

probe_dnf_repos() {
    for file in /etc/yum.repos.d/*.repo; do
        if [ -f "$file" ]; then printf '\001%s\001' "$file" && cat "$file"; fi
    done
}

# Concurrent commands interleave their lines in dnf's log, so it proves nothing.
dnf_list_installers() { :; }
