#compdef sbx-run sbx-ctl
# Verbs and flags come from --help, so they are never stale.

local program=${(Q)words[1]} dashes=${words[(i)--]}
local -a verb rows

if (( dashes < CURRENT )); then
	shift $dashes words
	(( CURRENT -= dashes ))
	_normal
	return
fi
[[ $service == sbx-ctl ]] && (( CURRENT > 2 )) && verb=($words[2])
[[ $verb == image ]] && (( CURRENT > 3 )) && verb+=($words[3])

if [[ $PREFIX == -* ]]; then
	rows=(${(f)"$($program $verb --help 2>/dev/null |
		sed -nE 's/^  (-., |    )(--[a-z-]+)( [^ ]+)? *(.*)/\2:\4/p')"})
	_describe -t options option rows
elif [[ $service == sbx-ctl && ( $CURRENT == 2 || $verb == image ) ]]; then
	rows=(${(f)"$($program $verb --help 2>/dev/null |
		sed -nE "s/^  ${verb:+$verb }([a-z]+) +(.*)/\1:\2/p")"})
	_describe -t commands verb rows
elif [[ $service == sbx-ctl && $CURRENT == 3 && $verb != (create|explain|suggest|cp) ]]; then
	compadd -- ${(f)"$($program ls 2>/dev/null | awk 'NR > 1 { print $1 }')"}
else
	_files
fi
