#!/bin/bash
# SPDX-License-Identifier: MIT
# scripts/check-dependencies, on small trees that break one rule each.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

# write FILE [LINE]...
write() {
	mkdir -p "tree/$(dirname "$1")"
	printf '%s\n' "${@:2}" >>"tree/$1"
}

# include FILE HEADER
include() {
	write "$2"
	write "$1" "#include \"$2\""
}

expect_clean() {
	"$SOURCE/scripts/check-dependencies" tree
}

# expect_violation REGULAR_EXPRESSION: of the whole output. The tree is then removed.
expect_violation() {
	local status=0

	"$SOURCE/scripts/check-dependencies" tree 2>violations || status=$?
	expect_match "$(<violations)" "^$1\$"
	expect_equal $status 1
	rm -r tree
}

test_allowed_includes_pass() {
	include agent/main.c agent/ipc/server.h
	include agent/ipc/server.c agent/client.h
	include agent/client.c agent/client.h
	include agent/client.c agent/controllers/table.h
	include agent/controllers/table.c agent/controllers/toy/toy.h
	include agent/controllers/toy/toy.c agent/controller.h
	include agent/controllers/toy/toy.c common/learn/toy/model.h
	include tools/sim/sim.c lib/speculate/model/policy.h
	write common/learn/toy/model.c '#include <stdio.h>' 'snprintf(text, size, "pure");'
	expect_clean
}

test_each_forbidden_include_is_named() {
	local file header

	while read -r file header; do
		include "$file" "$header"
		expect_violation "$file:1: may not include $header"
	done <<-'END'
		include/uapi/corelend/maps.h common/units.h
		kmod/channel.c include/uapi/corelend/teams.h
		bpf/maps.bpf.c kmod/trace.h
		common/knobs.c agent/log.h
		common/knobs.c common/store/store.h
		common/learn/toy/model.c common/clock.h
		common/learn/toy/model.c common/store/store.h
		common/store/file.c agent/arbiter/arbiter.h
		agent/arbiter/share.c agent/client.h
		agent/placement/mask.c agent/watchdog/watchdog.h
		agent/controllers/toy/toy.c agent/client.h
		agent/controllers/toy/toy.c agent/controllers/other/other.h
		agent/client.c agent/controllers/toy/toy.h
		agent/client.c agent/ipc/server.h
		lib/base/decode.c lib/client/client.h
		lib/client/join.c common/units.h
		lib/tm/thread.c lib/speculate/model/policy.h
		lib/speculate/worker/heap.c lib/speculate/parent/runtime.h
		lib/trace/calls.c lib/speculate/parent/runtime.h
		tools/corelend/main.c agent/history.h
		tools/sim/sim.c lib/speculate/parent/runtime.h
	END
}

test_every_spelling_of_an_include_counts() {
	local spelling

	for spelling in '#include <agent/log.h>' '#include "../agent/log.h"' \
		' #  include"agent/log.h" /* why */'; do
		write agent/log.h
		write common/knobs.c '' "$spelling"
		expect_violation 'common/knobs.c:2: may not include agent/log.h'
	done
	write include/uapi/corelend/teams.h
	write kmod/main.c '#include <corelend/teams.h>'
	expect_violation 'kmod/main.c:1: may not include include/uapi/corelend/teams.h'
}

test_a_new_folder_needs_a_row() {
	write lib/new/new.c
	expect_violation 'lib/new/new.c: has no row .*'
}

test_a_learner_does_no_io_and_reads_no_clock() {
	local line

	for line in '#include <time.h>' '#include <unistd.h>' 'fprintf(stderr, "hello");' \
		'file = fopen(path, "r");'; do
		write common/learn/toy/model.c "$line"
		expect_violation 'common/learn/toy/model.c:1: a learner may do no I/O and .*'
	done
}

test_a_cycle_in_the_core_fails() {
	include agent/one.c agent/two.h
	include agent/two.h agent/three.h
	expect_clean
	include agent/three.c agent/one.h
	expect_violation 'cycle among:( agent/(one|two|three)){3}'
}

test_a_cycle_through_a_folder_fails() {
	include agent/arbiter/share.c agent/log.h
	expect_clean
	include agent/log.c agent/arbiter/arbiter.h
	expect_violation 'cycle among:( agent/(log|arbiter/)){2}'
}

run_tests "$@"
