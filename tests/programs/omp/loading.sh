#!/bin/bash
# SPDX-License-Identifier: MIT
# Which libgomp a program gets under "corelend run", and what is said when it cannot be reached.
# shellcheck disable=SC2016
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

FIXTURES=$BUILD/tests/omp
FIXED=$BUILD/obj/tests/programs/omp/fixed.o
LIBGOMP=$(realpath "$(gcc -print-file-name=libgomp.so)")
unset "${!OMP_@}" "${!GOMP_@}"
export OMP_NUM_THREADS=4

# make_libgomp FUNCTION VERSION: own/libgomp.so.1 with that function alone, and a program that
# finds it by its DT_RUNPATH and prints 42.
make_libgomp() {
	mkdir own
	echo "$2 { global: $1; };" >map
	gcc -shared -fPIC -o own/libgomp.so.1 -Wl,-soname=libgomp.so.1,--version-script=map -xc - \
		<<<"int $1(void) { return 42; }"
	gcc -o program -xc - -xnone own/libgomp.so.1 -Wl,-z,now,--enable-new-dtags,-rpath,'$ORIGIN/own' \
		<<<"int printf(const char *, ...), $1(void); int main(void) { printf(\"%d\", $1()); }"
}

test_a_program_without_openmp_loads_nothing() {
	expect_equal "$(corelend run --quiet -- grep -c -e libcorelend -e libgomp /proc/self/maps)" 0
	expect_equal "$(corelend run --quiet -- env | grep OMP_)" OMP_NUM_THREADS=4
}

test_libgomp_may_arrive_by_dlopen() {
	expect_equal "$(corelend run --quiet -- "$FIXTURES/host" "$FIXTURES/plugin.so")" '4 4 local'
	expect_equal "$(OMP_DYNAMIC=true corelend run --quiet --set threads=3 -- \
		"$FIXTURES/host" "$FIXTURES/plugin.so")" '3 3 local'
}

test_a_sanitized_program_is_tuned() {
	expect_equal "$(corelend run --report report.json -- "$FIXTURES/fixed-asan")" right
	expect_json report.json '.openmp.regions == 250'
}

test_with_no_agent_every_call_passes_through() {
	expect_equal "$(LD_LIBRARY_PATH=$BUILD/lib/corelend CORELEND_SOCKET=none "$FIXTURES/entries")" \
		"$("$FIXTURES/entries")"
}

test_a_program_keeps_its_own_libgomp() {
	mkdir first second
	cp "$LIBGOMP" first/libgomp.so.1
	cp "$LIBGOMP" second/libgomp.so.1
	gcc -o program "$FIXED" -fopenmp -Wl,--enable-new-dtags,-rpath,"$PWD/second"
	for path in '' "$PWD/first" "$(dirname "$LIBGOMP")" /nowhere; do
		for program in ./program "$FIXTURES/fixed"; do
			LD_LIBRARY_PATH=$path LD_DEBUG=files "$program" 2>plain
			LD_LIBRARY_PATH=$path corelend run --report report.json -- \
				corelend run --report inner.json -- env LD_DEBUG=files "$program" 2>out
			expect_equal "$(grep -o 'init: .*libgomp.*' out | grep -v lib/corelend/)" \
				"$(grep -o 'init: .*libgomp.*' plain)"
			expect_json inner.json '.openmp.regions == 250'
		done
	done
}

test_a_descendant_may_need_a_newer_libgomp() {
	make_libgomp omp_target_memset GOMP_6.0.1
	expect_equal "$(corelend run --quiet -- sh -c ./program 2>&1)" 42
}

test_a_libgomp_with_unknown_functions_is_left_alone() {
	make_libgomp omp_not_yet_invented OMP_99.0
	expect_equal "$(corelend run --quiet -- ./program 2>err)" 42
	expect_match "$(cat err)" 'OpenMP is not tuned: .*own/libgomp.so.1'
	expect_equal "$(LD_LIBRARY_PATH=$PWD/own corelend run --quiet -- sh -c ./program)" 42
}

