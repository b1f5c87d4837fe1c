#!/bin/bash
# SPDX-License-Identifier: MIT
# The packages, as far as they can be tried without systemd and the module.
# shellcheck disable=SC2046
# shellcheck source=tests/packages/packages.bash
. "$(dirname "$0")/packages.bash"

install_dependencies() {
	apt-get update
	apt-get install --simulate --no-install-recommends $(debs "${PACKAGES[@]}") |
		awk '$1 == "Inst" && $2 !~ /corelend/ { print $2 }' |
		xargs -r apt-get install -qq --no-install-recommends
}

# All but what the test, dpkg and depmod keep for themselves.
list_files() {
	find / -xdev \( -path /test -o -path /tmp -o -path /var/log -o -path /var/cache \) -prune -o \
		! -name 'modules.*' ! -name '*-old' ! -name 'mok.*' -print | sort
}

test_lintian_finds_no_errors() {
	as_user lintian --fail-on error,warning /test/deb/*.changes
}

test_the_packages_install_and_dkms_builds_the_module() {
	install_dependencies
	list_files >/test/before
	dpkg --install $(debs "${PACKAGES[@]}")
	expect_match "$(dkms status corelend)" ': installed'
	expect_equal "$(systemctl is-enabled corelend-agent)" enabled
	corelend-agent --check --config /etc/corelend/agent.conf
}

test_the_main_job_runs() {
	main_job
}

test_a_purge_leaves_nothing() {
	dpkg --purge "${PACKAGES[@]}"
	list_files | diff /test/before -
}

# What would be slow under emulation, and says nothing about the guest.
test_the_guests_root_is_made_ready() {
	install_dependencies
	dpkg --install $(debs corelend libcorelend{0,-dev})
	main_job test_programs_build_with_pkg_config
	if [[ $PREBUILT ]]; then
		dpkg --install $(debs corelend-dkms)
	else
		dpkg --purge corelend libcorelend{0,-dev}
	fi
	! grep 'make kmod' /test/readme-root || make -C /src kmod KDIR="$(echo /lib/modules/*/build)"
	# The guest has no network, and nobody to ask.
	echo 'APT::Install-Recommends false; APT::Get::Assume-Yes true;' >/etc/apt/apt.conf.d/test
	: >/etc/apt/sources.list
	apt-get update
}

run_in_order "$@"
