# shellcheck shell=sh
# shellcheck disable=SC2016,SC2317,SC2329
# macOS has BSD's tools. These functions stand in for just those uses of GNU's that the library makes. They are
# defined after each load, so that they also replace the library's own. Perl, which macOS has, does the rest.

bsd_tools() {
    libdir=lib shared_suffix='.*dylib'

    # stat [-L] -c FORMAT FILE...
    stat() {
        follow=
        if [ "$1" = -L ]; then follow=-L && shift; fi
        format=$(printf %s "$2" | sed 's/%a/%Lp/; s/%U/%Su/; s/%z/%Fc/; s/%s/%z/; s/%h/%l/; s/%Y/%m/') && shift 2
        command stat ${follow:+"$follow"} -f "$format" "$@"
    }

    mv() {
        case $1 in
        -T | -fT) perl -e 'rename $ARGV[0], $ARGV[1] or die "$ARGV[1]: $!\n"' "$2" "$3" ;;
        -nT) exists "$3" || mv -T "$2" "$3" ;;
        *) command mv "$@" ;;
        esac
    }

    readlink() {
        case $1 in -f | -m) printf '%s\n' "$2" | resolve_paths ;; *) command readlink "$@" ;; esac
    }

    resolve_paths() {
        perl -nle '
            my ($done, $hops, @left) = ("", 0, split m{/}, m{^/} ? $_ : "$ENV{PWD}/$_");
            while (@left) {
                my $part = shift @left;
                next if $part eq "" or $part eq ".";
                if ($part eq "..") { $done =~ s{/[^/]*$}{}; next }
                my $target = $hops < 40 ? readlink "$done/$part" : undef;
                if (!defined $target) { $done .= "/$part"; next }
                $hops++;
                $done = "" if $target =~ m{^/};
                unshift @left, split m{/}, $target;
            }
            print $done || "/"'
    }

    # BSD's runs nothing on empty input anyway.
    xargs() {
        case $1 in
        -d) shift 3 && tr '\n' '\0' | command xargs -0 "$@" ;;
        -0) shift && { [ "$1" != -r ] || shift; } && command xargs -0 "$@" ;;
        *) command xargs "$@" ;;
        esac
    }

    base64() { if [ "${1-}" = -d ]; then command base64 -D; else command base64; fi; }
    sha256sum() { shasum -a 256; }
    nproc() { sysctl -n hw.ncpu; }
    getent() { id -P "$2" 2>/dev/null || return 2; }
    setsid() { perl -MPOSIX -e 'exit if getpgrp == $$ && fork; setsid; exec @ARGV' "$@"; }
    # Its loader has no cache, and its tar needs no helpers.
    ldconfig() { :; }
    need() { [ "$1" != unzip ] || has unzip; }

    # flock -n|-w SECONDS DESCRIPTOR, or flock -n|-w SECONDS FILE true
    flock() {
        if [ "$1" = -n ]; then patience=0 && shift; else patience=$2 && shift 2; fi
        perl -e '
            my ($patience, $what) = @ARGV;
            open my $file, $what =~ /^\d+$/ ? ">>&=" : "<", $what or exit 2;
            until (flock $file, 6) { exit 1 if ($patience -= 0.05) < 0; select undef, undef, undef, 0.05 }' "$patience" "$1"
    }

    describe_paths() {
        perl -MTime::HiRes=lstat -nle '
            my @is = lstat or next;
            my $type = -l _ ? "l" : -d _ ? "d" : -f _ ? "f" : "?";
            printf "%s\t%o\t%d\t%d\t%s\t%s\t%s\n", $type, $is[2] & 07777, $is[4], $is[7], $is[10], readlink // "", $_'
    }
    describe_tree() { find . -xdev \( -name __pycache__ -o -name '*.pyc' \) -prune -o -print 2>/dev/null | describe_paths; }
    describe_files() { printf '%s\n' "$@" | describe_paths; }

    find_entries() {
        find . -xdev "$@" -print0 2>/dev/null | perl -0 -ne '
            chomp;
            my @is = lstat or next;
            printf "%s %o %d %s\0", -l _ ? "l" : -d _ ? "d" : -f _ ? "f" : "?", $is[2] & 07777, $is[4], $_'
    }

    # It prints "SOURCE on PATH (TYPE, OPTIONS)".
    read_mount_table() {
        mount | perl -nle '
            my @fields = /^(.*?) on (\/.*) \((\w+)[^(]*$/ or next;
            s/([ \\])/sprintf "\\%03o", ord $1/ge for @fields;
            print "0 0 0:0 / $fields[1] rw - $fields[2] $fields[0] rw"' | awk "$awk_decode_mount_path$1"
    }

    # It has no /proc.
    list_working_directories() { :; }

    # cp -p is what carries ACLs and extended attributes here.
    take_attributes() { cp -p "$1" "$2.like" && cat "$2" >"$2.like" && command mv -f "$2.like" "$2" && [ "$(stat -c %U "$1")" = "$(stat -c %U "$2")" ]; }

    # libX.dylib leads to libX.MAJOR.dylib, which is the file.
    link_chains() { for file in lib*.[0-9]*.dylib; do [ -e "${file%%.*}.dylib" ] || ln -s "$file" "${file%%.*}.dylib"; done; }
    soname_of() { echo "$1.$2.dylib"; }
}
