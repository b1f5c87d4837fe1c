#!/bin/bash
# SPDX-License-Identifier: MIT
# OpenMP programs under "corelend run". A knob that is set holds from the first region on, so most
# of these need no clock.
# shellcheck disable=SC2016
# shellcheck source=tests/programs/omp/omp.bash
. "$(dirname "$0")/omp.bash"

export OMP_NUM_THREADS=4

occupy_every_cpu() {
	for _ in $(seq "$(env -u OMP_NUM_THREADS nproc)"); do
		sh -c 'while :; do :; done' &
	done
}

reason_matches() {
	status_shows "any(.clients[]; .reason | test(\"$1\"))"
}

test_programs_that_assume_a_fixed_team_stay_right() {
	expect_equal "$(tuned -- "$FIXTURES/fixed")" right
	expect_equal "$(tuned --set threads=1 -- taskset -c 0 "$FIXTURES/fixed")" right
	expect_json report.json '.clients[0] | .openmp.regions == 250 and .openmp.resized_regions == 0
		and (.advice | test("OMP_DYNAMIC=true"))'
	expect_equal "$(OMP_DYNAMIC=false tuned --set threads=1 -- "$FIXTURES/fixed")" right
}

test_they_stay_right_beside_each_other() {
	for copy in 1 2 3; do
		corelend run --quiet -- "$FIXTURES/fixed" >"out$copy" &
	done
	wait
	expect_equal "$(cat out1 out2 out3 | xargs)" 'right right right'
}

test_those_programs_do_notice_a_smaller_team() {
	expect_equal "$(OMP_DYNAMIC=true tuned --set threads=2 -- "$FIXTURES/fixed")" \
		'max_threads num_threads barrier threadprivate wrong'
}

test_every_entry_point_is_watched() {
	tuned --set threads=3 -- "$FIXTURES/entries" >out
	expect_equal "$(cut -d ' ' -f 2- out | sort -u)" '4 0 0 right'
	expect_json report.json ".openmp.regions == $(wc -l <out)"
	expect_equal "$(grep -o '^GOMP_parallel[a-z_]*' out | sort)" \
		"$(nm -D --defined-only "$(gcc -print-file-name=libgomp.so)" |
			grep -o 'GOMP_parallel[a-z_]*' | grep -v _end | sort)"
}

test_every_entry_point_is_resized_and_shows_the_flag() {
	for size in 1 3; do
		OMP_DYNAMIC=true tuned --set threads=$size -- "$FIXTURES/entries" >out
		expect_equal "$(cut -d ' ' -f 2- out | sort -u)" "$size $size 1 right"
		expect_json report.json ".clients[0].openmp.resized_regions == $(wc -l <out)"
	done
}

test_all_threads_may_be_asked_for() {
	OMP_DYNAMIC=true tuned --set threads=all -- taskset -c 0 "$FIXTURES/fixtures" queries >out 2>&1
	expect_match "$(grep -E '^4 [0-9]' out | tail -n 1)" '^4 4 '
}

test_permission_is_read_at_each_region() {
	expect_equal "$(tuned --set threads=3 -- "$FIXTURES/fixtures" permission)" '4 3 2 4 3'
}

test_the_users_limits_are_kept() {
	expect_equal "$(OMP_THREAD_LIMIT=2 tuned --set threads=3 -- "$FIXTURES/fixtures" permission)" \
		'2 2 2 2 2'
	expect_equal "$(OMP_NUM_THREADS=1 tuned --set threads=3 -- "$FIXTURES/fixtures" permission)" \
		'4 1 1 4 1'
}

test_teams_stay_within_the_affinity_mask() {
	OMP_DYNAMIC=true tuned "${AWAIT[@]}" -- taskset -c 0 "$FIXTURES/entries" >out
	expect_equal "$(cut -d ' ' -f 2- out | sort -u)" '1 1 1 right'
	OMP_DYNAMIC=true tuned "${AWAIT[@]}" -- taskset -c 0 "$FIXTURES/fixtures" queries >out 2>&1
	expect_json report.json '.clients[0].openmp.resized_for | .cpus > 0 and .choice + .trial == 0'
}

test_nested_teams_share_the_limit() {
	expect_equal "$(tuned --set threads=3 -- "$FIXTURES/fixtures" nested)" '2 8 0'
	expect_json report.json '.openmp.regions == 3'
	expect_equal "$(OMP_DYNAMIC=true tuned --set threads=3 -- "$FIXTURES/fixtures" nested)" '2 4 2'
}

test_a_forked_child_is_a_client_of_its_own() {
	expect_equal "$(tuned -- "$FIXTURES/fixtures" fork)" 'child 4 parent 4 child 1 parent 4 done'
	expect_json report.json '[.clients[].openmp.regions] | sort == [1, 1, 2]'
	expect_equal "$(OMP_DYNAMIC=true tuned --set threads=3 -- "$FIXTURES/fixtures" fork)" \
		'child 3 parent 3 child 1 parent 3 done'
}

test_more_sites_than_the_channel_holds() {
	expect_equal "$(OMP_DYNAMIC=true tuned --set threads=2 -- "$FIXTURES/fixtures" crowd)" 600
	expect_json report.json '.openmp.regions == 300'
}

