# shellcheck shell=sh
# The kernel module is judged by the file that results, since DKMS and packages exit with 0 when they skip it.

# use_kernels_gcc KERNEL: makes cc and gcc the compiler that built this kernel, whose flags an older one rejects.
use_kernels_gcc() {
    major=$(sed -n 's/^CONFIG_GCC_VERSION=\([0-9]*\)[0-9]\{4\}$/\1/p' "/lib/modules/$1/build/.config" 2>/dev/null) || :
    compilers=/var/lib/gpurig/compilers
    rm -rf "$compilers"
    [ -n "$major" ] || return 0
    if ! has "gcc-$major" && [ "$manager" = apt ] && apt_offers "gcc-$major"; then (apt_add "gcc-$major"); fi
    has "gcc-$major" || return 0
    mkdir -p "$compilers"
    for name in cc gcc; do ln -s "$(command -v "gcc-$major")" "$compilers/$name"; done
    PATH=$compilers:$PATH
}

# module_is KERNEL VERSION MODULES
module_is() {
    case $(module_version "$1"). in "$2".*) ;; *) return 1 ;; esac
    case $(modinfo -F license "$(module_file "$1")") in *GPL*) [ "$3" = open ] ;; *) [ "$3" != open ] ;; esac
}

# dkms_each VERSION ACTION KERNEL [OPTION]
dkms_each() {
    for tree in /usr/src/nvidia*-"$1" /usr/src/nvidia*-"$1".*; do
        [ -f "$tree/dkms.conf" ] || continue
        name=${tree##*/}
        dkms "$2" ${4:+"$4"} -m "${name%-*}" -v "${name##*-}" -k "$3" 8>&- ||
            tail -n 20 "/var/lib/dkms/${name%-*}/${name##*-}/build/make.log" 2>/dev/null || :
    done
}

# module_build MANAGER KERNEL VERSION MODULES [afresh]
module_build() (
    packages_for=driver-
    manager=$1
    [ -z "${5-}" ] || dkms_each "$3" remove "$2"
    if ! module_is "$2" "$3" "$4" || [ -n "$(module_damage "$2")" ]; then
        step "build the module for $2"
        use_kernels_gcc "$2"
        dkms_each "$3" install "$2" --force
        depmod "$2"
    fi
    module_is "$2" "$3" "$4" || die "no $4 NVIDIA $3 module was built for kernel $2."
    if secure_boot && [ -z "$(modinfo -F sig_key "$(module_file "$2")")" ]; then module_sign "$2" "$3"; fi
)

# DKMS signs by itself only from version 3.
module_sign() {
    dkms_key
    for built in /var/lib/dkms/nvidia*/"kernel-$1"-*/module/*.ko; do
        "/lib/modules/$1/build/scripts/sign-file" sha256 "$mok_signing_key" "$mok_certificate" "$built" ||
            die "the module for $1 could not be signed with $mok_signing_key."
    done
    dkms_each "$2" install "$1" --force
}

module_loadable() {
    case $(modinfo -F vermagic "$(module_file "$1")") in "$1 "*) ;; *) die "its module was built for another kernel." ;; esac
    modprobe --set-version "$1" --ignore-install --show-depends "$(basename "$(module_file "$1")" | sed 's/\.ko.*//')"
}

# headers_install MANAGER PACKAGE...
headers_install() {
    packages_for=driver-
    manager=$1 && shift
    "${manager}_refresh"
    for name; do
        case $name in linux-headers-[0-9]* | kernel-*devel-[0-9]*)
            "${manager}_offers" "$name" ||
                die "$manager has no $name, so no module can be built for that kernel. Install a current kernel, and apply with --reboot."
            ;;
        esac
    done
    "${manager}_add" "$@"
}

# initramfs_rebuild KERNEL FILE STAMPS: without the file, it is the image that must not hold it.
initramfs_rebuild() {
    initramfs_of "$1"
    if [ "$list" = lsinitramfs ]; then update-initramfs -u -k "$1"; else dracut --force "$image" "$1"; fi
    rm -f "$3/$1"
    [ -f "$2" ] || return 0
    initramfs_current "$@" || die "the new initramfs of $1 lacks $2. Is update_initramfs switched off in /etc/initramfs-tools?"
    mkdir -p "$3"
    image_stamp "$image" "$2" >"$3/$1"
}

# enrolment_prepare PASSWORD_FILE: the next boot offers to enrol DKMS's key, and asks for that password.
enrolment_prepare() {
    dkms_key
    umask 077
    if [ ! -f "$mok_signing_key" ] || [ ! -f "$mok_certificate" ]; then
        mkdir -p "${mok_signing_key%/*}"
        openssl req -new -x509 -nodes -days 36500 -newkey rsa:2048 -subj '/CN=DKMS module signing key' \
            -keyout "$mok_signing_key" -outform DER -out "$mok_certificate"
    fi
    # Digits are in the same place on every keyboard layout.
    od -An -N4 -tu4 /dev/urandom | awk '{ printf "%08d\n", $1 % 100000000 }' >"$1"
    cat "$1" "$1" | mokutil --import "$mok_certificate" || die "the firmware did not take the request to enrol $mok_certificate."
}
