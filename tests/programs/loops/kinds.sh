#!/bin/bash
# SPDX-License-Identifier: MIT
# Loops that print, keep totals, allocate, share pages or read files gain, and do exactly what they
# would have done, also when a write fails or a file changes. The scenes are in kinds.cc.
# shellcheck source=tests/programs/loops/loops.bash
. "$(dirname "$0")/loops.bash"

SCENES=$FIXTURES/kinds
PRINTERS=(printf columns putchar putc_unlocked fwrite cout unsynced_cout ofstream local_ofstream write)
READERS=(stdio read)

# tried SCENE [ARGUMENT]...: nothing has to commit.
tried() {
	run_plainly "$SCENES" "$@"
	eventually reports '.speculation.dispatched > 0' "$SCENES" "$@"
}

# in_each_way SCENE PATTERN WAY...: the pattern shows that the plain run did what the scene is for.
in_each_way() {
	local way

	for way in "${@:3}"; do
		speculated "$1" "$way"
		expect_match "$(<plain)" "$2"
	done
}

test_output() { in_each_way prints '^[0-9]+ bytes' "${PRINTERS[@]}"; }
test_totals_in_registers() { speculated totals; }
test_counter_that_is_a_double() { speculated real_counter; }
test_sum_whose_comparison_is_hooked() { speculated modular_sum; }
test_maxima_with_branches() { speculated branching_maxima; }
test_totals_in_memory() { speculated global_totals; }
test_blocks_that_are_freed() { speculated allocates; }
test_blocks_that_are_kept() { speculated keeps_blocks; }
test_containers() { speculated containers; }
test_columns() { speculated columns; }
test_array_on_the_stack() { speculated local_array; }
test_symmetric_matrix() { speculated symmetric; }
test_packed_triangle() { speculated triangle; }
test_short_passes() { speculated time_steps; }
test_files() { in_each_way files . "${READERS[@]}"; }

test_file_size_limit() { in_each_way size_limit 'failed: EFBIG.*32001 bytes' "${PRINTERS[@]}"; }
test_full_device() { in_each_way full_device 'failed: ENOSPC' "${PRINTERS[@]}"; }
test_closed_pipe() { STATUS=141 in_each_way closed_pipe 'reached 1500' printf write; }
test_closed_pipe_ignored() { in_each_way closed_pipe_ignored 'failed: EPIPE' printf cout ofstream write; }
test_handler_runs_while_the_reader_stalls() { in_each_way stalled_reader '^32001 bytes' printf write; }
test_full_pipe_that_does_not_block() { in_each_way full_pipe 'failed: EAGAIN' printf write; }
test_other_calls_on_the_stream() { speculated stream_calls; }
test_buffering_that_the_loop_changes() { speculated changes_buffering; }
test_filebuf_of_a_derived_class() { tried derived_filebuf; }
test_text_that_cannot_be_formatted() { speculated fails_to_format; }
test_abort_loses_the_same_bytes() { STATUS=134 in_each_way aborts . printf unsynced_cout; }
test_exit_at_once_loses_the_same_bytes() { STATUS=7 in_each_way exits_at_once . printf putc_unlocked cout unsynced_cout; }

test_files_that_the_loop_changes() { in_each_way changing_files . "${READERS[@]}"; }
test_file_changed_through_a_mapping() { speculated mapped_file read; }
test_fifo_among_the_files() { in_each_way fifo . "${READERS[@]}"; }
test_unread_files_keep_their_access_times() { in_each_way access_times '-{99}' "${READERS[@]}"; }

test_total_that_a_callee_reads_now_and_then() { speculated escaped_total; }
test_totals_under_changing_rounding_modes() { speculated rounding; }
test_exception_out_of_a_loop_with_totals() { speculated throws; }
test_longjmp_out_of_a_loop_with_totals() { speculated jumps; }
test_longjmp_back_to_a_loop_with_totals() { speculated jumps_back; }
test_exit_that_looks_like_the_end_of_an_inner_loop() { speculated exit_in_copied_loop; }
test_total_that_a_callee_always_reads() { tried escaped_total always; }
test_total_in_the_x87_unit() { tried rounding extended; }

test_random_generator_is_named() {
	run_plainly "$SCENES" draws
	eventually reports 'any(.speculation.loops[]; .outcome == "generator")' "$SCENES" draws
}

run_tests "$@"
