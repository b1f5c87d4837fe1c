#!/bin/bash
# SPDX-License-Identifier: MIT
# What is learnt: kept between runs, moved between machines, and never a program's undoing.
# shellcheck disable=SC2016
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

BANK=("$BUILD/workloads/bank" --threads 4)
STORE=state/corelend/store.db

need_local_agent() {
	[[ ! -S /run/corelend/agent.sock ]] || skip 'a system agent is running, with a store of its own'
}

listing_holds() {
	corelend db list --json "${@:2}" | jq -e "$1" >/dev/null
}

write_matrix() {
	printf '%s\n' 'workload,backend=tinystm:threads=all,backend=norec:threads=2,feature:abort_rate' "$@"
}

test_a_search_is_kept_as_soon_as_it_ends() {
	need_local_agent
	corelend run -- "${BANK[@]}" --seconds 60 &
	eventually listing_holds 'any(.origin == "search")'
	kill -KILL "$(corelend status --json | jq .agent.pid)"
	corelend db list --json >rows.json
	expect_json rows.json '.[-1] | .name == "bank" and .threads == 4 and (.cells | length >= 2)'
	expect_json rows.json '.[-1].features | .update_rate > 0.5 and .write_set >= 1 and .length_ns > 0'
	expect_equal "$(jq -r '.[-1].build' rows.json)" "$(readelf -n "${BANK[0]}" | awk '/Build ID/ { print $3 }')"
	expect_equal "$(stat -c %a $STORE)" 600
	expect_match "$(corelend db)" 'BEST.*bank .* search .*backend='
}

test_a_container_that_ends_with_its_run_keeps_what_was_learnt() {
	local contained=(unshare --map-current-user --pid --fork --kill-child --mount-proc) seconds

	need_local_agent
	"${contained[@]}" true || skip 'this user may not make a PID namespace'
	# A search that is cut short is kept only then, and the shell's end kills the agent.
	for seconds in 0.05 0.1 0.2 0.4 0.8 1.6 3.2; do
		"${contained[@]}" sh -c 'corelend run --report report.json -- "$@"; true' - \
			timeout "$seconds" "${BANK[@]}" --seconds 60
		jq -e '.clients[0] | .tuning.chosen or (.tuning.trials[-1].purpose == "search" and
			(.reason | startswith("trying")))' report.json && break
	done
	listing_holds 'any(.name == "bank")'
}

test_a_known_program_starts_at_its_best_setting() {
	need_local_agent
	corelend run --set threads=4 --report first.json -- "${BANK[@]}" --operations 100000
	corelend db forget --all
	write_matrix "$(jq -r '.clients[0].workload |
		"other name:build=\(.build):machine=\(.machine):threads=4:cpus=\(.cpus),1,2,"' first.json)" |
		corelend db import -
	corelend run -- "${BANK[@]}" --seconds 60 &
	eventually sh -c 'corelend status --json | jq -e ".clients[0].tuning.trials[0]" >trial.json'
	expect_json trial.json '.purpose == "remembered" and .configuration == "backend=norec threads=2"'
}

# refused_store PATTERN: the store must be named, left alone, and no obstacle to the program.
refused_store() {
	cp $STORE before
	expect_equal "$(corelend run -- "${BANK[@]}" --operations 500000 2>err)" "$("${BANK[@]}" --operations 500000)"
	expect_match "$(cat err)" "$PWD/$STORE is $1"
	for action in list 'forget --all' 'import rows.csv'; do
		# shellcheck disable=SC2086
		corelend db $action 2>err && fail "db $action succeeded"
		expect_match "$(cat err)" "^corelend: $PWD/$STORE is $1"
	done
	cmp before $STORE
	expect_equal "$(echo $STORE*)" $STORE
}

fill_store() {
	need_local_agent
	write_matrix program{1..300},1,2,0.5 >rows.csv
	corelend db import rows.csv
}

# patch_store OFFSET BYTES
patch_store() {
	printf '%b' "$2" | dd of=$STORE bs=1 seek="$1" conv=notrunc
}

test_a_store_that_is_no_database_is_left_alone() {
	fill_store
	cp rows.csv $STORE
	refused_store damaged
}

test_a_store_with_a_damaged_page_is_left_alone() {
	fill_store
	patch_store $((5 * 4096)) 'scribble'
	refused_store damaged
}