test_a_program_is_told_nothing_different() {
	for setting in OMP_SCHEDULE=static OMP_PROC_BIND=true GOMP_SPINCOUNT=7; do
		env "$setting" taskset -c 0 "$FIXTURES/fixtures" queries >plain 2>&1
		env "$setting" corelend run --quiet -- taskset -c 0 "$FIXTURES/fixtures" queries >out 2>&1
		diff plain out
	done
}

test_a_dry_run_changes_nothing() {
	tuned "${AWAIT[@]}" --dry-run -- taskset -c 0 "$FIXTURES/fixtures" queries >/dev/null 2>&1
	expect_json report.json '.clients[0].openmp | .regions == 5 and .sleeping_regions == 0'
	tuned "${AWAIT[@]}" -- taskset -c 0 "$FIXTURES/fixtures" queries >/dev/null 2>&1
	expect_json report.json '.clients[0].openmp.sleeping_regions > 0'
}

test_waiting_follows_the_load_until_the_agent_dies() {
	need_two_cpus
	tuned -- "$FIXTURES/fixtures" waiting >out 2>/dev/null &
	local run=$!

	eventually test -s out
	occupy_every_cpu
	eventually ends_with out sleeps
	kill -KILL "$(corelend status --json | jq .agent.pid)"
	eventually ends_with out spins
	touch stop
	wait $run
}

# both_ways_are_measured SCENE [COMMAND...]: which of them wins is the machine's to say.
both_ways_are_measured() {
	rm -f stop
	# Not through tuned(), whose subshell would take a signal and leave the program running.
	corelend run --quiet -- "${@:2}" "$FIXTURES/fixtures" "$1" &
	eventually reason_matches 'sleeping measured no faster|wait, which measured faster'
	touch stop
	wait $!
}

test_untuned_is_measured_beside_other_work() {
	need_two_cpus
	occupy_every_cpu
	both_ways_are_measured regions
}

test_untuned_is_measured_within_a_mask_whatever_the_kind_of_wait() {
	for scene in regions barriers tasks; do
		both_ways_are_measured $scene taskset -c 0
	done
}

test_untuned_is_measured_beside_a_copy() {
	need_two_cpus
	corelend run --quiet -- "$FIXTURES/fixtures" regions &
	local copy=$!

	both_ways_are_measured regions
	wait $copy
}

test_the_users_way_of_waiting_is_kept() {
	need_two_cpus
	occupy_every_cpu
	GOMP_SPINCOUNT=300000 tuned -- "$FIXTURES/fixtures" waiting >out &
	eventually eval 'corelend status --json | jq -e ".clients[0].openmp.cpus == 1"'
	eventually awk "END { exit NR < $(wc -l <out) + 6 }" out
	eventually ends_with out spins
	touch stop
	wait $!
	expect_json report.json '.clients[0].reason | test("as the user set it")'
	expect_json report.json '.clients[0].openmp.sleeping_regions == 0'
}

test_idle_cpus_are_counted_and_a_past_shortage_is_told() {
	need_two_cpus
	occupy_every_cpu
	local neighbours

	mapfile -t neighbours < <(jobs -p)
	corelend run --quiet -- "$FIXTURES/fixtures" regions &
	eventually eval 'corelend status --json | jq -e ".clients[0].openmp.sleeping_regions > 1000"'
	kill "${neighbours[@]}"
	eventually reason_matches 'OpenMP has [0-9]+ CPUs to itself now, and had 1 earlier'
	touch stop
	wait $!
}

test_the_summary_says_how_to_permit_resizing() {
	corelend run "${AWAIT[@]}" -- taskset -c 0 "$FIXTURES/fixtures" crowd 2>err
	expect_match "$(cat err)" 'OMP_DYNAMIC=true'
	OMP_DYNAMIC=true corelend run -- taskset -c 0 "$FIXTURES/fixtures" crowd 2>err
	expect_equal "$(grep -c OMP_DYNAMIC err)" 0
}

learns_to_be_serial() {
	tuned -- "$FIXTURES/fixtures" empty &&
		jq -e '.clients[0].openmp.sites[0].serial' report.json
}

test_what_is_learnt_carries_over() {
	need_two_cpus
	export OMP_DYNAMIC=true
	# Other work may keep a run from its trials, so it gets several.
	eventually learns_to_be_serial
	expect_json report.json '.clients[0].openmp.resized_for | .trial > 0 and .choice > 0'
	eventually eval 'corelend db | grep "1 of 1 regions tried run serially"'
	occupy_every_cpu
	tuned -- "$FIXTURES/fixtures" empty
	expect_json report.json '.clients[0].openmp.sites[0].serial'
	corelend db forget fixtures
	expect_equal "$(corelend db | grep -c OpenMP)" 0
}

test_the_pool_example_counts_right_under_any_limit() {
	expect_equal "$("$FIXTURES/pool-example" 8 300000)" '25997 primes'
	for threads in 1 3; do
		expect_equal "$(tuned --set threads=$threads -- "$FIXTURES/pool-example" 8 300000)" \
			'25997 primes'
		expect_json report.json '.progress == 300000'
	done
}

run_tests "$@"
