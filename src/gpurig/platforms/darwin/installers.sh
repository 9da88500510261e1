# shellcheck shell=sh
# shellcheck disable=SC2016

# A disk image has its mark at the end.
is_dmg() { [ "$(tail -c 512 "$1" | od -An -c -N4 | tr -d ' \n')" = koly ]; }

# mac_cuda_install PATH HEADER BACKUPS RECIPE FILE NAME VERSION: the installer has one place for the toolkit.
mac_cuda_install() {
    is_dmg "$5" || { install_tree "$1" "$2" "$3" "$4"; return; }
    with_tree "$1" "$3" mac_run_installer "$@"
}

mac_run_installer() {
    if intact "$final" .gpurig "$2"; then return; fi
    workspace /var/lib/gpurig/dmg
    ln -s "$5" "$work/cuda.dmg"
    mkdir "$work/volume"
    # All of it includes the CUDA driver, which must not replace that of a newer toolkit.
    only=$(find "${final%/*}" -maxdepth 1 -name 'CUDA-*' 2>/dev/null | awk -F - -v ours="$7" '$NF + 0 > ours + 0 { print "--install-package=cuda-toolkit"; exit }')
    hdiutil attach "$work/cuda.dmg" -nobrowse -readonly -mountpoint "$work/volume" 8>&- || die "$6 could not be opened."
    no_cancel
    mac_prepare_toolkit
    step "run $6"
    attempt "$work/volume/CUDAMacOSXInstaller.app/Contents/MacOS/CUDAMacOSXInstaller" --accept-eula --silent --no-window ${only:+"$only"} 8>&-
    hdiutil detach "$work/volume" || hdiutil detach -force "$work/volume"
    [ "$attempted" = 0 ] || die "NVIDIA's installer in $6 failed."
    stage=$final
    cuda_is "$7" "$6"
    cd "$final" || return
    # An entry that no receipt lists and the installer has not touched is unmanaged. cuDNN has a receipt of its own.
    describe_tree | awk -F '\t' -v OFS='\t' '
        FILENAME != "-" { if (NF == 8) listed[$7]; else unchanged[$0]; next }
        $7 ~ /cudnn/ || $7 == "./.gpurig/path" { next }
        { lines[++count] = $0; paths[count] = $7 }
        $7 in listed || $1 != "d" && !($0 in unchanged) { for (path = $7; !(path in managed); sub(/\/[^\/]*$/, "", path)) managed[path] }
        $1 == "d" && !(("d" OFS $7) in unchanged) { managed[$7] }
        END { for (i = 1; i <= count; i++) if (paths[i] in managed) print lines[i] }' "$work/before" - | write_receipt .gpurig/receipt "$2"
}

# The installer overwrites in place, so what it could destroy is saved first. Writes $work/before: the receipt, the
# description of each file, and the path of each directory.
mac_prepare_toolkit() {
    if is_managed_tree "$final"; then
        (cd "$final" && live=$final && entries=$(classify_entries modified) && back_up_modified_entries)
    else
        journal tree "$final" "$backups"
        journal_commit
        if [ -e "$final/bin/nvcc" ] || [ -e "$final/.gpurig" ]; then move_aside "$final"; fi
    fi
    mkdir -p "$final/.gpurig"
    record_tree_path "$final" "$final"
    {
        [ ! -f "$final/.gpurig/receipt" ] || cat "$final/.gpurig/receipt"
        (cd "$final" && describe_tree) | awk -F '\t' '{ print ($1 == "d" ? "d\t" $7 : $0) }'
    } >"$work/before"
}

xcode_select() {
    xcode-select --switch "$1"
    case $1 in *.app/*) xcodebuild -license accept ;; esac
}

# xcode_expand FILE NAME VERSION
xcode_expand() {
    workspace /Applications/.Xcode.gpurig-stage
    ln -s "$1" "$work/Xcode.xip"
    step "expand $2"
    (cd "$work" && xip --expand Xcode.xip) || die "$2 is not a whole Xcode archive from Apple."
    found=$(defaults read "$work/Xcode.app/Contents/version" CFBundleShortVersionString)
    case $found. in "$3".*) ;; *) die "$2 holds Xcode $found, but the stack says $3." ;; esac
    [ ! -e "/Applications/Xcode-$3.app" ] || move_aside "/Applications/Xcode-$3.app"
    mv -T "$work/Xcode.app" "/Applications/Xcode-$3.app"
}

# command_line_tools NEWEST: softwareupdate lists them only while the flag file exists.
command_line_tools() {
    flag=/tmp/.com.apple.dt.CommandLineTools.installondemand.in-progress
    trap 'rm -f "$flag"' EXIT
    touch "$flag"
    label=$(softwareupdate --list | sed -n 's/^ *\* *\(Label: \)\{0,1\}\(Command Line Tools.*\)/\2/p' | awk -F - -v newest="$1" '
        function rank(version) { split(version, part, "."); return part[1] * 100 + part[2] }
        (newest == "" || rank($NF) <= rank(newest)) && rank($NF) >= best { best = rank($NF); label = $0 } END { print label }')
    [ -n "$label" ] || die "Apple offers this Mac no command-line tools${1:+ up to $1}. Download that Xcode from Apple's developer site, and name it under [xcode]."
    step "install $label"
    softwareupdate --install "$label"
    xcode-select --switch /Library/Developer/CommandLineTools
}

# web_driver_install FILE: installer goes by the name's ending.
web_driver_install() {
    workspace /var/lib/gpurig/driver
    ln "$1" "$work/WebDriver.pkg"
    no_cancel
    boot_id >/var/lib/gpurig/web-driver-boot
    installer -pkg "$work/WebDriver.pkg" -target / || die "NVIDIA's package would not install. It takes only the macOS build that it was made for."
}

web_driver_remove() {
    no_cancel
    installer -target / -pkg '/Library/PreferencePanes/NVIDIA Driver Manager.prefPane/Contents/MacOS/NVIDIA Web Driver Uninstaller.app/Contents/Resources/NVUninstall.pkg'
    nvram -d nvda_drv
}
