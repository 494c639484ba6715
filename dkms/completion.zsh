#compdef sepctl
# Commands and options come from sepctl's own help, so they cannot go stale.

local -a choices
local separator=${words[(i)--]}

if (( CURRENT == 2 )); then
	choices=(${(f)"$($words[1] --help | sed -n 's/^  \([a-z-]\+\)   */\1:/p')"})
	_describe command choices
elif (( separator < CURRENT )); then
	shift $separator words
	(( CURRENT -= separator ))
	_normal
elif [[ $PREFIX == -* ]]; then
	choices=(${(f)"$($words[1] $words[2] --help 2>/dev/null |
		sed -n 's/^  \(-., \)\?\(--[a-z-]\+\)[^ ]* */\2:/p')"})
	_describe option choices
else
	_files
fi
