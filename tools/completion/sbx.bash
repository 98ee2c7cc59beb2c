# Completion for sbx-run and sbx-ctl. Verbs and flags come from --help, so they are never stale.
# shellcheck shell=bash

# _sbx_choices PROGRAM WORD...: what the last word may be. Nothing stands for a file's name.
_sbx_choices() {
	local program=$1 verb=() word=${*: -1}

	[[ $program != *sbx-ctl || $# == 2 ]] || verb=("$2")
	[[ ${verb[0]-} != image || $# == 3 ]] || verb+=("$3")
	if [[ " ${*:1:$#-1} " == *" -- "* ]]; then
		[[ ${*: -2:1} != -- ]] || compgen -c -- "$word"
	elif [[ $word == -* ]]; then
		"$program" "${verb[@]}" --help | sed -nE 's/^  (-., |    )(--[a-z-]+).*/\2/p'
	elif [[ $program == *sbx-ctl && $# == 2 ]]; then
		"$program" --help | sed -nE 's/^  ([a-z]+) .*/\1/p'
	elif [[ ${verb[*]} == image ]]; then
		"$program" image --help | sed -nE 's/^  image ([a-z]+) .*/\1/p'
	elif [[ $program == *sbx-ctl && $# == 3 && ! $2 =~ ^(create|explain|suggest|cp)$ ]]; then
		"$program" ls | awk 'NR > 1 { print $1 }'
	fi
}

_sbx() {
	local choice

	COMPREPLY=()
	while read -r choice; do
		[[ $choice != "${COMP_WORDS[COMP_CWORD]}"* ]] || COMPREPLY+=("$choice")
	done < <(_sbx_choices "${COMP_WORDS[@]:0:COMP_CWORD+1}" 2>/dev/null)
}

complete -o default -F _sbx sbx-run sbx-ctl
