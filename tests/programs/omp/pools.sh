#!/bin/bash
# SPDX-License-Identifier: MIT
# libgomp, libomp and OpenBLAS: how they wait, when they are resized, and what is said of them.
# shellcheck disable=SC2016
# shellcheck source=tests/programs/omp/omp.bash
. "$(dirname "$0")/omp.bash"

OPENBLAS=/usr/lib/x86_64-linux-gnu/openblas-pthread/libopenblas.so.0
GCC=$FIXTURES/pools
CLANG=$FIXTURES/pools-clang
export OMP_NUM_THREADS=2

# sleeps_until_the_agent_dies COMMAND...
sleeps_until_the_agent_dies() {
	need_two_cpus
	tuned -- "$@" >out 2>/dev/null &
	eventually status_shows 'any(.clients[].pools[]; .action | test("before a pause"))'
	eventually ends_with out sleeps
	kill -KILL "$(corelend status --json | jq .agent.pid)"
	eventually ends_with out spins
	touch stop
	wait $!
}

test_libgomp_sleeps_through_pauses() { sleeps_until_the_agent_dies "$GCC" pauses; }
test_libomp_sleeps_through_pauses() { sleeps_until_the_agent_dies "$CLANG" pauses; }
test_openblas_sleeps_through_pauses() { sleeps_until_the_agent_dies "$GCC" pauses $OPENBLAS; }

# keeps_spinning VARIABLE COMMAND...
keeps_spinning() {
	rm -f stop
	env "$1" corelend run --quiet --report report.json -- "${@:2}" >out &
	eventually status_shows 'any(.clients[].pools[]; .regions > 50)'
	eventually ends_with out spins
	touch stop
	wait $!
	expect_json report.json '.pools | max_by(.regions).action | test("left as the environment")'
}

test_a_wait_that_the_user_set_is_kept() {
	need_two_cpus
	keeps_spinning KMP_BLOCKTIME=200 "$CLANG" pauses
	keeps_spinning OPENBLAS_THREAD_TIMEOUT=26 "$GCC" pauses $OPENBLAS
}

makes_way() {
	expect_equal "$(tuned "${AWAIT[@]}" -- taskset -c 0,1 "$1" alternate $OPENBLAS)" \
		"$(taskset -c 0,1 "$1" alternate $OPENBLAS)"
	expect_json report.json '[.pools[] | .regions >= 100 and .threads == 2] == [true, true]'
	jq -e 'all(.pools[]; .action | test("made way for another pool"))' report.json
}

test_two_pools_make_way_for_each_other() {
	need_two_cpus
	# Beside other work they sleep in any case.
	eventually makes_way "$GCC"
	eventually makes_way "$CLANG"
}

test_libomp_is_told_nothing_different() {
	need_two_cpus
	expect_equal "$(OMP_NUM_THREADS=1 tuned "${AWAIT[@]}" -- "$CLANG" blocktime)" '2 200 1'
	for scene in arguments blocktime sizes; do
		expect_equal "$(tuned "${AWAIT[@]}" -- "$CLANG" $scene)" "$("$CLANG" $scene)"
		expect_json report.json '.pools[0] | .runtime == "libomp" and .regions > 1'
	done
}

test_counts_change_only_with_permission() {
	export OMP_NUM_THREADS=4
	for program in "$GCC" "$CLANG"; do
		expect_equal "$(tuned --set threads=2 -- "$program" sizes)" '4 4 4 3 3'
		expect_equal "$(tuned --set threads=2 --set resize=yes -- "$program" sizes)" '2 2 2 3 3'
		expect_json report.json '.pools[0].resized == 3'
		expect_equal "$(tuned --set threads=2 --set resize=yes -- "$program" inside)" 1
		expect_json report.json '.pools[0].resized > 0'
		expect_equal "$(tuned --dry-run --set threads=2 --set resize=yes -- "$program" sizes)" \
			'4 4 4 3 3'
	done
	expect_equal "$(tuned --set threads=2 --set resize=yes -- "$FIXTURES/fixed")" right
	expect_json report.json '.pools[0].resized > 0'
}

