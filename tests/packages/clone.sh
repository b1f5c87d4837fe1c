#!/bin/bash
# SPDX-License-Identifier: MIT
# From a clone in /src to an installation in /usr/local.
# shellcheck disable=SC2119
# shellcheck source=tests/packages/packages.bash
. "$(dirname "$0")/packages.bash"

# "make deps test" is .ci/run, and "make deps test-packages" is this.
test_the_readmes_commands_run_as_written() {
	cd /src
	grep -v '^make.* test' /test/readme-make | cat - /test/readme-user >/test/commands
	bash -ex -o pipefail /test/commands
}

test_make_install_needs_only_make_deps() {
	cd /src
	make deps install
	expect_match "$(ldconfig -p)" /usr/local/lib/libcorelend.so.0
}

test_the_main_job_runs_with_the_checkout_gone() {
	tar -cf /test/checkout.tar -C / --exclude=src/build src
	rm -rf /src
	main_job
}

test_dkms_builds_the_installed_source() {
	dkms install /usr/local/src/corelend-* -k "$(ls /lib/modules)"
	expect_match "$(dkms status corelend)" ': installed'
}

test_make_uninstall_leaves_nothing() {
	tar -xf /test/checkout.tar -C /
	make -C /src uninstall
	expect_equal "$(find /usr/local -name '*corelend*')$(ldconfig -p | grep corelend)" ''
}

run_in_order "$@"
