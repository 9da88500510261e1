# shellcheck shell=sh
# shellcheck disable=SC2016,SC2046

# A broken database must not read as "nothing is installed", so the query is not part of a pipe.
probe_dpkg() {
    listing=$(dpkg-query -W -f '${binary:Package}\t${Version}\t${Status}\t${source:Package}\n')
    printf '%s\n' "$listing" | gzip | base64
}

# apt_listing: "NAME VERSION whole|broken held|loose MAKER" for each package that is there, if only in part.
apt_listing() {
    listing=$(dpkg-query -W -f '${binary:Package} ${Status} ${Version} ${Maintainer}\n')
    printf '%s\n' "$listing" | awk '$4 != "not-installed" && $4 != "config-files" {
        print $1, $5, ($3 $4 == "okinstalled" ? "whole" : "broken"), ($2 == "hold" ? "held" : "loose"), (/@nvidia\.com/ ? "nvidia" : "distro") }'
}

# apt_damage PACKAGE...: "package file" where one has lost or changed a file.
# Only packages with a file that is gone, or was touched after dpkg wrote it, are read in full.
apt_damage() {
    unimportant='usr/share/\(doc\|man\|info\|locale\|lintian\|bug\)/'
    for package; do
        info=/var/lib/dpkg/info/$package
        [ -s "$info.md5sums" ] || continue
        touched=$(sed "\\#  $unimportant#d; s#^[0-9a-f]*  #/#" "$info.md5sums" | tr '\n' '\0' |
            xargs -0 -r sh -c 'find "$@" -maxdepth 0 -cnewer "$0"' "$info.list" 2>&1) || :
        [ -z "$touched" ] || dpkg --verify "$package" | sed -n "\\#/$unimportant#d; / c \\//d; s#^[^/]*#$package #p"
    done
}

probe_apt_sources() {
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
        if [ -f "$file" ]; then printf '\001%s\001' "$file" && cat "$file"; fi
    done
}

# apt_list_installers: "gpurig NAME" or "other NAME" for each installation in apt's log, oldest first.
# gpurig's commands are known by the options of `apt_get`.
apt_list_installers() {
    for file in $(printf '%s\n' /var/log/apt/history.log.* | sort -t . -k 3,3nr) /var/log/apt/history.log; do
        [ ! -r "$file" ] || gzip -dcf "$file"
    done | awk '
        $1 == "Start-Date:" { installer = "other" }
        /^Commandline: .* -q -y --no-install-recommends --.* -o Dpkg::Options::=--force-confold / { installer = "gpurig" }
        $1 == "Install:" { for (i = 2; i <= NF; i++) if ($i ~ /^[^(].*:/) print installer, $i }'
}
