# SPDX-License-Identifier: MIT
# Reads the list of exports, and prints their versions and those that libgomp may yet gain. It names
# them after editions of OpenMP and OpenACC, with a third number for additions. See newer.c.

function declare(version) {
	if (!seen[version]++)
		print version " { };"
}

function foresee(family, first, last, last_minor,    major, minor, addition) {
	for (major = first; major <= last; major++) {
		for (minor = 0; minor <= last_minor; minor++) {
			declare(family "_" major "." minor)
			for (addition = 1; addition <= 5; addition++)
				declare(family "_" major "." minor "." addition)
		}
	}
}

BEGIN { FS = "\"" }

{ declare($2) }

END {
	foresee("OMP", 5, 8, 2)
	foresee("GOMP", 5, 8, 2)
	foresee("OACC", 2, 3, 7)
	foresee("GOACC", 2, 3, 7)
}
