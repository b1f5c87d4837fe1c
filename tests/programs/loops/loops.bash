# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# For the tests of speculation in a program's own loops.
# shellcheck source=tests/tap.bash
. "$(dirname "${BASH_SOURCE[0]}")/../../tap.bash"

SETTINGS=(--set dispatch=always)
LAUNCHER=()
# shellcheck disable=SC2034
FIXTURES=$BUILD/tests/loops
# For "eventually". A short run may end before a core is lent.
GAINED='.speculation.committed > 0'
ulimit -c 0

# outcome COMMAND...: its output and its status. The limit only ends a hang.
outcome() {
	local status=0

	timeout -k 5 "${HANG_SECONDS:-120}" "$@" || status=$?
	echo "status $status"
}

# matches_plain COMMAND...: under corelend, its outcome is the file "plain". Leaves report.json.
matches_plain() {
	rm -f report.json
	outcome corelend run "${SETTINGS[@]}" --report report.json -- "${LAUNCHER[@]}" "$@" >tuned
	cmp -s plain tuned && return
	diff --text plain tuned | head -n 40 >&2
	return 1
}

committed() {
	jq '.speculation.committed // 0' report.json
}

# run_plainly COMMAND...: it must print something, and end with $STATUS, or 0.
run_plainly() {
	outcome "$@" >plain
	expect_match "$(<plain)" ".status ${STATUS:-0}\$"
}

# reports JQ_CONDITION COMMAND...: any difference from the plain run ends the test.
reports() {
	matches_plain "${@:2}" || fail "this ran differently: ${*:2}"
	jq -e "$1" report.json >/dev/null
}

# speculated SCENE [ARGUMENT]...: of the program $SCENES.
speculated() {
	run_plainly "$SCENES" "$@"
	eventually reports "$GAINED" "$SCENES" "$@"
}

# build_nest SEED PASS_NS: makes ./nest-SEED. Any eight seeds in a row use each compiler and level.
build_nest() {
	local compilers=(gcc clang) level=$(($1 / 2 % 4)) layouts=(-pie -no-pie '-pie -s')

	awk -v seed="$1" -v pass_ns=$((level ? $2 : $2 / 2)) \
		-f "$SOURCE/tests/programs/loops/kinds.awk" \
		-f "$SOURCE/tests/programs/loops/generate.awk" >"nest-$1.c"
	# shellcheck disable=SC2086
	"${compilers[$1 % 2]}" -O$level ${layouts[$1 % 3]} -I"$SOURCE" -o "nest-$1" "nest-$1.c" \
		"$BUILD/obj/tests/programs/loops/harness.o" -pthread -lm
}

# compare_nest SEED PASSES
compare_nest() {
	local kept

	outcome "./nest-$1" "$2" >plain
	# The statuses from 64 to 95 are those of leave().
	[[ $(tail -n 1 plain) =~ ^status\ (0|6[4-9]|[78].|9[0-5])$ ]] &&
		matches_plain "./nest-$1" "$2" && return
	kept=$(mktemp -d --tmpdir "corelend-seed-$1-XXXXXX")
	cp "nest-$1" "nest-$1.c" plain tuned report.json "$kept" || true
	fail "seed $1 failed with $2 passes; its source and output are in $kept"
}
