#!/bin/bash
# SPDX-License-Identifier: MIT
# "make install" into a temporary prefix. "make test-packages" does the same in a fresh Debian.
# shellcheck disable=SC2016
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

# The worst that "systemd-analyze security" may say, in tenths. It calls up to 50 OK.
readonly EXPOSURE_LIMIT=40

run_make() {
	env -u MAKEFLAGS make --silent -C "$SOURCE" BUILD="$(realpath --relative-base="$SOURCE" "$BUILD")" "$@"
}

test_the_main_job_runs_with_the_checkout_gone() {
	unshare --map-root-user --mount true || skip 'hiding the checkout needs a mount namespace'
	run_make install PREFIX="$PWD/prefix"
	"$SOURCE/tests/programs/install/stage" job
	PATH=$PWD/prefix/bin:$PATH PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig \
		unshare --map-root-user --mount sh -ec \
		'mount -t tmpfs gone "$1"; mount -t tmpfs gone "$0"; job/main-job' "$SOURCE" "$BUILD" >out ||
		fail "$(<out)"
	expect_equal "$(grep -c '^ok' out)" 5
	! grep -oP '# SKIP \K.*' out >skipped || skip "$(<skipped)"
}

test_the_main_job_fails_if_no_core_is_lent() {
	(($(env -u OMP_NUM_THREADS nproc) >= 2)) || skip 'lending needs two CPUs'
	"$SOURCE/tests/programs/install/stage" job
	touch job/serial.expected
	# As a corelend that takes every core for busy would.
	mkdir bin
	cat >bin/corelend <<-'END'
		#!/bin/sh
		echo '{"speculation": {"calls": 500, "committed": 0},
		       "clients": [{"reason": "no core lent: none is idle and free"}]}' >report.json
	END
	chmod +x bin/corelend
	! PATH=$PWD/bin:$PATH job/main-job test_a_serial_program_is_lent_a_core >out || fail "$(<out)"
	expect_match "$(<out)" 'not ok 1 .*no call was committed'
}

test_a_staged_tree_is_whole_and_uninstalls() {
	local settings=(DESTDIR="$PWD/a stage" PREFIX=/opt/x LIBDIR=/opt/x/lib/arch) library

	mkdir -p 'a stage/opt/x/bin'
	touch 'a stage/opt/x/bin/bystander'
	(umask 077 && run_make install "${settings[@]}")
	cd 'a stage'
	expect_equal "$(find . -xtype l -o -lname '/*' -o ! -type l ! -perm -o+r)" ''
	expect_equal "$(grep -rlIE "a stage|$SOURCE|@[A-Z_]+@" .)" ''
	for library in opt/x/lib/arch/*.so; do
		expect_match "$(readelf -d "$library")" "soname: \[${library##*/}\.0\]"
	done
	expect_equal "$(find opt/x/{bin,lib} -type f -exec readelf -d {} + 2>/dev/null | grep 'PATH)' | grep -v '\[$ORIGIN\]')" ''
	expect_equal "$(cd opt/x/lib && find corelend ! -type d | sort)" "$(cd "$BUILD/lib" && find corelend ! -type d | sort)"
	expect_equal "$(cd opt/x/src/corelend-* && ls kmod)" "$(cd "$SOURCE/kmod" && ls -- *.[ch])"
	run_make uninstall "${settings[@]}"
	expect_equal "$(find . ! -type d -o -name '*corelend*')" ./opt/x/bin/bystander
}

test_the_cxx_header_works_with_each_compiler_and_standard() {
	local compiler flags

	run_make install PREFIX="$PWD"
	read -ra flags < <(PKG_CONFIG_PATH=$PWD/lib/pkgconfig pkg-config --cflags --libs corelend)
	cat >lambdas.cc <<-'END'
		#include <corelend/corelend.hpp>
		#include <cstdio>
		#include <string>
		int main()
		{
			for (int index = 0; index < 3; index++)
				corelend::call([index] {
					std::string text = std::to_string(index);
					corelend::defer([text] { std::fputs(text.c_str(), stdout); });
					corelend::defer([] { std::putchar(','); });
				});
		}
	END
	for compiler in 'g++ -std=c++11 -O2' 'g++ -std=c++20 -fno-exceptions' 'clang++ -std=c++11'; do
		$compiler -Wall -Wextra -Wpedantic -Werror -o lambdas lambdas.cc "${flags[@]}"
		expect_equal "$(./lambdas)" 0,1,2,
	done
}

test_a_prefix_that_cannot_work_is_refused() {
	for prefix in relative "$PWD/a:b" "$PWD/a b"; do
		expect_match "$(run_make install DESTDIR="$PWD/stage/" PREFIX="$prefix" 2>&1)" 'PREFIX must be a whole path'
	done
	[[ ! -e stage ]]
}

test_the_unit_is_valid_and_confined() {
	local unit=$PWD/lib/systemd/system/corelend-agent.service

	command -v systemd-analyze >/dev/null || skip 'systemd is not installed'
	run_make install PREFIX="$PWD"
	expect_equal "$(systemd-analyze verify --man=no "$unit" 2>&1 | grep corelend)" ''
	systemd-analyze security --offline=yes --threshold=$EXPOSURE_LIMIT "$unit"
}

run_tests "$@"
