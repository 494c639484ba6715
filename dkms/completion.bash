# shellcheck shell=bash
# Completion for sepctl. Every choice comes from its own help, so none can go stale.

# The values that the help of command $2 lists for option $3.
_sepctl_values() {
	"$1" "$2" --help 2>/dev/null |
		sed -nE "/^  (-., )?$3=(FORMAT|SOURCE|METHOD|KEY|NAME\[:)/{s/.*(  |: )//;s/,| or / /g;p}"
}

_sepctl() {
	local word=$2 option=$3 listed='' choices='' i

	for ((i = 2; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} == -- ]] || continue
		((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
		return
	done
	# Bash makes a word of the = in --option=value.
	[[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
	if ((COMP_CWORD == 1)); then
		choices=$("$1" --help | sed -n 's/^  \([a-z-]\+\)  .*/\1/p')
	elif [[ $word == -* ]]; then
		choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null |
			sed -n 's/^  \(-., \)\?\(--[a-z-]\+\).*/\2/p')
	elif [[ $option =~ ^--[a-z-]+$ ]]; then
		choices=$(_sepctl_values "$1" "${COMP_WORDS[1]}" "$option")
		listed=${word%"${word##*,}"}
	fi
	mapfile -t COMPREPLY < <(compgen -P "$listed" -W "$choices" -- "${word#"$listed"}")
}
complete -o default -F _sepctl sepctl
