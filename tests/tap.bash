# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# For tests in shell. Define functions named test_*, then call run_tests. Each runs under "set -e"
# in a directory of its own, with an agent of its own, and its output is shown only if it fails.

SOURCE=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
BUILD=${BUILD:-$SOURCE/build}
PATH=$BUILD/bin:$PATH
readonly SKIP_STATUS=77

fail() {
	echo "$*" >&2
	exit 1
}

skip() {
	echo "$*"
	exit $SKIP_STATUS
}

# expect_equal ACTUAL EXPECTED
expect_equal() {
	[[ $1 == "$2" ]] || fail "expected '$2', got '$1'"
}

# expect_match ACTUAL REGULAR_EXPRESSION
expect_match() {
	[[ $1 =~ $2 ]] || fail "expected a match for '$2', got '$1'"
}

# expect_status STATUS COMMAND...: leaves its output in "out" and "err".
expect_status() {
	local status=0

	"${@:2}" >out 2>err || status=$?
	[[ $status == "$1" ]] || fail "expected status $1, got $status: $(cat err)"
}

# expect_json FILE JQ_CONDITION
expect_json() {
	jq -e "$2" "$1" >/dev/null || fail "expected $2 in: $(cat "$1")"
}

# eventually COMMAND...: the limit is there to end a failing test, not to time anything.
eventually() {
	local deadline=$((SECONDS + ${PATIENCE_SECONDS:-30}))

	until "$@"; do
		((SECONDS < deadline)) || fail "never came true: $*"
		sleep 0.02
	done
}

run_one_test() {
	cd "$2" || exit
	export XDG_STATE_HOME=$2/state XDG_RUNTIME_DIR=$2
	# shellcheck disable=SC2046
	trap 'kill -KILL $(jobs -p) 2>/dev/null || true' EXIT
	set -eE
	trap 'echo "line $LINENO: $BASH_COMMAND: status $?" >&2' ERR
	"$1"
}

# run_tests [NAME...]: by default, all of them.
# shellcheck disable=SC2120
run_tests() {
	local names=("$@") name number=0 failures=0 scratch

	((${#names[@]})) || mapfile -t names < <(compgen -A function test_)
	echo "1..${#names[@]}"
	for name in "${names[@]}"; do
		((++number))
		scratch=$(mktemp -d)
		(run_one_test "$name" "$scratch") >"$scratch.log" 2>&1
		case $? in
		0) echo "ok $number ${name#test_}" ;;
		"$SKIP_STATUS") echo "ok $number ${name#test_} # SKIP $(tail -n 1 "$scratch.log")" ;;
		*)
			((++failures))
			echo "not ok $number ${name#test_}"
			sed 's/^/# /' "$scratch.log"
			;;
		esac
		rm -rf "$scratch" "$scratch.log"
	done
	((failures == 0))
}