test_a_truncated_store_is_left_alone() {
	fill_store
	truncate -s 10000 $STORE
	refused_store damaged
}

test_a_newer_store_is_left_alone() {
	fill_store
	patch_store 60 '\0\0\0\2'
	refused_store 'from a newer corelend'
}

test_another_programs_database_is_left_alone() {
	fill_store
	patch_store 68 'else'
	refused_store "another program's"
}

test_an_export_seeds_another_store_exactly() {
	write_matrix '=cmd|a:cpus=3 x,1.25,,0.5' '"a, ""b""",3,1e-7,' 'same,1,2,' 'same,3,4,' >rows.csv
	expect_equal "$(corelend db import rows.csv 2>&1 || true)" \
		"corelend: rows.csv: the name of row 1, '=cmd|a:cpus=3 x', is too long or has a bad value after a colon"
	sed -i 's/:cpus=3 x/:colour=red/' rows.csv
	expect_equal "$(corelend db import rows.csv)" 'Imported 4 rows'
	listing_holds 'map(.name) | sort == ["=cmd|a:colour=red", "a, \"b\"", "same", "same"]'
	corelend db export all.csv
	grep -qF "'=cmd" all.csv
	corelend db merge --store other.db all.csv all.csv
	expect_equal "$(corelend db list --json --store other.db)" "$(corelend db list --json)"
}

test_import_replaces_and_merge_only_adds() {
	write_matrix 'a,1,,' | corelend db import -
	write_matrix 'b,,,' 'a,5,6,' | corelend db merge -
	listing_holds '[.[].cells[]] | sort == [1, 6]'
	write_matrix 'a,5,,' | corelend db import -
	listing_holds '[.[].cells[]] == [5]'
}

test_a_bad_file_imports_nothing() {
	write_matrix 'a,1,2,' >good.csv
	printf 'workload,fast,slow\nb,1,2\n' >bad.csv
	corelend db import good.csv bad.csv 2>err && fail 'the import succeeded'
	expect_match "$(cat err)" "bad.csv: the column 'fast' is not a configuration"
	listing_holds 'length == 0'
	corelend db export $STORE 2>err && fail 'the store was overwritten'
	expect_match "$(cat err)" 'is the store itself'
}

test_forgetting_touches_one_program_of_one_user() {
	write_matrix 'a,1,2,' 'b:build=12ab,1,2,' 'c,1,2,' >rows.csv
	corelend db import rows.csv
	corelend db import --user 12345 rows.csv
	corelend db forget a missing 2>err && fail 'an unknown program was forgotten'
	expect_equal "$(corelend db forget a 12ab)" 'Forgot 2 rows'
	listing_holds 'map(.name) == ["c"]'
	corelend db forget --all
	listing_holds 'length == 0'
	listing_holds 'length == 3' --user 12345
}

test_a_profile_fills_a_row_and_resumes() {
	local script='echo >>runs; [ "$(wc -l <runs)" -ne 4 ] || kill -KILL $(ps -o ppid= $PPID); exec "$@"'
	local profile=(corelend profile --runs 1 --name bank -- sh -c "$script" - "${BANK[@]}" --operations 20000)
	local cells

	"${profile[@]}" && fail 'the profile was not interrupted'
	listing_holds 'map([.origin, (.cells | length)]) == [["profiling", 2]]'
	"${profile[@]}" >row.csv 2>progress
	cells=$(grep -c '^\[' progress)
	expect_equal "$(grep -c 'already measured' progress) $(wc -l <runs)" "2 $((4 + 1 + cells - 2))"
	listing_holds "map([.origin, .kpi, (.cells | length)]) == [[\"profile\", \"runs\", $cells]]"
	listing_holds '.[0] | .cells["backend=lock threads=1"] > 0 and .features.write_set >= 1'
	expect_equal "$(cat row.csv)" "$(corelend db export)"
}

test_a_profile_of_nothing_says_why() {
	corelend profile -- true 2>err && fail 'true was profiled'
	expect_match "$(cat err)" 'true has nothing to tune'
	corelend profile -- false 2>err && fail 'false was profiled'
	expect_match "$(cat err)" 'exited with status 1'
	corelend profile --kpi progress -- "${BANK[@]}" --operations 100 2>err && fail 'no progress was profiled'
	expect_match "$(cat err)" 'reported no progress: choose another --kpi'
}

run_tests "$@"