test_a_descendant_may_need_functions_that_nobody_knows_yet() {
	make_libgomp omp_not_yet_invented OMP_7.0.1
	expect_equal "$(corelend run --quiet -- sh -c ./program 2>&1)" 42
	gcc -o program -fsanitize=address -xc - -xnone own/libgomp.so.1 -Wl,-z,now,-rpath,"$PWD/own" \
		<<<'int printf(const char *, ...), omp_not_yet_invented(void); char *getenv(char *);
		int main(int count, char **words) { printf("%d %s,%s,%d %s", omp_not_yet_invented(),
			words[0], words[1], count, getenv("LD_LIBRARY_PATH")); }'
	local offered
	offered=$(realpath "$BUILD")/lib/corelend/without-openmp
	expect_equal "$(LD_LIBRARY_PATH=/mine corelend run --quiet -- corelend run --quiet -- \
		bash -c 'exec -a name ./program "a b"' 2>&1)" "42 name,a b,2 $offered:$offered:/mine"
}

# load_plugin DLOPEN LINKER_ARGUMENT...: runs a program that loads plugin.so by that expression.
load_plugin() {
	gcc -o host -D_GNU_SOURCE -include dlfcn.h -include stdio.h -include stdlib.h -xc - "${@:2}" \
		<<<"int main(void) { void *plugin; dprintf(1, \"once \"); clearenv(); plugin = $1;
		printf(\"%d\", plugin ? ((int (*)(void))dlsym(plugin, \"run\"))() : 0); }"
	corelend run --quiet -- sh -c 'timeout 10 ./host | head -c 20'
}

test_so_may_a_plugin_and_its_host_never_starts_twice() {
	make_libgomp omp_not_yet_invented OMP_7.0.1
	gcc -shared -fPIC -o plugin.so -xc - -xnone own/libgomp.so.1 -Wl,-rpath,"$PWD/own" \
		<<<'int omp_not_yet_invented(void); int run(void) { return omp_not_yet_invented(); }'
	expect_equal "$(load_plugin 'dlopen("./plugin.so", RTLD_LAZY)')" 'once 42'
	expect_equal "$(load_plugin 'dlopen("./plugin.so", RTLD_NOW)' -xnone -Wl,--no-as-needed \
		own/libgomp.so.1 -Wl,-rpath,"$PWD/own")" 'once 42'
	expect_match "$(load_plugin 'dlopen("./plugin.so", RTLD_NOW)')" '^once [0-9]+$'
	expect_match "$(load_plugin 'dlmopen(LM_ID_NEWLM, "./plugin.so", RTLD_NOW)')" '^once [0-9]+$'
}

test_a_weak_reference_finds_only_what_libgomp_has() {
	gcc -o program -xc - -Wl,--no-as-needed -lgomp <<<'int printf(const char *, ...);
		__attribute__((weak)) int omp_target_memset(void);
		int main(void) { printf("%d", !omp_target_memset); }'
	expect_equal "$(corelend run --quiet -- ./program 2>&1)" "$(./program)"
}

test_a_call_may_come_before_the_constructor() {
	gcc -shared -fPIC -o libearly.so -xc - <<<'int omp_get_num_threads(void), early;
		__attribute__((constructor)) static void ask(void) { early = omp_get_num_threads(); }'
	gcc -o program -xc - -Wl,--no-as-needed -lgomp -L. -learly -Wl,-rpath,"$PWD" \
		<<<'extern int early; int main(void) { return early != 1; }'
	corelend run --report report.json -- ./program
	expect_json report.json '.processes == 1'
}

test_programs_can_be_linked_inside_a_run() {
	corelend run -- gcc -o program -xc - -xnone "$FIXTURES/plugin.so" \
		<<<'void plugin_run(void); int main(void) { plugin_run(); }'
	expect_equal "$(./program)" '4 4 '
}

# expect_unreached WORDS LINKER_ARGUMENT...
expect_unreached() {
	gcc -s -o program "$FIXED" "${@:2}"
	expect_equal "$(corelend run --quiet -- ./program 2>err)" right
	expect_match "$(cat err)" "runs untuned: $1"
}

test_it_says_when_libgomp_is_out_of_reach() {
	expect_unreached 'its libgomp is linked statically' "$(gcc -print-file-name=libgomp.a)"
	expect_unreached 'its rpath names another libgomp' -fopenmp \
		-Wl,--disable-new-dtags,-rpath,"$(dirname "$LIBGOMP")"
	# A copy of libgomp, under each of the names.
	for name in libomp.so.55 libgomp-abcd; do
		perl -0777 -pe "s/\\0libgomp.so.1\\0/\\0$name\\0/" "$LIBGOMP" >$name
	done
	expect_unreached "it uses LLVM's" -L. -l:libomp.so.55 -Wl,-rpath,"$PWD"
	expect_unreached 'it loads its own copy of libgomp' -L. -l:libgomp-abcd -Wl,-rpath,"$PWD"
}

run_tests "$@"
