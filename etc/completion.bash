# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2207
# Bash completion for corelend and corelend-agent. Commands, actions and options come from --help.

_corelend_offer() {
	COMPREPLY+=($(compgen -W "$*" -- "$cur"))
}

# Prints the options in the help on standard input, each with the name of its value.
_corelend_options() {
	sed -En '/^  -/ { s/^  //; s/  .*//; p; d }; /^(Usage:| {6}) corelend/ p' |
		grep -oE -- '--[a-z][a-z-]*( [A-Z][A-Za-z.=]*)?'
}

_corelend_knob() {
	local values

	case $cur in
	backend=*) values='lock norec tl2 tinystm swisstm htm hybrid' ;;
	capacity=*) values='giveup decrease halve' ;;
	dispatch=*) values='learned always never' ;;
	gang=* | loops=*) values='auto off' ;;
	placement=*) values='none compact spread auto' ;;
	resize=*) values='no yes' ;;
	threads=*) values=all ;;
	*=*) return ;;
	*)
		_corelend_offer backend= budget= capacity= dispatch= gang= loops= placement= resize= \
			threads= workers=
		compopt -o nospace 2>/dev/null
		return
		;;
	esac
	cur=${cur#*=}
	_corelend_offer "$values"
}

# _corelend_value NAME: as the help calls it.
_corelend_value() {
	case $1 in
	KEY=VALUE) _corelend_knob ;;
	FILE | SOCKET | *.csv) _filedir ;;
	DIR) _filedir -d ;;
	PATH) COMPREPLY=($(cd /sys/fs/cgroup 2>/dev/null && compgen -d -- "$cur")) ;;
	USER) COMPREPLY=($(compgen -u -- "$cur")) ;;
	esac
}

_corelend() {
	# shellcheck disable=SC2034
	local cur prev words cword command=("$1") help options value actions index

	_init_completion -n = || return
	__expand_tilde_by_ref 'command[0]'
	if [[ $1 != *-agent ]]; then
		if ((cword == 1)); then
			_corelend_offer --help --version \
				"$("${command[@]}" --help | sed -En 's/^  ([a-z]+)  .*/\1/p')"
			return
		fi
		[[ ${words[1]} != *[^a-z]* ]] || return
		command+=("${words[1]}")
	fi
	for ((index = 1; index < COMP_CWORD; index++)); do
		if [[ ${COMP_WORDS[index]} == -- ]]; then
			_command_offset $((index + 1))
			return
		fi
	done

	help=$("${command[@]}" --help 2>/dev/null) || return
	options=$(_corelend_options <<<"$help")
	value=$(awk -v option="$prev" '$1 == option { print $2; exit }' <<<"$options")
	actions=$(sed -En 's/^(Usage:| {6}) corelend [a-z]+ \[?([a-z]+)\]?( .*|$)/\2/p' <<<"$help")
	if [[ $value ]]; then
		_corelend_value "$value"
	elif [[ $cur == -* || $1 == *-agent ]]; then
		_corelend_offer --help "$(cut -d ' ' -f 1 <<<"$options")"
	elif [[ $actions ]] && ((cword == 2)); then
		_corelend_offer "$actions"
	elif [[ ${help%%$'\n'*} == *PID* ]]; then
		_pids
	else
		_filedir
	fi
}

complete -F _corelend corelend corelend-agent
