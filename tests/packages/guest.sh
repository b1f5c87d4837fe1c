#!/bin/bash
# SPDX-License-Identifier: MIT
# The packages on a machine with systemd and the module.
# shellcheck disable=SC2016,SC2046
# shellcheck source=tests/packages/packages.bash
. "$(dirname "$0")/packages.bash"

readonly UNIT=corelend-agent.service FILE=/etc/corelend/agent.conf METRICS=/run/corelend/metrics.prom
readonly DROP_IN=/run/systemd/system/$UNIT.d

property() {
	systemctl show --value --property="$1" $UNIT
}

property_is() {
	[[ $(property "$1") == "$2" ]]
}

masks_are() {
	[[ $(cat "/proc/$pool"/task/*/status | awk '/^Cpus_allowed_list/ { print $2 }' | sort -u | xargs) =~ ^$1$ ]]
}

# start_pool [RUN_OPTION...]: a client of an ordinary user's. Sets $pool.
start_pool() {
	systemctl reset-failed $UNIT
	systemctl start $UNIT
	rm -f stop pid
	as_user corelend run "$@" -- sh -c 'echo $$ >pid; exec /test/pool' >out &
	runner=$!
	eventually test -s pid
	pool=$(<pid)
	eventually test -d "/sys/kernel/corelend/clients/$pool"
}

start_placed_pool() {
	start_pool --set placement=compact --set threads=1
	eventually masks_are '[0-3]'
}

stop_pool() {
	touch stop
	wait "$runner"
	expect_equal "$(tail -n 1 out)" finished
}

logged() {
	journalctl --boot --unit=$UNIT --priority="$1..$1" --output=cat | grep -q "$2"
}

is_running_anew() {
	property_is SubState running && ! property_is MainPID "$1"
}

# A person would not type the next line before a command in the background had started.
# This comes first so that, if the README installs the packages, DKMS builds the module only once.
test_the_readmes_root_commands_run_as_written() {
	local line agent

	cd /src
	while IFS= read -r -u 3 line; do
		echo "+ $line"
		if [[ $line == *insmod* && -d /sys/module/corelend ]]; then
			systemctl stop $UNIT
			eventually rmmod corelend
		fi
		eval "$line" </dev/null
		[[ $line != *' &' ]] || eventually test -S /run/corelend/agent.sock
		if [[ ! $line && -d /sys/module/corelend ]] && ! property_is SubState running; then
			agent=$(</sys/kernel/corelend/agent)
			[[ $agent == none ]] || kill "$agent"
			eventually rmmod corelend
			[[ ! -e $FILE ]] || systemctl start $UNIT
		fi
	done 3</test/readme-root
}

test_dkms_builds_the_module_and_the_unit_starts() {
	[[ -e $FILE ]] || dpkg --install $(debs "${PACKAGES[@]}")
	expect_match "$(dkms status corelend)" "$(uname -r).*: installed"
	eventually property_is SubState running
	expect_equal "$(</sys/kernel/corelend/agent)" "$(property MainPID)"
	expect_match "$(<"/proc/$(property MainPID)/status")" 'NoNewPrivs:.1.Seccomp:.2'
	eventually logged notice 'tuning the programs'
}

test_an_ordinary_users_programs_are_tuned() {
	PLATFORM=kernel main_job test_a_{parallel_program_is_tuned,serial_program_is_lent_a_core}
	expect_match "$(corelend db --system --user nobody)" plain
	expect_equal "$(journalctl --boot --unit=$UNIT --priority=warning --output=cat --quiet)" ''
}

test_root_sees_the_pinned_maps() {
	start_pool
	eventually sh -c 'bpftool map dump pinned /sys/fs/bpf/corelend/tasks | grep -q "\"pid\": $0,"' "$pool"
	stop_pool
}

test_a_unit_is_seen_to_spin_and_root_names_it() {
	gcc -O2 -o /test/spin -xc - <<<'volatile int go; int main(void) { while (!go) __builtin_ia32_pause(); }'
	systemd-run --unit=solver --uid=nobody /test/spin
	trap 'systemctl stop solver' EXIT
	pool=$(systemctl show --value --property=MainPID solver)
	eventually grep -q "^$pool .*spinning" /sys/kernel/corelend/tasks
	corelend attach --set placement=compact --unit solver.service
	eventually masks_are '[0-3]'
	corelend detach --unit solver.service
	eventually masks_are 0-3
}

test_a_service_with_the_hook_joins_an_agent_that_starts_later() {
	local service

	systemctl stop $UNIT
	systemd-run --unit=counter --uid=nobody \
		--setenv=LD_AUDIT=/usr/lib/corelend/libcorelend-hook.so /test/plain
	trap 'systemctl stop counter' EXIT
	service=$(systemctl show --value --property=MainPID counter)
	eventually grep -q memfd:corelend "/proc/$service/maps"
	systemctl start $UNIT
	eventually sh -c 'corelend status --json | jq -e ".clients[] | select(.pid == $0).tuning.chosen"' "$service"
}

test_a_reload_applies_a_good_file_and_refuses_a_bad_one() {
	local agent collected=/var/lib/prometheus/node-exporter

	install -d -o daemon $collected
	systemctl restart $UNIT
	start_pool
	agent=$(property MainPID)
	as_user grep -q '^corelend_clients ' $METRICS
	cp $FILE shipped
	trap 'cp shipped $FILE; rm -r /var/lib/prometheus' EXIT
	printf '%s\n' '[knobs]' 'threads = 2' '[metrics]' "file = $collected/corelend.prom" \
		'programs = yes' 'group = daemon' >$FILE
	systemctl reload $UNIT
	eventually grep -qx 'threads 2' out
	eventually grep -q 'uid="65534",name="pool"' $collected/corelend.prom
	expect_equal "$(stat -c %a:%U:%G $collected/corelend.prom)" 640:root:daemon
	[[ ! -e $METRICS ]]

	echo 'period = often' >>$FILE
	! systemctl reload $UNIT || fail 'a bad file was reloaded'
	eventually logged err "$FILE:7: period cannot be"
	expect_equal "$(property MainPID) $(<"/sys/kernel/corelend/clients/$pool/threads")" "$agent 2"
	stop_pool
	! systemctl restart $UNIT || fail 'it started with a bad file'
	eventually property_is ActiveState failed
	expect_equal "$(property NRestarts) $(ls $collected)" '0 '
}

test_masks_are_restored_when_it_is_stopped() {
	start_placed_pool
	systemctl stop $UNIT
	masks_are 0-3
	[[ ! -e /sys/fs/bpf/corelend/tasks ]]
	stop_pool
}

# The agent that would follow might take the program over, and place it again.
kill_for_good() {
	mkdir -p $DROP_IN
	printf '[Service]\nRestart=no\n' >$DROP_IN/test.conf
	systemctl daemon-reload
	start_placed_pool
	systemctl kill --signal=KILL --kill-whom="$1" $UNIT
	eventually masks_are 0-3
	eventually property_is ActiveState failed
	stop_pool
}

test_masks_are_restored_when_it_is_killed() {
	kill_for_good main
}

test_masks_are_restored_when_its_watchdog_is_killed_too() {
	kill_for_good all
}

# Any busy process wakes the agent, and under emulation every command is one. So these are built-ins.
stays_asleep() {
	local before after

	# The agent follows the last of them for a second more.
	read -rt 3 <> <(:) || true
	mapfile -t before <"/proc/$1/status"
	read -rt 6 <> <(:) || true
	mapfile -t after <"/proc/$1/status"
	[[ ${before[*]} =~ voluntary_ctxt_switches:.[0-9]+ &&
		${after[*]} == *"${BASH_REMATCH[0]} "* ]]
}

test_the_watchdog_replaces_a_stalled_agent_and_lets_an_unused_one_sleep() {
	local agent

	mkdir -p $DROP_IN
	printf '[Service]\nWatchdogSec=5\n' >$DROP_IN/test.conf
	systemctl daemon-reload
	systemctl reset-failed $UNIT
	systemctl restart $UNIT
	agent=$(property MainPID)
	sleep 1
	PATIENCE_SECONDS=120 eventually stays_asleep "$agent"
	expect_equal "$(property MainPID)" "$agent"

	start_placed_pool
	sleep 6
	expect_equal "$(property MainPID) $(property StatusText)" "$agent 1 program"
	kill -STOP "$agent"
	eventually masks_are 0-3
	eventually is_running_anew "$agent"
	stop_pool
	rm -r $DROP_IN
	systemctl daemon-reload
}

test_an_upgrade_hands_a_running_program_to_the_new_agent() {
	local agent

	start_pool
	agent=$(property MainPID)
	dpkg --install $(debs corelend libcorelend0)
	eventually is_running_anew "$agent"
	eventually test -d "/sys/kernel/corelend/clients/$pool"
	stop_pool
}

test_a_purge_leaves_only_what_was_learnt() {
	start_placed_pool
	dpkg --purge "${PACKAGES[@]}"
	masks_are 0-3
	eventually sh -c '! pgrep --runstates R,S,D,T ^corelend-'
	expect_equal "$(find /etc /run /var/lib /usr/{bin,lib,include,src} /sys/{fs/bpf,kernel,module} \
		-maxdepth 5 \( -name 'linux-*' -o -path /sys/kernel/tracing -o -path /sys/kernel/slab \) -prune -o \
		-path '*corelend*' -print | sort | xargs)" '/var/lib/corelend /var/lib/corelend/store.db'
	stop_pool
}

if ! run_in_order "$@"; then
	journalctl --boot --unit=$UNIT --lines=100 --output=short-monotonic | sed 's/^/# /'
	false
fi
