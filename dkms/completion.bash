# shellcheck shell=bash
# Completion for sepctl. Commands and options come from its own help, so they cannot go stale.
_sepctl() {
	local word=${COMP_WORDS[COMP_CWORD]} choices=

	if ((COMP_CWORD == 1)); then
		choices=$("$1" --help | sed -n 's/^  \([a-z-]\+\)  .*/\1/p')
	elif [[ $word == -* && " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]]; then
		choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null |
			sed -n 's/^  \(-., \)\?\(--[a-z-]\+\).*/\2/p')
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _sepctl sepctl
