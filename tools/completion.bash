# shellcheck shell=bash
# Completion for bash, which reads everything from the program's own --help. This file is installed
# under the name of each program. A link to it serves any other app that is built on Spinwire.

# _spinwire_options before|after: prints "OPTION VALUE" for each option in the help on its input,
# but for those that belong on the other side of "--".
_spinwire_options() {
    awk -v side="$1" '
        /^[^ ]/ { is_elsewhere = /(before|after) "--":$/ && !index($0, side " \"--\"") }
        /^  -/ && !is_elsewhere {
            sub(/^  /, "")
            sub(/  .*/, "")
            count = split($0, forms, /, /)
            value = ""
            # In "-l, --lcores LIST", the value belongs to both.
            for (i = count; i > 0; i--) {
                if (split(forms[i], words, " ") > 1)
                    value = words[2]
                sub(/\[.*/, "", words[1])
                if (words[1] ~ /^-/)
                    print words[1], value
            }
        }'
}

_spinwire() {
    local cur prev words cword split
    _init_completion -s -n : || return
    local program=${1/#\~/$HOME} help commands side=before i
    help=$("$program" --help 2>/dev/null) || return

    commands=$(awk '/^[^ ]/ { listed = /^Commands:/ } listed && /^  [a-z]/ { print $1 }' <<<"$help")
    if [ -n "$commands" ]; then
        if [ "$cword" = 1 ]; then
            [[ $cur != -* ]] || commands='--help --version'
            mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$cur")
            return
        fi
        grep -qxF -- "${words[1]}" <<<"$commands" || return
        help=$("$program" "${words[1]}" --help 2>/dev/null)
    fi

    # Bash splits words at ":" and "=" too, and _command_offset counts as it does.
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [ "${COMP_WORDS[i]}" = -- ] && [[ $help = *'-- COMMAND...'* ]]; then
            _command_offset $((i + 1))
            return
        fi
        [ "${COMP_WORDS[i]}" != -- ] || side=after
    done

    local option value candidates=
    while read -r option value; do
        candidates+=" $option"
        # A value in brackets is optional, so that another option may follow.
        [[ $option = "$prev" && $value = [!\[]* ]] || continue
        case $value in
        FILE) _filedir ;;
        *\|*) mapfile -t COMPREPLY < <(compgen -W "${value//|/ }" -- "$cur") ;;
        esac
        return
    done < <(_spinwire_options $side <<<"$help")
    [ "$split" = true ] || mapfile -t COMPREPLY < <(compgen -W "$candidates" -- "$cur")
}

complete -F _spinwire "${BASH_SOURCE##*/}"
