# shellcheck shell=sh

# find_slurmd: sets $slurmd to the /proc directory of root's slurmd, and $slurmd_path to its executable. Root runs
# programs and plugins that this process names, so a process that a user merely called slurmd must not qualify.
find_slurmd() {
    slurmd=
    for _process in "$@"; do
        slurmd_path=$(readlink "${_process%/comm}/exe") || continue
        slurmd_path=${slurmd_path%' (deleted)'}
        if [ "${slurmd_path##*/}" = slurmd ] && grep -qs "^Uid:${tab}0${tab}0$tab" "${_process%/comm}/status"; then
            slurmd=${_process%/comm}
            return
        fi
    done
}

# get_slurmd_option LETTER: the value of -N or -f on slurmd's command line, also in a cluster such as -DvNnode1.
get_slurmd_option() {
    tr '\0' '\n' <"$slurmd/cmdline" | awk -v option="^-[bcCDGMsvZ]*$1" 'is_next || sub(option, "") { if ($0 != "") { print; exit }; is_next = 1 }'
}

get_slurmd_variable() { tr '\0' '\n' <"$slurmd/environ" | sed -n "s/^$1=//p"; }

# use_slurm DIRECTORY SLURM_CONF LD_LIBRARY_PATH: the client commands get the settings that slurmd has.
use_slurm() {
    PATH=$1:$PATH
    [ -z "$2" ] || export SLURM_CONF="$2"
    [ -z "$3" ] || export LD_LIBRARY_PATH="$3"
}

# Prints the NodeName of a slurmd without -N, in the order in which slurmd itself looks it up. `scontrol show aliases`
# tries the host's other names only without an argument, and then only where NodeName equals NodeHostname.
get_slurm_node_name() {
    _host=$(uname -n)
    _names="${_host%%.*} $_host $(getent hosts "$_host" "${_host%%.*}" | cut -d ' ' -f 2-)"
    for _name in '' $_names localhost; do
        _aliases=$(scontrol show aliases ${_name:+"$_name"} 2>/dev/null) || :
        if [ -n "$_aliases" ]; then echo "${_aliases%% *}" && return; fi
    done
    # A dynamic node is not in slurm.conf, and has the host's name.
    if scontrol show node "$_host" >/dev/null 2>&1; then echo "$_host"; else echo "${_host%%.*}"; fi
}

# slurm_holder NODE: "ours" or "theirs", if the node is out of service.
slurm_holder() {
    shown=$(scontrol show node "$1") || die "scontrol cannot show the node $1. $shown"
    case $shown in
    *Reason=gpurig:*) echo ours ;;
    *) if printf '%s\n' "$shown" | grep -qE 'State=[A-Z_+]*(DRAIN|DOWN|FAIL)'; then echo theirs; fi ;;
    esac
}

# Login nodes have Slurm's commands too, and no slurmd.
probe_slurm() {
    processes=$(grep -lsx slurmd /proc/[0-9]*/comm) || [ -n "$processes" ] || return 0
    # shellcheck disable=SC2086
    find_slurmd $processes
    program=$(command -v scontrol) || :
    config='' libraries='' node=''
    if [ -n "$slurmd" ]; then
        for candidate in "${slurmd_path%/*}/scontrol" "${slurmd_path%/*/*}/bin/scontrol"; do
            [ ! -x "$candidate" ] || program=$candidate
        done
        [ -n "$program" ] ||
            die "$slurmd_path is running, but scontrol is neither in ${slurmd_path%/*/*}/bin nor on root's PATH, so the node cannot be drained. Install Slurm's client commands."
        config=$(get_slurmd_option f) libraries=$(get_slurmd_variable LD_LIBRARY_PATH) node=$(get_slurmd_option N)
        config=${config:-$(get_slurmd_variable SLURM_CONF)}
    fi
    [ -n "$program" ] || return 0
    use_slurm "${program%/*}" "$config" "$libraries"
    node=${node:-$(get_slurm_node_name)}
    printf 'node %s\ndirectory %s\nconfig %s\nlibraries %s\n' "$node" "${program%/*}" "$config" "$libraries"
    slurm_holder "$node"
}

slurm_drain() {
    holder=$(slurm_holder "$1")
    [ -n "$holder" ] || scontrol update NodeName="$1" State=DRAIN Reason='gpurig: changing the GPU stack'
}

# slurm_jobs NODE OWN_JOB
slurm_jobs() {
    listing=$(squeue --all --noheader --nodelist="$1" --states=RUNNING,COMPLETING,CONFIGURING,SUSPENDED --format='%A %u')
    printf '%s\n' "$listing" | awk -v own="$2" 'NF && $1 != own { print "job " $1 " of " $2 }'
}

# Someone may have drained it for a reason of their own since.
slurm_resume() {
    holder=$(slurm_holder "$1")
    [ "$holder" != ours ] || scontrol update NodeName="$1" State=RESUME
}
