#!/bin/bash
# SPDX-License-Identifier: MIT
# Generated loop nests give the same output and status with speculation as without.
#
# CORELEND_TEST_SEED       the first seed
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

test_generated_nests() {
	local seed=${CORELEND_TEST_SEED:-1} seeds=0 gaining=0 in_vain=0 total=0 count
	local least_seeds=${CORELEND_TEST_SEEDS:-16}

	while ((seeds < least_seeds || gaining < (least_seeds + 1) / 2 ||
		total < ${CORELEND_TEST_COMMITTED:-10000})); do
		build_nest "$seed" $PASS_NS
		compare_nest "$seed" "${CORELEND_TEST_PASSES:-3}"
		rm "nest-$seed" "nest-$seed.c"
		count=$(committed)
		((++seeds, total += count, gaining += count > 0, in_vain = count ? 0 : in_vain + 1, 1))
		echo "# seed $seed: $count iterations committed, $total in all" >&3
		((in_vain < MOST_IN_VAIN)) || fail "nothing committed for $in_vain seeds"
		((seed += ${CORELEND_TEST_STRIDE:-1}))
	done
}

run_tests "$@" 3>&1