test_a_count_that_teams_rely_on_never_rises() {
	OMP_NUM_THREADS=4 tuned --set threads=2 --set resize=yes -- "$GCC" asks_again >out 2>err &
	eventually test -s out
	kill -KILL "$(corelend status --json | jq .agent.pid)"
	sleep 0.2
	touch stop
	wait $!
	expect_equal "$(<out)" '2 2 2 2'
}

test_openblas_is_resized_only_with_permission() {
	need_two_cpus
	expect_equal "$(tuned --set threads=1 -- "$GCC" blas_threads $OPENBLAS)" 2
	expect_equal "$(tuned --set threads=1 --set resize=yes -- "$GCC" blas_threads $OPENBLAS)" 1
}

test_forked_workers_follow_their_parents_plan() {
	tuned --set gang=off -- taskset -c 0 "$GCC" workers &
	eventually status_shows '.clients[0].pools[0].sleeping_regions > 1000'
	touch stop
	wait $!
	expect_json report.json '.processes == 1 and .untuned_forks == 0'
}

test_stacked_processes_are_named() {
	need_two_cpus
	OMP_PROC_BIND=true corelend run --set gang=off -- \
		sh -c '"$0" regions & "$0" regions; wait' "$FIXTURES/fixtures" 2>err &
	eventually status_shows 'any(.clients[].pools[]; .stacked == 1)'
	touch stop
	wait $!
	expect_match "$(<err)" 'OMP_PROC_BIND .* same core as that of 1 other process'
	rm stop
	OMP_PROC_BIND=true tuned --set gang=off -- "$GCC" workers &
	eventually status_shows 'any(.clients[].pools[]; .stacked >= 3)'
	touch stop
	wait $!
}

# is_left_alone SOURCE WORDS VARIABLE [FLAG]: the source defines intact(), and is loaded by dlopen().
is_left_alone() {
	gcc -O1 -w -shared -fPIC -o library.so "${@:4}" -xc - <<<"$1"
	gcc -o host -include dlfcn.h -xc - <<<'int main(void) {
		return !((int (*)(void))dlsym(dlopen("./library.so", RTLD_NOW), "intact"))(); }'
	corelend run "${AWAIT[@]}" --report report.json -- ./host 2>err
	expect_json report.json ".pools[0] | .reached == false and .variable == \"$3\""
	expect_match "$(<err)" "in library.so.*$2.*set $3"
}

test_a_likely_value_alone_is_not_written_to() {
	local queries=(get_{active_level,dynamic,level,max_active_levels,max_threads,proc_bind}
		get_{team_size,thread_limit} set_{dynamic,num_threads})
	local blas='static volatile unsigned timeout = 1 << 26; int blas_cpu_number = 2;
		void exec_blas_async_wait() {} void exec_blas_async() {}
		void blas_thread_init(int bits) { timeout = 1 << bits; }
		int intact(void) { exec_blas_async(); return timeout == 1 << 26; }'

	is_left_alone "$blas" 'cannot find its spin count' OPENBLAS_THREAD_TIMEOUT=4
	is_left_alone "$blas" -Bsymbolic OPENBLAS_THREAD_TIMEOUT=4 -Wl,-Bsymbolic
	is_left_alone "$(printf 'int omp_%s() { return 0; }' "${queries[@]}")
		static volatile long counts[2]; void GOMP_parallel_start() {} void GOMP_barrier() {}
		__attribute__((constructor)) void start(void) { counts[0] = 300000; counts[1] = 100; }
		int intact(void) { GOMP_barrier(); return counts[0] == 300000; }" \
		'cannot find its spin count' OMP_WAIT_POLICY=passive
}

run_tests "$@"
