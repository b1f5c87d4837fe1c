# SPDX-License-Identifier: MIT
# Prints the loop nest of one seed, for harness.c. Its rows are independent but for rare events.
# Variables: seed; pass_ns, roughly how long a pass should take. Every fifth seed has very short
# iterations, and in every 25th they also write little. Seeds from 100000 on also have what kinds.awk
# adds, which must be loaded too.
# Costs are rough nanoseconds, and only size the loops.

# Park and Miller's generator, since each awk has a rand() of its own.
function below(bound) {
	state = state * 48271 % 2147483647
	return int(state / 7) % bound
}

function between(least, most) {
	return least + below(most - least + 1)
}

function one_of(list,    items) {
	return items[1 + below(split(list, items, "@"))]
}

# A statement of the innermost loop. Adds to step_ns.
function step(    kind) {
	kind = below(9)
	step_ns += substr("236589579", kind + 1, 1)
	if (kind == 0) return "x = (x ^ x >> " between(7, 40) ") * 0x9e3779b97f4a7c15UL;"
	if (kind == 1) return "x += input[(i * " between(1, 900) " + j) % INPUT_WORDS];"
	if (kind == 2) return "x = functions[j & 1](x);"
	if (kind == 3) return "x = choose(x, j + k);"
	if (kind == 4) return "x += descend(x, j & 3);"
	if (kind == 5) return "x += (long)(sqrt((double)(x & 0xffffff)) * 1000.1);"
	if (kind == 6) return "real = real * 0.7 + (float)(x & 0xfff) / 3;"
	if (kind == 7) return "extended = extended * 0.3L + (int)(x & 0xffff);"
	return "real += sin((double)(j + (x & 1)));"
}

# A condition that holds a few times in a pass.
function rarely(    period) {
	period = int(rows / between(1, 4)) + 1
	return one_of("i@i@(x >> 9)") " % " period " == " below(period)
}

function event(    kind, call) {
	kind = below(16)
	if (kind == 0) return "carried = carried * 3 + x;"
	if (kind == 1) return "total += x;"
	if (kind == 2) return "x ^= output[(i + ROWS - " one_of("1@2@" int(rows / 9)) ") % ROWS * WIDTH + 1];"
	if (kind == 3) return "target = &output[(i + " between(1, int(rows / 4)) ") % ROWS * WIDTH + 2];"
	if (kind == 4) return "target = &input[" one_of("0@x % INPUT_WORDS") "];"
	if (kind == 5) return "{ if (pass % 3 == 2) " one_of("break@return x") "; }"
	if (kind == 6) return one_of("x += *forbidden;@*forbidden = x;@*(volatile unsigned long *)target = x / zero;")
	if (kind == 7) return "sink = " one_of("huge * huge@1 / (huge - huge)@1 / huge / huge@sqrt(-huge)") ";"
	if (kind == 8) return "long_sink = " one_of("long_huge * long_huge@1 / (long_huge - long_huge)") ";"
	if (kind == 9) return "{ if (pass == 3) leave(x); }"
	call = one_of("say@change_rounding@change_input@change_input_in_thread@change_input_in_kernel@" \
		      "remap_input@protect_input@discard_input@protect_output")
	if (call ~ /thread/ && !threads)
		threads = 1
	return call "(x);"
}

function print_helpers(    label) {
	print "#include <math.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
	print "#include \"tests/programs/loops/nest.h\"\n#include \"tools/workloads/loops/digest.h\"\n"
	print "#define ROWS " rows "L\n#define WIDTH " width "L"
	print "#define CALLED static __attribute__((noinline)) unsigned long\n"
	print "static volatile double huge = 1e300, sink;"
	print "static volatile long double long_huge = 1e4000L, long_sink;"
	print "static " one_of("@__thread ") "unsigned long total, shared_scratch[WIDTH];\n"
	print "CALLED rotate(unsigned long x) { return x << 13 | x >> 51; }"
	print "CALLED scale(unsigned long x) { return x * " 2 * below(9999) + 1 " + 1; }"
	print "unsigned long (*functions[])(unsigned long) = { rotate, scale };\n"
	print "CALLED descend(unsigned long x, int depth)\n{\n\tvolatile unsigned long kept = x >> 3;\n"
	print "\treturn depth ? descend(x * 5, depth - 1) ^ kept : kept;\n}\n"
	print "static inline unsigned long choose(unsigned long x, long key)\n{\n\tswitch (key & 7) {"
	for (label = 0; label < 7; label++)
		print "\tcase " label ": return x " one_of("+@^@-") " (x " one_of("<<@>>") " " between(1, 30) ");"
	print "\t}\n\treturn ~x;\n}\n"
}

