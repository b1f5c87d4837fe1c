# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Fetches parts of GCC's source from Debian, for the tests that run GCC's own.

CACHE=${CORELEND_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/corelend}

# unpack_gcc_source LIBRARY PATTERN...: puts those of its files in $CACHE/LIBRARY-12, once.
unpack_gcc_source() (
	set -e -o pipefail
	[[ ! -d $CACHE/$1-12 ]] || exit 0
	mkdir -p "$CACHE"
	scratch=$(mktemp -d -p "$CACHE")
	trap 'rm -rf "$scratch"' EXIT
	cd "$scratch"
	if ! apt-get download -qq gcc-12-source; then
		# The machine's package lists may be stale or absent, and only root can update them.
		own_lists=(-qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
		mkdir -p lists/partial
		apt-get "${own_lists[@]}" update
		apt-get "${own_lists[@]}" download gcc-12-source
	fi
	dpkg-deb --extract gcc-12-source_*.deb .
	patterns=("${@:2}")
	tar -xf usr/src/gcc-12/gcc-12*.tar.xz --strip-components=1 --wildcards \
		"${patterns[@]/#/*/$1/}"
	mv -T "$1" "$CACHE/$1-12" || [[ -d $CACHE/$1-12 ]]
)
