# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# shellcheck source=tests/tap.bash
. "$(dirname "${BASH_SOURCE[0]}")/../../tap.bash"

FIXTURES=$BUILD/tests/omp
unset "${!OMP_@}" "${!GOMP_@}" "${!KMP_@}" "${!OPENBLAS_@}"

# Any setting has a program wait until its agent is up. This one does nothing else to it.
AWAIT=(--set workers=0)

tuned() {
	corelend run --quiet --report report.json "$@"
}

need_two_cpus() {
	(($(env -u OMP_NUM_THREADS nproc) > 1)) || skip "needs two CPUs"
}

# ends_with FILE WORD: the last five lines are all that word.
ends_with() {
	[[ $(tail -n 5 "$1" | grep -cx "$2") == 5 ]]
}

# status_shows JQ_CONDITION
status_shows() {
	# Asking without pause would itself take a CPU.
	sleep 0.2
	corelend status --json | jq -e "$1"
}
