# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Runs programs that were linked with libitm on corelend's runtime, steered by steer.c.

# shellcheck source=tests/tap.bash
source "$(dirname "${BASH_SOURCE[0]}")/../../tap.bash"

PROGRAMS=$BUILD/tests/tm
# No agent that runs on this machine may have a say.
export CORELEND_SOCKET=/dev/null/none

# on CONFIGURATION COMMAND...: the time limit is there to end a hang.
on() {
	timeout 60 env STEER="$1" LD_PRELOAD="$PROGRAMS/steer.so" \
		LD_LIBRARY_PATH="$BUILD/lib/corelend" "${@:2}" || fail "status $? on $1: ${*:2}"
}

mapfile -t BACKENDS < <(on untuned,0 "$PROGRAMS/backends")
((${#BACKENDS[@]} >= 5)) || fail "the runtime offers only these back ends: ${BACKENDS[*]}"

# Asks Linux, which hides RTM where it always aborts, since the runtime must not decide a skip.
# libitm refuses the Haswells whose RTM is faulty, and so does corelend.
need_rtm() {
	grep -qw rtm /proc/cpuinfo || skip 'this CPU has no RTM'
	[[ ! $(awk -F '\t*: ' '$1 ~ /^(model|stepping)$/ { printf "%s ", $2 }' /proc/cpuinfo) =~ \
		^(60|69|70|63\ [0-3])\  ]] || skip "this CPU's RTM is faulty"
}

# Every back end that can run, the untuned runtime, turns, and constant switching.
CONFIGURATIONS=("${BACKENDS[@]/%/,0}" "untuned,0" "untuned,1" "tinystm,2" "random,1")

everywhere() {
	local configuration

	for configuration in "${CONFIGURATIONS[@]}"; do
		on "$configuration" "$@"
	done
}
