#!/bin/bash
# SPDX-License-Identifier: MIT
# A process that the hook cannot serve, or could disturb, runs as it would have.
# shellcheck disable=SC2016
# shellcheck source=tests/programs/hook/hook.bash
. "$(dirname "$0")/hook.bash"

SELF=$BUILD/obj/tests/programs/hook/self.o
BY_PATH=(execve execvpe fexecve execveat execv execvp execl execlp execle posix_spawn posix_spawnp
	system popen)
BY_NAME=(execvpe execvp execlp posix_spawnp system popen)

# Initial-exec storage of the size that SIZE gives.
STORAGE='static __thread char block[SIZE] __attribute__((tls_model("initial-exec"), aligned(ALIGN)));
	__attribute__((constructor)) static void use(void) { *(volatile char *)block = 1; }'

# make_storage LIBRARY BYTES [ALIGNMENT]
make_storage() {
	compile "$1" "$STORAGE" -DSIZE="$2" -DALIGN="${3:-8}"
}

# expect_same hooked|plain COMMAND...: runs self.c, which then ends up with the hook or without.
expect_same() {
	local plain

	plain=$("${@:2}" 2>&1)
	expect_match "$plain" $'\nplain$'
	expect_equal "$(hooked "${@:2}" 2>&1)" "${plain%plain}$1"
}

# expect_same_however_started hooked|plain: of ./program.
expect_same_however_started() {
	printf '#!%s/program an option\n' "$PWD" >script
	printf '#!%s/script\n' "$PWD" >nested
	chmod +x script nested
	expect_same "$1" ./program '' 'a b'
	expect_same "$1" bash -c 'exec -a name ./program'
	expect_same "$1" ./script ./script x
	expect_same "$1" ./nested x
	expect_same "$1" "$LOADER" --argv0 name --library-path /nowhere ./program x
	expect_same "$1" env GLIBC_TUNABLES=glibc.malloc.perturb=1:glibc.rtld.nns=2 "$LOADER" ./program
}

test_common_programs_start_only_once() {
	compile program '' "$SELF" -lgomp -litm -lstdc++ -lm
	for command in ./program 'ls /' 'bash -c :' 'perl -e 1'; do
		# shellcheck disable=SC2086
		LD_DEBUG=files hooked $command >/dev/null 2>log
		expect_equal "$(grep -c 'calling init: .*libcorelend-hook' log)" 1
	done
}

test_libraries_may_need_much_static_storage() {
	make_storage libfirst.so 3000
	make_storage libsecond.so 100000 64
	compile program '' "$SELF" -lfirst -lsecond
	expect_same_however_started hooked
}

test_so_may_one_whose_variable_the_program_uses() {
	compile libshared.so '__thread char block[9000];'
	compile program 'extern __thread char block[]; char use(void) { return *block; }' "$SELF" -lshared
	expect_same hooked ./program
}

test_the_spare_storage_is_left_for_dlopen() {
	make_storage libfirst.so 1000
	make_storage plugin.so 9000
	compile program '__attribute__((constructor)) void load(void) {
		if (!dlopen("./plugin.so", RTLD_NOW)) abort(); }' "$SELF" -lfirst
	GLIBC_TUNABLES=glibc.rtld.optional_static_tls=8192 expect_same hooked ./program
	make_storage plugin.so 1600
	expect_same hooked ./program
}

test_storage_that_cannot_be_aligned() {
	make_storage libaligned.so 8 4096
	compile program '' "$SELF" -laligned
	expect_same_however_started plain
}

test_an_allocator_with_dynamic_storage() {
	compile liballocator.so '__thread long calls; void *__libc_malloc(size_t);
		void *malloc(size_t size) { calls++; return __libc_malloc(size); }'
	LD_PRELOAD=$PWD/liballocator.so expect_same plain "$FIXTURES/self"
}

test_many_libraries_with_storage() {
	compile one.so '__thread int value; int use(void) { return value; }'
	for number in {1..40}; do
		cp one.so "lib$number.so"
	done
	compile program '__attribute__((constructor)) void load(void) { char name[20];
		for (int number = 17; number <= 40; number++) { sprintf(name, "./lib%d.so", number);
			((int (*)(void))dlsym(dlopen(name, RTLD_NOW), "use"))(); } }' "$SELF" -l{1..16}
	expect_same plain ./program
}

