#!/bin/bash
# SPDX-License-Identifier: MIT
# How the agent reads its file.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

SAMPLE="[agent]
dry_run = yes
log_level = debug
all = yes
[attach]
pid = 4711
unit = cron.service
unit = batch.slice
cgroup = /batch/größe 1
[limits]
never_lend = 0-2,7,1023
clients_per_user = 9
lent_cpus_per_user = 3
[metrics]
file = /tmp/a b#c;d.prom
period = 60
programs = yes
group = $(id -gn)
[knobs]
backend = norec
threads = all
placement = auto"

show() {
	corelend-agent --show --config "$@"
}

# refused LINE MESSAGE TEXT
refused() {
	local status=0

	printf '%b' "$3" >bad
	corelend-agent --check --config bad >out 2>err || status=$?
	expect_equal "$status $(wc -l <err) $(<out)" '78 1 '
	expect_match "$(<err)" "^corelend-agent: bad:$1: .*$2"
}

test_what_is_shown_reads_back_the_same() {
	echo "$SAMPLE" >sample
	expect_equal "$(show sample)" "$SAMPLE"
	expect_equal "$(corelend-agent --check --config sample 2>&1)" ''
	show sample --json >sample.json
	expect_json sample.json '.limits.never_lend == "0-2,7,1023" and .knobs.placement == "auto" and
		.attach.unit == ["cron.service", "batch.slice"]'
}

test_the_shipped_file_shows_every_default() {
	: >empty
	expect_equal "$(show "$SOURCE/etc/agent.conf")" "$(show empty)"
	expect_equal "$(sed -En 's/^#([a-z])/\1/p' "$SOURCE/etc/agent.conf")" "$(show empty | grep -v '^\[')"
}

test_a_file_reads_the_same_however_it_was_saved() {
	printf '\xef\xbb\xbf%s' "${SAMPLE//$'\n'/$'\r\n'}" >windows
	echo "${SAMPLE//$'\n'/$'\n \t'}" >indented
	echo "${SAMPLE//$'\n'/$'  # why\n\n; more\n'}" >commented
	printf '\xef\xbb\xbf# %0500d = 1\n%s\n' 0 "${SAMPLE// = /=}" >long_comment
	echo "${SAMPLE/0-2,7,1023/$'1023, 00-01 2\nnever_lend = 7'}" >two_lists
	echo "${SAMPLE//yes/\"yes\"}" >quoted
	echo "${SAMPLE//yes/True}" >spelt
	for file in *; do
		expect_equal "$(show "$file")" "$SAMPLE"
	done
}

test_an_error_names_its_line_and_the_remedy() {
	refused 3 "dry_run cannot be 'maybe': give yes or no" '# a\n[agent]\ndry_run = maybe\n'
	refused 2 'give error, warning' '[agent]\r\nlog_level = loud'
	refused 2 "no setting 'dryrun': use one of dry_run, log_level" '[agent]\ndryrun = yes\n'
	refused 2 'period belongs under \[metrics\]' '[agent]\nperiod = 1\n'
	refused 2 'no section \[limit\]: use' '[limit]\nx = 1\n'
	refused 1 "'x' is in no section" 'x = 1\n'
	refused 4 'already set on line 2' '[agent]\ndry_run = yes\n\ndry_run = no\n'
	refused 3 'already set on line 2' '[knobs]\nthreads = 1\nthreads = 2\n'
	refused 2 "unknown knob 'speed'" '[knobs]\nspeed = 1\n'
	refused 2 "unit cannot be 'a b': give the name of a systemd unit" '[attach]\nunit = a b\n'
	refused 2 'give a process ID' '[attach]\npid = cron\n'
	refused 66 'at most 64 names' "[attach]\n$(printf 'cgroup = /%d\\n' {1..65})"
	refused 2 'one of lock' '[knobs]\nbackend = fast\n'
	refused 2 'expected KEY = VALUE' '[agent]\ndry_run\nlog_level = loud\n'
	refused 1 'heading must be alone' '[agent] dry_run = yes\n'
	refused 1 'heading must be alone' '[agent\n'
	refused 1 'not plain text' '# a\r[agent]\rdry_run = yes\r'
	refused 1 'not plain text' '\xff\xfe[\0a\0]\0\n\0'
	refused 2 'longer than 199 bytes' "[limits]\nnever_lend = $(seq -s, 100)\n"
	refused 2 'group that exists' '[metrics]\ngroup = no such group\n'
	refused 2 "'\\\\x1b\[2J'" '[agent]\ndry_run = \e[2J\n'
	for value in 0 -1 1.5 1,000 15s 86401 18446744073709551617 ''; do
		refused 2 'from 1 to 86400' "[metrics]\nperiod = $value\n"
	done
	refused 2 'from 1 to 1024, or all' '[limits]\nlent_cpus_per_user = 0\n'
	for value in 1024 3-1 2- -2 0x3 1-2-3 1:2 all; do
		refused 2 'CPUs below 1024' "[limits]\nnever_lend = $value\n"
	done
	for value in a.prom '"/a.prom' /a /a.prom/; do
		refused 2 'ends in .prom' "[metrics]\nfile = $value\n"
	done
}

test_what_is_not_a_file_of_settings_is_refused_at_once() {
	mkfifo fifo
	truncate --size=1G huge
	expect_match "$(show missing 2>&1)" 'missing: No such file'
	expect_match "$(show fifo 2>&1)" 'fifo: not a regular file'
	expect_match "$(show . 2>&1)" '\.: not a regular file'
	expect_match "$(show huge 2>&1)" 'huge: larger than 1 MiB'
	expect_match "$(show 2>&1)" "a value must follow '--config'"
}

run_tests "$@"
