#!/bin/bash
# SPDX-License-Identifier: MIT
# Generated loop nests give the same output and status with speculation as without.
#
# CORELEND_TEST_SEED       the first seed; the test of the other kinds adds 100000 to a smaller one
# CORELEND_TEST_SEEDS      how many to run at least
# CORELEND_TEST_STRIDE     the step between them; with 25 from 25, all have very short iterations
# CORELEND_TEST_PASS_MS    roughly how long a nest takes
# CORELEND_TEST_PASSES     how often each program runs its nest
# CORELEND_TEST_COMMITTED  go on until this many iterations have committed
# shellcheck source=tests/programs/loops/loops.bash
. "$(dirname "$0")/loops.bash"

PASS_NS=$((${CORELEND_TEST_PASS_MS:-40} * 1000000))
# So many seeds in a row without a commit are not noise.
MOST_IN_VAIN=24
# As in generate.awk.
FIRST_WITH_KINDS=100000

# compare_seeds FIRST COUNT PART: goes on until one in PART of COUNT seeds have gained.
compare_seeds() {
	local seed=$1 seeds=0 gaining=0 in_vain=0 total=0 count kinds
	local least_seeds=${CORELEND_TEST_SEEDS:-$2}

	while ((seeds < least_seeds || gaining < (least_seeds + $3 - 1) / $3 ||
		total < ${CORELEND_TEST_COMMITTED:-10000})); do
		build_nest "$seed" $PASS_NS
		compare_nest "$seed" "${CORELEND_TEST_PASSES:-3}"
		kinds=$(sed -n '1s/.*Kinds: \(.*\) \*\/$/\1/p' "nest-$seed.c")
		rm "nest-$seed" "nest-$seed.c"
		count=$(committed)
		((++seeds, total += count, gaining += count > 0, in_vain = count ? 0 : in_vain + 1, 1))
		echo "# seed $seed: $count iterations committed, $total in all: $kinds" >&3
		((in_vain < MOST_IN_VAIN)) || fail "nothing committed for $in_vain seeds"
		((seed += ${CORELEND_TEST_STRIDE:-1}))
	done
}

test_generated_nests() {
	compare_seeds "${CORELEND_TEST_SEED:-1}" 16 2
}

# Some of these are true chains, such as a hash that the next iteration uses.
test_generated_nests_of_other_kinds() {
	compare_seeds $((FIRST_WITH_KINDS + ${CORELEND_TEST_SEED:-1} % FIRST_WITH_KINDS)) 14 3
}

run_tests "$@" 3>&1
