#!/bin/bash
# SPDX-License-Identifier: MIT
# A container whose /proc/stat has other numbers for the CPUs, as under lxcfs.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

# shellcheck disable=SC2016
CONTAINED=(unshare --map-root-user --mount sh -ec 'mount --bind stat /proc/stat && exec "$@"' -)

# renumber FIRST COUNT
renumber() {
	(($(nproc) >= 2)) || skip 'lending needs two CPUs'
	unshare --map-root-user --mount true || skip 'replacing /proc/stat needs a mount namespace'
	"$BUILD/tests/explain/renumber" stat "$1" "$2" &
	eventually test -s stat
}

shows() {
	# Asking without pause would itself take the idle core.
	sleep 0.4
	"${CONTAINED[@]}" corelend status --json | jq -e ".clients[0] | $1"
}

# run_until CONDITION PROGRAM...
run_until() {
	rm -f stop
	"${CONTAINED[@]}" corelend run -- "${@:2}" >/dev/null 2>err &
	eventually shows "$1"
	touch stop
	wait $!
}

expect_check() {
	"${CONTAINED[@]}" corelend doctor --json >doctor.json || true
	expect_json doctor.json ".checks[] | select(.name == \"load\") | $1"
}

test_cores_are_lent_by_their_real_numbers() {
	renumber 500 "$(nproc)"
	run_until '.speculation.committed > 20' "$BUILD/tests/explain/mixed" independent
	expect_check '.state == "ok" and (.finding | test("numbers .* as 500-"))'
	"${CONTAINED[@]}" corelend top --json >top.json
	expect_json top.json "[.cpus[] | select(.load)] | length == $(nproc) and all(.cpu < 500)"
}

test_lines_that_match_no_cpus_are_the_reason() {
	renumber 0 $(($(nproc) - 1))
	run_until '.reason | test("no core lent: /proc/stat")' "$BUILD/tests/explain/mixed" independent
	expect_match "$(cat err)" 'no core lent: /proc/stat does not show .*corelend doctor'
	expect_check '.state == "limited" and (.finding | test("no core can be lent"))'
	run_until ".openmp.cpus == $(nproc) and (.reason | test(\"unknown load\"))" \
		"$BUILD/tests/omp/fixtures" waiting
}

run_tests "$@"
