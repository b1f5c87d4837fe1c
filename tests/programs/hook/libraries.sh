#!/bin/bash
# SPDX-License-Identifier: MIT
# The hook reaches a library however it is named or found, and the program keeps its own copy.
# shellcheck disable=SC2016
# shellcheck source=tests/programs/hook/hook.bash
. "$(dirname "$0")/hook.bash"

ASKS='int omp_get_max_threads(void); int ask(void) { return omp_get_max_threads(); }'
PRINTS="$ASKS int main(void) { printf(\"%d\", ask()); }"

# A library that passes for libgomp, and whose constructor must have run.
POOL='static int size; int omp_get_max_threads(void) { return size; } void GOMP_parallel_start(void) {}
	__attribute__((constructor)) void start(void) { size += 7; }'

# Asks each plug-in in turn. A name that starts with "-" is closed again.
HOST='int main(int count, char **names) { while (*++names) {
	void *plugin = dlopen(*names + (**names == 45), RTLD_LAZY);
	dprintf(1, "%d ", ((int (*)(void))dlsym(plugin, "ask"))());
	if (**names == 45) dlclose(plugin); } }'

# observed COMMAND...: with runtime.c for the pools runtime.
observed() {
	cp "$HOOK" .
	cp "$FIXTURES/runtime.so" libcorelend-pools.so
	LD_AUDIT=$PWD/libcorelend-hook.so "$@" 2>&1
}

test_a_program_without_such_a_library_loads_only_the_hook() {
	expect_equal "$(corelend run --quiet -- grep -o 'libcorelend.*' /proc/self/maps | uniq)" \
		libcorelend-hook.so
	expect_equal "$(corelend run --quiet -- env | grep -v -e ^CORELEND_ -e ^LD_AUDIT= -e ^_= | sort)" \
		"$(env | grep -v -e ^CORELEND_ -e ^_= | sort)"
}

test_the_hook_is_named_once_and_before_the_users_own() {
	compile own.so 'unsigned int la_version(unsigned int version) { return version; }'
	expect_equal "$(LD_AUDIT='' corelend run -q -- corelend run -q -- printenv LD_AUDIT)" "$HOOK"
	expect_equal "$(LD_AUDIT=./own.so corelend run -q -- sh -c \
		'LD_AUDIT=$PWD/own.so:$LD_AUDIT corelend run -q -- printenv LD_AUDIT')" \
		"$HOOK:$PWD/own.so:./own.so"
}

test_every_kind_of_reference_is_redirected() {
	for flag in -fplt -fno-plt -Wl,-z,now -no-pie; do
		compile program "$PRINTS" -lgomp $flag
		expect_equal "$(observed ./program)" '[1 libgomp.so.1] 104'
	done
	compile program 'int main(void) { printf("%d",
		((int (*)(void))dlsym(dlopen("libgomp.so.1", RTLD_NOW), "omp_get_max_threads"))()); }'
	expect_equal "$(observed ./program)" '[1 libgomp.so.1] 104'
}

test_a_library_may_be_linked_in_any_way() {
	local padding

	# Keeps the code off the pages of the symbols.
	padding="int $(printf 'x%.0s' {1..4096});"
	for flag in --hash-style={gnu,sysv} -z,noseparate-code -Ttext-segment=0x10000000; do
		compile libpool.so "$POOL $padding" -Wl,"$flag"
		compile program "$PRINTS" -lpool
		expect_equal "$(observed ./program)" '[1 libpool.so] 107'
	done
	compile libpool.so "${POOL/__attribute__((constructor))/}" -nostartfiles -Wl,-init=start
	expect_equal "$(observed ./program)" '[1 libpool.so] 107'
}

