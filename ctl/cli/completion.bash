# Bash completion for kgmonctl and kgmon. All that it knows comes from their --help.

# Prints "OPTION [ARGUMENT]" for each spelling of each option in a help text.
_kgmonctl_options() {
	sed -nE 's/^  (-[[:alnum:]]), (--[a-z-]+)( [^ ]+)?(  .*)?$/\1\3\n\2\3/p
		s/^ {2,6}(--?[[:alnum:]-]+)( [^ ]+)?(  .*)?$/\1\2/p' <<<"$1"
}

# Adds those lines of standard input that begin with the word. They are never evaluated.
_kgmonctl_offer() {
	local line
	while IFS= read -r line; do
		[[ -n $line && $line == "$word"* ]] && COMPREPLY+=("$line")
	done
}

_kgmonctl_files() {
	compopt -o filenames 2>/dev/null
	_kgmonctl_offer < <(compgen "${1:--f}" -- "$word")
}

_kgmonctl_value() {
	case $1 in
	*'|'*) _kgmonctl_offer <<<"${1//|/$'\n'}" ;;
	DIR) _kgmonctl_files -d ;;
	FILE | IMAGE | OUT) _kgmonctl_files ;;
	STATE) _kgmonctl_value 'on|off|parked' ;;
	EVENT) _kgmonctl_value 'cpu|timer|wall|cycles|instructions|cache-misses|page-faults' ;;
	esac
}

_kgmonctl_targets() {
	_kgmonctl_offer < <(
		echo kernel
		"$tool" list 2>/dev/null | awk 'NR > 1 { print $1; if ($9 ~ /^[-_.[:alnum:]]+$/) print $9 }'
	)
}

_kgmonctl_operand() {
	local usage=$1 position=$2 choices
	choices=$(grep -oE '\b[a-z]+(\|[a-z]+)+' <<<"$usage" | head -n 1)

	if [[ $choices ]] && ((position == 0)); then
		_kgmonctl_value "$choices"
	elif [[ $usage == *COMMAND* ]]; then
		((position == 0)) && _kgmonctl_offer < <(compgen -c -- "$word")
		_kgmonctl_files
	else
		[[ $usage =~ TARGET|SOURCE|kernel ]] && _kgmonctl_targets
		[[ $usage =~ TARGET|UNIT|\]\.\.\.$ ]] || _kgmonctl_files
	fi
}

_kgmonctl() {
	local tool=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} first=2
	local help options argument='' position=0 past_options='' i
	COMPREPLY=()

	if [[ ${tool##*/} == kgmon ]]; then
		tool+=ctl command=kgmon first=1
	elif ((COMP_CWORD == 1)) || [[ $command == help ]]; then
		_kgmonctl_offer < <("$tool" --help | sed -nE 's/^  ([a-z-]+) .*/\1/p')
		return 0
	fi
	help=$("$tool" "$command" --help 2>/dev/null) || return 0
	options=$(_kgmonctl_options "$help")

	# Bash makes a word of the "=" in --option=value.
	for ((i = first; i < COMP_CWORD; i++)); do
		if [[ $argument ]]; then
			[[ ${COMP_WORDS[i]} == = ]] || argument=
		elif [[ ! $past_options && ${COMP_WORDS[i]} == -- ]]; then
			past_options=yes
		elif [[ ! $past_options && ${COMP_WORDS[i]} == -* ]]; then
			argument=$(awk -v option="${COMP_WORDS[i]}" '$1 == option { print $2 }' <<<"$options")
		else
			((++position))
			[[ $command == run ]] && past_options=yes
		fi
	done

	if [[ $argument ]]; then
		word=${word#=}
		_kgmonctl_value "$argument"
	elif [[ ! $past_options && $word == -* ]]; then
		_kgmonctl_offer < <(cut -d ' ' -f 1 <<<"$options")
	else
		_kgmonctl_operand "${help%%$'\n'*}" "$position"
	fi
	return 0
}

complete -F _kgmonctl kgmonctl kgmon
