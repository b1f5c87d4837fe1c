# SPDX-License-Identifier: MIT
# Reads nm's list of libgomp's symbols, and then later.symbols.

FNR == NR ? $2 ~ /^[TWi]$/ : !/^#/ {
	count = split($NF, part, "@")
	if (!seen[part[1], part[count]]++)
		printf "EXPORT(%s, \"%s\", %d, %d)\n", part[1], part[count], count == 3, FNR != NR
}