test_symbols_that_share_a_page_with_code_and_ifuncs_are_left_alone() {
	compile libpool.so "$POOL" -Wl,-z,noseparate-code
	compile program "$PRINTS" -lpool
	expect_equal "$(observed ./program)" 7
	compile libpool.so "${POOL/omp_get_max_threads/chosen} void *choose(void) { return chosen; }
		int omp_get_max_threads(void) __attribute__((ifunc(\"choose\")));" -Wl,-Bsymbolic
	expect_equal "$(observed ./program)" '[1 libpool.so] 7'
}

test_every_version_of_a_name_is_redirected() {
	compile program "$PRINTS" -lgomp
	ln -s "$(clang -print-file-name=libomp.so.5)" libgomp.so.1
	expect_equal "$(observed ./program)" '[0 libgomp.so.1] 104'
}

test_each_plugin_keeps_its_own_copy() {
	compile host "$HOST"
	mkdir own
	compile own/libgomp.so.1 "$POOL"
	compile own.so "$ASKS" -Lown -l:libgomp.so.1 -Wl,--disable-new-dtags,-rpath,'$ORIGIN/own'
	perl -0777 -pe 's/\0libgomp.so.1\0/\0libgomp-abcd\0/' "$LIBGOMP" >libgomp-abcd
	compile wheel.so "$ASKS" -l:libgomp-abcd
	expect_equal "$(observed ./host ./wheel.so ./own.so)" '[1 libgomp-abcd] 104 [1 libgomp.so.1] 107 '
}

test_records_are_used_again_and_further_copies_are_left_alone() {
	local closed=() kept=()

	compile host "$HOST"
	compile pool.so "$POOL $ASKS"
	for number in {1..20}; do
		cp pool.so "pool$number.so"
		closed+=(-./pool.so) kept+=("./pool$number.so")
	done
	expect_equal "$(observed ./host "${closed[@]}")" "$(printf '[1 pool.so] 107 %.0s' {1..20})"
	expect_equal "$(observed ./host "${kept[@]::10}")" "$(printf '[1 pool%d.so] 107 ' {1..8})7 7 "
}

test_another_namespace_is_left_alone() {
	compile plugin.so "$ASKS" -lgomp -litm
	compile program 'int main(void) { void *plugin = dlmopen(LM_ID_NEWLM, "./plugin.so", RTLD_NOW);
		Dl_info file; dladdr(dlsym(plugin, "_ITM_libraryVersion"), &file);
		printf("%d %s", ((int (*)(void))dlsym(plugin, "ask"))(), file.dli_fname); }'
	expect_equal "$(hooked ./program)" "$(./program)"
}

test_errno_and_dlerror_are_kept_whether_or_not_the_runtime_loads() {
	compile libpool.so "$POOL __attribute__((constructor)) void fail(void) {
		dlsym(RTLD_DEFAULT, \"absent\"); errno = EXDEV; }"
	compile libuser.so '__attribute__((constructor)) void report(void) { printf("%m, ");
		printf("%s", dlerror()); }' -lpool
	compile program 'int main(void) {}' -luser
	expect_match "$(./program)" 'cross-device.*undefined symbol: absent'
	expect_equal "$(observed ./program)" "[1 libpool.so] $(./program)"
	echo damaged >libcorelend-pools.so
	expect_equal "$(LD_AUDIT=$PWD/libcorelend-hook.so ./program 2>&1)" "$(./program)"
}

test_a_call_may_come_before_the_constructor() {
	compile libearly.so 'int omp_get_max_threads(void), early;
		__attribute__((constructor)) static void ask(void) { early = omp_get_max_threads(); }'
	compile program 'extern int early; int main(void) { printf("%d", early); }' -lgomp -learly
	expect_equal "$(observed ./program)" "[1 libgomp.so.1] $(./program)"
}

test_the_real_runtime_is_reached() {
	local omp=$BUILD/tests/omp

	unset OMP_WAIT_POLICY
	gcc -o program "$FIXED" -fopenmp -Wl,--disable-new-dtags,-rpath,"$(dirname "$LIBGOMP")"
	gcc -o sanitized "$FIXED" -fopenmp -fsanitize=address
	for program in ./program ./sanitized; do
		expect_equal "$(corelend run -q --report report.json -- "$program" 2>&1)" right
		expect_json report.json '.openmp.regions == 250'
	done
	expect_equal "$(corelend run -q -- "$omp/host" "$omp/plugin.so")" '4 4 local'
	expect_equal "$(OMP_DYNAMIC=true corelend run -q --set threads=3 -- "$omp/host" "$omp/plugin.so")" \
		'3 3 local'
	expect_equal "$(CORELEND_SOCKET=none hooked "$omp/entries")" "$("$omp/entries")"
}

# The files in which each of its arguments, given to dlopen(), has libitm's functions.
NAMES_LIBITM='int main(int count, char **names) { Dl_info file; while (*++names) {
	dladdr(dlsym(dlopen(*names, RTLD_NOW), "_ITM_libraryVersion"), &file); puts(file.dli_fname); } }'

test_libitm_is_replaced_however_it_is_looked_for() {
	local libitm ours=${HOOK%/*}/libitm.so.1

	libitm=$(realpath "$(gcc -print-file-name=libitm.so)")
	compile host "$NAMES_LIBITM"
	compile plugin.so 'void _ITM_libraryVersion(void); void use(void) { _ITM_libraryVersion(); }' \
		-litm -Wl,--disable-new-dtags,-rpath,"${libitm%/*}"
	for names in libitm.so.1 ./plugin.so "$libitm ./plugin.so libitm.so.1" "./plugin.so $libitm"; do
		# shellcheck disable=SC2086
		expect_equal "$(hooked ./host $names 2>&1 | uniq)" "$ours"
	done
	expect_equal "$(LD_PRELOAD=$BUILD/lib/libcorelend-tm.so hooked ./host ./plugin.so 2>&1)" \
		"$BUILD/lib/libcorelend-tm.so"
}

test_libitm_stays_where_the_replacement_could_not_load() {
	compile host "$NAMES_LIBITM"
	expect_equal "$(observed ./host libitm.so.1)" "$(./host libitm.so.1)"
	make_old_loader
	expect_equal "$(hooked ./old-loader ./host libitm.so.1 2>&1)" "$(./host libitm.so.1)"
}

test_a_program_finds_libcorelend_without_an_rpath() {
	compile program 'int main(void) { puts("ran"); }' -L"$BUILD/lib" -lcorelend
	expect_equal "$(corelend run -q -- ./program)" ran
}

# expect_warning PATTERN GCC_ARGUMENT...
expect_warning() {
	gcc -s -o program "${@:2}" 2>/dev/null
	corelend run --quiet -- ./program >/dev/null 2>err
	expect_match "$(cat err)" "^corelend: only gang scheduling applies to ./program: $1\$"
}

test_it_says_what_is_out_of_reach() {
	local advice='; .* set OMP_WAIT_POLICY=passive'

	make_old_loader
	expect_warning "its libgomp is linked statically$advice" "$FIXED" "$(gcc -print-file-name=libgomp.a)"
	expect_warning "it is linked statically$advice" "$FIXED" -fopenmp -static
	expect_warning 'it is linked statically' -static -xc - <<<'int main(void) {}'
	expect_warning 'its C library .* older .*' "$FIXED" -fopenmp -Wl,--dynamic-linker="$PWD/old-loader"
}

run_tests "$@"