test_sanitizers() {
	for sanitizer in address leak thread; do
		compile program '' "$SELF" -fsanitize=$sanitizer
		# GCC 12's runtimes do not survive every random layout.
		expect_same hooked setarch -R ./program
		compile program '' "$SELF" -fsanitize=$sanitizer -lstdc++
		expect_same plain setarch -R ./program
	done
}

test_valgrind_gets_no_hook() {
	cp "$FIXTURES/self" valgrind
	expect_same plain ./valgrind
}

test_ldd_names_what_the_program_asks_for() {
	make_storage libfirst.so 3000
	compile program '' "$SELF" -lgomp -litm -lfirst
	for command in ldd 'ldd -r' "$LOADER --list"; do
		# shellcheck disable=SC2086
		expect_equal "$(hooked $command ./program 2>&1 | cut -d '(' -f 1)" \
			"$($command ./program | cut -d '(' -f 1)"
	done
}

test_a_user_may_take_every_namespace() {
	expect_same plain env GLIBC_TUNABLES=glibc.rtld.nns=16 "$FIXTURES/self"
	expect_match "$(GLIBC_TUNABLES=glibc.rtld.nns=0x10 corelend run -q -- echo ran 2>&1)" \
		$'leaves no namespace.*\nran$'
}

test_every_way_to_start_a_program_passes_the_hook_on() {
	cp "$FIXTURES/self" .
	for how in "${BY_PATH[@]}"; do
		expect_same hooked "$FIXTURES/starter" "$how" ./self
	done
}

test_unless_its_file_has_gone() {
	cp "$FIXTURES/self" .
	for how in "${BY_PATH[@]}"; do
		cp "$HOOK" .
		HOOK=$PWD/libcorelend-hook.so expect_same plain \
			sh -c 'exec "$0" "$1" ./self ${LD_AUDIT:-none}' "$FIXTURES/starter" "$how"
	done
}

test_the_users_own_entries_stay() {
	compile own.so 'unsigned int la_version(unsigned int version) { return version; }'
	cp "$HOOK" .
	expect_equal "$(LD_AUDIT=./own.so:$PWD/libcorelend-hook.so sh -c \
		'rm libcorelend-hook.so; printenv LD_AUDIT' 2>&1)" ./own.so
}

# make_probe NAME GCC_ARGUMENT...: a program with no libc that fails if it is given LD_AUDIT.
make_probe() {
	gcc -o "$1" -static -nostdlib "${@:2}" -xc - <<<'
		#ifdef __i386__
		__asm__(".globl _start; _start: push %esp; call check; mov %eax, %ebx; mov $1, %eax; int $0x80");
		#else
		__asm__(".globl _start; _start: mov %rsp, %rdi; call check; mov %eax, %edi; mov $60, %eax; syscall");
		#endif
		int check(char **stack) {
			for (stack += (long)*stack + 2; *stack; stack++)
				if (*(int *)*stack == *(int *)"LD_A" && (*stack)[9]) return 1;
			return 0; }'
}

test_a_32_bit_program_gets_no_hook() {
	mkdir bin
	make_probe bin/probe -m32
	printf '#! %s/bin/probe option\n' "$PWD" >script
	chmod +x script
	if LD_AUDIT=$HOOK bin/probe; then
		fail 'the probe sees nothing'
	fi
	for how in "${BY_PATH[@]}"; do
		hooked "$FIXTURES/starter" "$how" bin/probe
	done
	for how in "${BY_NAME[@]}"; do
		PATH=/nowhere::$PWD/bin hooked "$FIXTURES/starter" "$how" probe
	done
	corelend run -q -- ./script
	expect_match "$(corelend run -q -- bin/probe 2>&1)" 'it is a 32-bit program$'
	expect_equal "$(hooked sh -c './script && printenv LD_AUDIT')" "$HOOK"
}

test_nothing_is_examined_under_a_filter() {
	make_probe probe
	hooked "$FIXTURES/starter" filter ./probe
}

run_tests "$@"
