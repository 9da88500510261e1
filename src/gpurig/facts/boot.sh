# shellcheck shell=sh

boot_id() { cat /proc/sys/kernel/random/boot_id 2>/dev/null || sysctl -n kern.bootsessionuuid; }

probe_default_kernel() {
    if has grubby; then
        printf 'default %s\n' "$(grubby --default-kernel 2>/dev/null)"
    elif [ -r /boot/grub/grub.cfg ]; then
        cat /boot/grub/grubenv /boot/grub/grub.cfg 2>/dev/null |
            grep -E '^[[:space:]]*((next|saved)_entry=|set default=|menuentry |submenu |linux(efi|16)?[[:space:]]|.*\{$|\})' || :
    fi
}

efi_vars=/sys/firmware/efi/efivars
shim_guid=605dab50-e046-4300-abb6-3dd810dd8b23

efi_flag() { [ -r "$efi_vars/$1" ] && [ "$(od -An -tu1 -j4 -N1 "$efi_vars/$1" | tr -d ' ')" = 1 ]; }

# shim can be told to check nothing, and the kernel then loads any module.
secure_boot() { efi_flag SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c && ! efi_flag "MokSBStateRT-$shim_guid"; }

# Sets $mok_signing_key and $mok_certificate to the pair that DKMS signs with.
# shellcheck disable=SC1090
dkms_key() {
    mok_signing_key=/var/lib/dkms/mok.key mok_certificate=/var/lib/dkms/mok.pub
    if grep -qs '^ID.*ubuntu' /etc/os-release; then
        mok_signing_key=/var/lib/shim-signed/mok/MOK.priv mok_certificate=/var/lib/shim-signed/mok/MOK.der
    fi
    eval "$(cat /etc/dkms/framework.conf /etc/dkms/framework.conf.d/*.conf 2>/dev/null | grep -E '^mok_(signing_key|certificate)=[^$`;]*$')"
}

encoded() { cat "$@" 2>/dev/null | base64 | tr -d '\n'; }

probe_secure_boot() {
    secure_boot || return 0
    dkms_key
    printf 'path %s\ncertificate %s\n' "$mok_certificate" "$(encoded "$mok_certificate")"
    case $mok_signing_key in pkcs11:*) echo key ;; *) [ ! -f "$mok_signing_key" ] || echo key ;; esac
    printf 'enrolled %s\n' "$(encoded /sys/firmware/efi/mok-variables/MokListRT "$efi_vars/MokListRT-$shim_guid" "$efi_vars"/db-*)"
    printf 'queued %s\n' "$(encoded "$efi_vars/MokNew-$shim_guid")"
}

await_boot() { [ ! -d /run/systemd/system ] || timeout 120 sh -c 'while systemctl is-system-running | grep -qE "initializing|starting"; do sleep 1; done' || :; }
