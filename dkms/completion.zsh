#compdef sepctl
# Every choice comes from sepctl's own help, so none can go stale.

local -a choices
local separator=${words[(i)--]} option=$words[CURRENT-1] help

if (( CURRENT == 2 )); then
	choices=(${(f)"$(${~words[1]} --help | sed -n 's/^  \([a-z-]\+\)   */\1:/p')"})
	_describe command choices
	return
elif (( separator < CURRENT )); then
	shift $separator words
	(( CURRENT -= separator ))
	_normal
	return
fi

help=$(${~words[1]} $words[2] --help 2>/dev/null)
compset -P 1 '--*=' && option=${IPREFIX%=}
if [[ $PREFIX == -* ]]; then
	choices=(${(f)"$(sed -n 's/^  \(-., \)\?\(--[a-z-]\+\)[^ ]* */\2:/p' <<< $help)"})
	_describe option choices
	return
elif [[ $option =~ '^--[a-z-]+$' ]]; then
	choices=($(sed -nE "/^  (-., )?$option=(FORMAT|SOURCE|METHOD|KEY|NAME\[:)/{
		s/.*(  |: )//;s/,| or / /g;p}" <<< $help))
fi
if (( $#choices )); then
	compset -P '*,'
	_describe value choices
else
	_files
fi