# Each form counts n up, and has the row's number in i.
function print_head(form,    first) {
	first = backward ? "ROWS - 1 - skipped" : "skipped"
	print "\tlong n = skipped, i = " first ";\n\tunsigned long *row = output + i * WIDTH;\n"
	if (form == 0)
		print "\tfor (; " (backward ? "i >= 0; i--" : "i < ROWS; i++") ") {\n\t\trow = output + i * WIDTH;"
	else if (form == 1)
		print "\tfor (; n != ROWS; row " (backward ? "-" : "+") "= WIDTH) {\n\t\ti = (row - output) / WIDTH;"
	else
		print "\twhile (n < ROWS) {\n\t\ti = " (backward ? "ROWS - 1 - n" : "n") ";\n\t\trow = &output[i * WIDTH];"
}

BEGIN {
	state = seed % 2147483646 + 1
	for (count = 0; count < 5; count++)
		below(2)
	short = seed % 5 == 0
	narrow = seed % 25 == 0
	width = narrow ? 4 : short ? 32 : one_of("48@100@256@512@777@1500") + 0
	repeats = narrow ? 16 : short ? 1 : between(3, 12)
	for (count = short ? 2 : between(1, 4); count; count--)
		steps = steps "\t\t\t" step() "\n"
	kinds_ns = seed >= 100000 ? choose_kinds() : 0
	rows = int(pass_ns / (width * repeats * step_ns + kinds_ns)) + 64
	backward = below(3) == 0
	triangular = !short && below(4) == 0
	threads = below(4) ? 0 : between(1, 3)
	scratch = one_of("row@row@shared_scratch@on_stack@__builtin_alloca((WIDTH + i % 4 * 2) * 8)")

	print "/* Seed " seed ". Kinds: rows" add_kinds() " */"
	print_helpers()
	print globals "\nvoid prepare(void)\n{\n" prepared "}\n"
	print "static " one_of("inline@__attribute__((noinline))") " unsigned long"
	print "fill(unsigned long *row, long i, unsigned long x)\n{"
	print "\tunsigned long on_stack[WIDTH], *scratch = " scratch ";"
	print "\tlong double extended = 1;\n\tdouble real = 1;\n"
	print "\tfor (long j = 1; j < WIDTH; j++) {\n\t\tx += row[j] + j;"
	print "\t\tfor (long k = 0; k < " (triangular ? "1 + i * " 2 * repeats " / ROWS" : repeats) "; k++) {"
	print steps "\t\t}\n\t\tscratch[j] = x;\n\t}"
	if (scratch != "row")
		print "\tfor (long j = 1; j < WIDTH; j++)\n\t\trow[j] ^= scratch[WIDTH - j];"
	print "\treturn x + (long)(real * 1e9) + (long)(extended * 1e12L);\n}\n"

	print "unsigned long nest(unsigned long pass, long skipped)\n{\n\tunsigned long carried = pass;"
	printf "%s", locals escapes
	print_head(below(3))
	print "\t\tunsigned long x = i + carried + total + input[0], *target = &row[3];\n"
	print "\t\t*(volatile unsigned long *)row = pass;\n\t\tstarted = ++n;\n\t\tx = fill(row, i, x);"
	printf "%s", body
	for (count = between(1, 4); count; count--)
		print "\t\tif (" rarely() ")\n\t\t\t" event()
	print "\t\t*target += x;\n\t}\n" ending "\treturn carried;\n}\n"
	print "const struct shape shape = { ROWS, WIDTH, " backward ", " \
		(below(3) ? 0 : between(300, 5000)) ", " threads ", " below(2) " };"
}
