# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# What the tests of the loader hook share.

# shellcheck source=tests/tap.bash
. "$(dirname "${BASH_SOURCE[0]}")/../../tap.bash"

FIXTURES=$BUILD/tests/hook
HOOK=$(realpath "$BUILD")/lib/corelend/libcorelend-hook.so
LOADER=/lib64/ld-linux-x86-64.so.2
LIBGOMP=$(realpath "$(gcc -print-file-name=libgomp.so)")
FIXED=$BUILD/obj/tests/programs/omp/fixed.o
unset "${!OMP_@}" "${!GOMP_@}" LD_AUDIT GLIBC_TUNABLES
export OMP_NUM_THREADS=4 OMP_WAIT_POLICY=passive

# compile OUTPUT SOURCE_TEXT [ARGUMENT]...: a library if the name says so. It finds others nearby.
compile() {
	local kind=()

	[[ $1 != *.so* ]] || kind=(-shared -fPIC)
	gcc -w -D_GNU_SOURCE -include{dlfcn,errno,stdio,stdlib}.h "${kind[@]}" -o "$1" -xc - -xnone \
		-L. -Wl,--no-as-needed,-rpath,"$PWD" "${@:3}" <<<"$2"
}

hooked() {
	LD_AUDIT=$HOOK "$@"
}

# Writes "old-loader", which is this machine's but says that it is older.
make_old_loader() {
	perl -0777 -pe 's/( release version 2\.)\d\d/${1}17/' "$LOADER" >old-loader
	chmod +x old-loader
}
