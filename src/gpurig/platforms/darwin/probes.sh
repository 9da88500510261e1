# shellcheck shell=sh

probe_mac() {
    printf 'os macos\nos_version %s\nos_build %s\n' "$(sw_vers -productVersion)" "$(sw_vers -buildVersion)"
    system_profiler SPDisplaysDataType 2>/dev/null |
        awk '$1 == "Vendor:" { ours = /NVIDIA|0x10de/ } ours && /Device ID:/ { print "gpu 10de:" substr($3, 3) }'
}

probe_xcode() {
    printf 'selected %s\n' "$(xcode-select --print-path 2>/dev/null)"
    if [ -x /Library/Developer/CommandLineTools/usr/bin/clang ]; then
        pkgutil --pkg-info=com.apple.pkg.CLTools_Executables 2>/dev/null | sed -n 's#^version: \(.*\)#tools \1 /Library/Developer/CommandLineTools#p'
    fi
    for app in /Applications/*.app; do
        [ -x "$app/Contents/Developer/usr/bin/xcodebuild" ] || continue
        printf 'tools %s %s\n' "$(defaults read "$app/Contents/version" CFBundleShortVersionString)" "$app/Contents/Developer"
    done
}

probe_web_driver() {
    if kextstat -l | grep -q 'com\.nvidia\.web\.'; then echo loaded; fi
    # kextstat does not show the driver's version, so the installation notes in which boot it happened.
    if [ "$(cat /var/lib/gpurig/web-driver-boot 2>/dev/null)" = "$(boot_id)" ]; then echo fresh; fi
    if nvram nvda_drv 2>/dev/null | grep -q "${tab}1"; then echo chosen; fi
    for folder in /Library /System/Library; do
        info=$folder/Extensions/NVDAStartupWeb.kext/Contents/Info.plist
        [ ! -f "$info" ] || printf 'info %s\n' "$(encoded "$info")"
    done
}
