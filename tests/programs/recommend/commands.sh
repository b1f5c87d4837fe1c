#!/bin/bash
# SPDX-License-Identifier: MIT
# corelend suggest and corelend eval, as a user runs them.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

# Times for 36 workloads at scales of their own. Number n is fastest under column c(n % 12).
write_times() {
	awk 'BEGIN {
		printf "workload,feature:size,feature:peak"
		for (column = 0; column < 12; column++) printf ",c%d", column
		for (row = 0; row < 36; row++) {
			printf "\nw%d,%d,%d", row, int(row / 12), row % 12
			for (column = 0; column < 12; column++)
				printf ",%g", (row + 1) * (4 + sqrt((column - row % 12) ^ 2) * (1 + row / 90))
			print "w" row "\tf" int(row / 12) >"families.tsv"
		}
		print ""
	}' >times.csv
}

write_two_kinds() {
	printf '%s\n' workload,a,b,c,d x,2,4,8,1 y,200,100,100,800 >known.csv
}

# expect_refusal STATUS REGULAR_EXPRESSION ARGUMENT...
expect_refusal() {
	local status=0

	corelend "${@:3}" >out 2>err || status=$?
	expect_equal "$status $(wc -l <err) $(wc -c <out)" "$1 1 0"
	expect_match "$(cat err)" "$2"
}

test_suggest_follows_the_similar_workload() {
	write_two_kinds
	printf '%s\n' workload,a,b,c,d p,10,19,, '"q,1",10,5,,' done,1,2,4,3 \
		'=1+1,failed,0,0,' >new.csv
	expect_equal "$(corelend suggest --train known.csv new.csv)" "workload,next,best
p,c,b
\"q,1\",d,a
done,,c
'=1+1,d,"
	corelend suggest --json --train known.csv - <new.csv >out.json
	expect_json out.json '.[1].workload == "q,1" and .[1].next == "d" and .[2].next == null'
}

test_suggest_ignores_the_order_of_columns() {
	write_two_kinds
	printf 'name;d;b;c;a\rp;;1,9;;1\r' >new.csv
	expect_equal "$(corelend suggest --train known.csv new.csv | tail -n 1)" p,c,b
}

test_suggest_called_repeatedly_finds_the_least_time() {
	local cells=('' '' '' '' '' '' '' '' '' '' '' '') IFS=, next best column

	write_times
	for _ in 1 2 3 4 5; do
		printf '%s\nnew,,,%s\n' "$(head -n 1 times.csv)" "${cells[*]}" >new.csv
		read -r _ next best < <(corelend suggest --train times.csv --minimize new.csv | tail -n 1)
		column=${next#c}
		expect_equal "${cells[column]}" ''
		cells[column]=$((400 + 110 * (column > 9 ? column - 9 : 9 - column)))
	done
	expect_equal "$best" c9
}

test_suggest_refuses_bad_input_in_one_line() {
	write_two_kinds
	printf 'workload,a,b,c,e\n' >other.csv
	printf 'workload,a,b,c,d\np,1,2,slow,\n' >words.csv
	truncate --size 1G huge.csv
	expect_refusal 1 "known.csv has no column 'e'" suggest --train known.csv other.csv
	expect_refusal 1 "words.csv: line 2: 'slow'" suggest --train known.csv words.csv
	expect_refusal 1 'too few workloads' suggest --train other.csv other.csv
	expect_refusal 1 'absent.csv: No such file' suggest --train absent.csv known.csv
	expect_refusal 1 'larger than 128 MiB' suggest --train huge.csv known.csv
	expect_refusal 2 'takes --train' suggest known.csv
}

test_eval_scores_match_a_case_worked_by_hand() {
	# Each is tuned by the other's best, which gives it a half and a quarter of its own.
	printf '%s\n' workload,a,b x,1,2 y,4,1 >two.csv
	printf '%s\n' x,first y,second >families.csv
	corelend eval --json --method portfolio,knn-cosine --trials 2,1 --families families.csv \
		--normalisation ideal two.csv >out.json
	expect_json out.json '[.results[].scores[].mdfo] == [62.5, 0, 62.5, 0]'
	# x is predicted 0.5 for 2, and y 2 for 4.
	expect_json out.json '[.results[].scores[].mape] == [null, null, 62.5, null]'
}

test_eval_reports_every_combination_and_repeats_itself() {
	local options=(--json --minimize --method 'mixture,mf' --normalisation 'max,box-cox'
		--sparsity '0,50' --noise 5 --repeats 1 times.csv)

	write_times
	corelend eval "${options[@]}" >one.json
	expect_json one.json '[.results[] | [.normalisation, .sparsity]] ==
		[[null, 0], [null, 50], ["max", 0], ["max", 50], ["box-cox", 0], ["box-cox", 50]]'
	corelend eval "${options[@]}" | cmp - one.json
	[[ $(corelend eval --seed 2 "${options[@]}" | jq .results) != "$(jq .results one.json)" ]]
}

test_eval_holds_out_families() {
	write_times
	corelend eval --json --minimize --method mixture --trials 4 --families families.tsv \
		--hold-out each times.csv >out.json
	expect_json out.json '[.results[] | [.family, .workloads]] == [["f0", 12], ["f1", 12], ["f2", 12]]'
	expect_json out.json 'all(.results[]; .scores[0].mdfo < 2)'
}

test_eval_prints_a_table_a_plot_and_a_ranking() {
	write_times
	expect_match "$(corelend eval --method cross-validated --repeats 1 --trials 3 times.csv)" \
		'MDFO@3 +MAPE@3.cross-validated +sparse-distillation +[0-9.]+ .*picked in 1 of'
	sed -i 's/f0/a<b/' families.tsv
	corelend eval --svg --families families.tsv --hold-out 'a<b' times.csv >plot.svg
	expect_equal "$(grep -c "<polyline points='[0-9]" plot.svg)" 5
	grep -q '>portfolio, a&#60;b<' plot.svg
	expect_match "$(corelend eval --rank-features times.csv)" 'peak.*size'
}

test_eval_refuses_bad_input_in_one_line() {
	write_times
	head -n 5 families.tsv >short.tsv
	expect_refusal 2 "no method is named 'svd'.*mixture" eval --method svd times.csv
	expect_refusal 2 'write 70' eval --sparsity 0.7 times.csv
	expect_refusal 2 "whole number.*'0'" eval --trials 5,0 times.csv
	expect_refusal 2 'needs --families' eval --hold-out f1 times.csv
	expect_refusal 2 'one matrix' eval
	expect_refusal 1 "gives 'w5' a family" eval --families short.tsv times.csv
	expect_refusal 1 "family 'f9'" eval --families families.tsv --hold-out f9 times.csv
	expect_refusal 1 'has 2 columns named feature' eval --features 3 times.csv
}

test_help_has_an_example() {
	expect_match "$(corelend suggest --help)" 'Example: corelend suggest'
	expect_match "$(corelend eval --help)" 'Example: corelend eval'
}

run_tests
