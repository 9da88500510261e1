# shellcheck shell=sh
# shellcheck disable=SC3067
# No Python is started here: it would write caches, and an environment may be anyone's.

# one_line KEY NAME: a name with a line break in it would pass for further records.
one_line() { case $2 in *"$newline"*) ;; *) printf '%s %s\n' "$1" "$2" ;; esac }

# traced FILES: the CUDA libraries that these files need. As for ldd, the loader lists them and runs nothing.
traced() {
    LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=$1 /bin/true 2>/dev/null | sed -n "s/^$tab\\([^ ]*\\) => /\\1 /p" |
        grep -E "^($cuda_names)\\.so" | sed 's/ (0x[0-9a-f]*)$//'
}

# Run in site-packages: the CUDA libraries that its packages bring, and those that they need.
wheel_libraries() {
    files=$(find . -maxdepth 4 \( -name '*-info' -o -name __pycache__ -o -name include -o -name tests -o -path ./numpy \
        -o -path ./scipy -o -path ./pandas -o -path ./sympy -o -path ./pip \) -prune -o -name '*.so*' -print 2>/dev/null) || :
    printf '%s\n' "$files" | grep -E "/($cuda_names)\\.so[.0-9]*\$" | sed 's/^../brings /'
    [ -n "$1" ] || return 0
    files=$(printf '%s\n' "$files" | grep -E '^[^ :]*\.so[.0-9]*$' | grep -vE "^\\./nvidia/|/($cuda_names)[-.]") || return 0
    [ -n "$(traced "$(printf %s "$files" | tr '\n' ' ')")" ] || return 0
    for package in $(printf '%s\n' "$files" | cut -d / -f 2 | sort -u); do
        traced "$(printf '%s\n' "$files" | awk -F / -v package="$package" '$2 == package { printf "%s ", $0 }')" |
            while read -r need; do printf 'needs %s %s\n' "${package%%.*}" "$need"; done
    done
}

# probe_python FOLDER: one environment, or a folder such as ~/.local that holds packages for a system's Python.
probe_python() {
    for site in "$1"/lib/python[23]*/site-packages "$1"/lib/python[23]*/dist-packages; do
        [ -d "$site" ] && [ -x "$site" ] && [ ! -L "${site%/*}" ] || continue
        case $site in *"$newline"*) continue ;; esac
        series=${site%/*}
        printf '\nenv %s\nsite %s\nseries %s\n' "$1" "$site" "${series##*/python}"
        if [ -d "$1/conda-meta" ]; then
            echo kind conda
            for record in "$1"/conda-meta/*.json; do one_line conda "${record##*/}"; done
        elif [ -f "$1/pyvenv.cfg" ] || [ -f "$1/bin/activate" ]; then
            echo kind virtualenv
        fi
        if [ -L "$1/bin/python" ] && [ ! -e "$1/bin/python" ]; then one_line lost "$(readlink -m "$1/bin/python")"; fi
        if [ -d "$1/.gpurig" ]; then echo managed; fi
        if [ -f "$site/_gpurig_cuda.pth" ]; then echo selects; fi
        # Someone else's environment runs with someone else's variables, and its files are not to be trusted.
        own=
        if [ -O "$site" ] || [ -n "$(find "$site" -prune -user 0)" ]; then own=yes && echo own; fi
        for record in "$site"/*.dist-info "$site"/*.egg-info "$site"/*.egg "$site"/*.egg-link; do
            [ -e "$record" ] || continue
            one_line record "${record##*/}"
            if [ -f "$record/direct_url.json" ]; then one_line direct "${record##*/}"; fi
        done
        sed -n 's/^cuda[^=]*= */torch_cuda /p' "$site/torch/version.py" 2>/dev/null || :
        for library in "$1"/lib/libcu*.so.* "$1"/lib/libn[vc]*.so.*; do
            if [ -e "$library" ] && [ -d "$1/conda-meta" ]; then one_line brings "$library"; fi
        done
        # Any other loader would not list the libraries, but run them.
        getconf GNU_LIBC_VERSION >/dev/null 2>&1 || own=
        (cd "$site" && wheel_libraries "$own")
        assignments "$1/bin/activate" "$1"/etc/conda/activate.d/*.sh
    done
}

# Prints the folders that may be environments. A machine with many homes mounts them on demand, slowly.
python_places() {
    for folder in /usr/local /opt /opt/* "$@"; do printf '%s\n' "$folder" "$folder"/* "$folder"/envs/*; done
    set -- /home/* /Users/*
    [ "$#" -le 24 ] || set --
    for home in "$HOME" "$@"; do
        printf '%s\n' "$home"/* "$home"/.*env "$home/.local" "$home"/*/env "$home"/*/venv "$home"/*/.venv "$home"/*envs/* "$home"/.*envs/* \
            "$home"/*/envs/* "$home"/.conda/envs/* "$home"/.pyenv/versions/* "$home"/.local/share/virtualenvs/*
        cat "$home/.conda/environments.txt" 2>/dev/null || :
    done
}

probe_pythons() {
    python_places "$@" | while IFS= read -r folder; do
        if [ -d "$folder/lib" ] && first_time "$folder"; then probe_python "$folder"; fi
    done
}
