#!/bin/bash
# SPDX-License-Identifier: MIT
# The runtime and the agent together follow a program's phases.

# shellcheck source=tests/tap.bash
source "$(dirname "$0")/../../tap.bash"

PHASES=("$BUILD/workloads/phases" --threads 2 --length 4000)

has_three_choices() {
	corelend status --json |
		jq -e '.clients[0].tuning.phases | map(select(.chosen)) | length >= 3' >/dev/null
}

test_a_program_with_phases_gives_the_same_result() {
	expect_equal "$(corelend run -- "${PHASES[@]}" --operations 36000)" \
		"$(ITM_DEFAULT_METHOD=serialirr "${PHASES[@]}" --operations 36000)"
}

test_each_phase_gets_a_choice_and_a_line_in_the_summary() {
	corelend run --report report.json -- "${PHASES[@]}" --seconds 60 2>err &
	eventually has_three_choices
	kill -TERM $!
	wait $! || true
	expect_json report.json '.clients[0].tuning.trials | map(.ended_at_ms) | . == sort'
	expect_match "$(cat err)" 'phase 3 took .* and chose backend=.*followed [0-9]+ phases: '
}

run_tests "$@"
