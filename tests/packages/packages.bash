# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# For the tests that tests/packages/run copies into /test of a fresh Debian. They run in order.
if [[ ! -f /test/main-job ]]; then
	echo "this installs and removes packages, so run it only through: make test-packages" >&2
	exit 1
fi
# shellcheck source=tests/tap.bash
. /test/tap.bash

# shellcheck disable=SC2034
PACKAGES=(corelend corelend-dkms libcorelend0 libcorelend-dev)

# debs PACKAGE...
debs() {
	for package; do
		echo /test/deb/"$package"_*.deb
	done
}

as_user() {
	chmod a+rwx .
	setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"
}

# main_job [TEST...]: as an ordinary user.
main_job() {
	chmod a+rwx /test
	as_user /test/main-job "$@" >job || fail "$(<job)"
	! grep -oP '# SKIP \K.*' job >skipped || skip "$(<skipped)"
}

# In the order of their definitions.
run_in_order() {
	(($#)) || mapfile -t names < <(sed -n 's/^\(test_.*\)() {$/\1/p' "$0" | grep -v made_ready)
	run_tests "$@" "${names[@]}"
}
