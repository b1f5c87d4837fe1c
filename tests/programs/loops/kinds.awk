# SPDX-License-Identifier: MIT
# For generate.awk: what every iteration does beside filling its row.
# Each kind adds to these pieces of the source, and may use the row's number i and its result x:
#   globals   declarations
#   prepared  statements that run once, before the first pass
#   locals    declarations in nest()
#   escapes   statements before the loop, which keep locals out of registers
#   body      statements of each iteration
#   ending    statements after the loop, which print all that it has left

function each(statement) {
	body = body "\t\t" statement "\n"
}

function now_and_then(statement) {
	each("if (" rarely() ")\n\t\t\t" statement)
}

function finally(statement) {
	ending = ending "\t" statement "\n"
}

function once(statement) {
	prepared = prepared "\t" statement "\n"
}

function global(declaration) {
	globals = globals "static " declaration ";\n"
}

# The extra word is for print_digest(), which leaves out a partial one.
function array(type, name, count, inner) {
	global(type " " name "[" count " + 8]" inner)
	finally("print_digest(" name ", sizeof(" name "));")
}

# Declares a total, and returns how to name it.
function variable(place, type, name) {
	if (place == "histogram") {
		array(type, name, bins)
		return name "[(x >> 20) % " bins "]"
	}
	if (place == "global")
		global(type " " name)
	else
		locals = locals "\t" type " " name " = 0;\n"
	if (place == "stack")
		escapes = escapes "\tescape(&" name ");\n"
	finally("say_total(" name ");")
	return name
}

function add_total(name,    place, form, real, type, value, sum, where) {
	place = one_of("register@register@stack@global@histogram")
	form = one_of("count@sum@sum@real sum@real sum@extreme@real extreme@hash@follower@real follower")
	real = form ~ /real/
	bins = one_of("2@16@256@5000")
	type = real ? one_of("double@double@float@long double") : \
		      one_of("unsigned long@unsigned long@unsigned int@unsigned short")
	value = real ? "(" type ")((long)(x >> 24 & 0xfffff) - 500000) / 7" : "(" type ")(x >> 5)"
	detail(place " " form)
	sum = variable(place, type, name)
	if (form == "count") {
		each("if (x >> 12 & " one_of("1@7") ")\n\t\t\t" sum "++;")
	} else if (form == "hash") {
		each(sum " = " one_of(sum " * 31U + x@(" sum " ^ x) * 0x100000001b3UL") ";")
	} else if (form ~ /sum/) {
		each(sum " " one_of(real ? "+=@+=@-=" : "+=@+=@-=@^=@|=") " " value ";")
	} else if (form ~ /follower/) {
		# It keeps changing, and no warm-up finds it. Only a replay of its branch is right.
		where = variable(place, "long", name "_row")
		each("if (__builtin_expect((" type ")((x >> 24) % (i + 1)) > " sum ", " below(2) ")) {\n\t\t\t" \
		     sum " += 1;\n\t\t\t" where " " one_of("=@+=") " i;\n\t\t}")
	} else {
		where = variable(place, "long", name "_row")
		# An unsigned minimum that starts at 0 would never change.
		each("if (" value " " one_of(real ? "<@>@<=@>=" : ">@>=") " " sum ") {\n\t\t\t" \
		     sum " = " value ";\n\t\t\t" where " = i;\n\t\t}")
	}
	if (below(form ~ /follower/ ? 12 : 3) == 0)
		now_and_then(one_of("x += (long)" sum ";@say_total(" sum ");"))
	if (below(4) == 0)
		now_and_then(sum " = 0;")
}

function add_totals(    count) {
	for (count = one_of("1@1@2@3@4") + 0; count; count--)
		add_total("total" count)
}

function add_output(    count, way, buffer) {
	buffer = one_of("_IOFBF, 4096@_IOFBF, 4096@_IOFBF, 65536@_IOFBF, 200@_IOLBF, 4096@_IONBF, 0")
	global("const char text[] = \"The five boxing wizards jump quickly.\\n\"")
	global("char buffer[65536]")
	once("setvbuf(stdout, buffer, " buffer ");")
	once("dup2(STDOUT_FILENO, STDERR_FILENO);")
	for (count = between(1, 3); count; count--) {
		way = one_of("printf@printf@fputs@putchar@putc_unlocked@fwrite@fflush@stderr@write")
		detail(way)
		if (way == "printf")
			each(one_of("@x += ") "printf(\"%ld %lx %.3f\\n\", i, x >> (x & 63), (x & 0xffff) / 7.0);")
		else if (way == "fputs")
			each("fputs(text + x % sizeof(text), stdout);")
		else if (way == "putchar")
			each("putchar(text[x % (sizeof(text) - 1)]);")
		else if (way == "putc_unlocked")
			each("for (unsigned long j = x % 5; j < 6; j++)\n\t\t\t" \
			     one_of("@x += ") "putc_unlocked(text[(x + j) % (sizeof(text) - 1)], stdout);")
		else if (way == "fwrite")
			each(one_of("@x += ") "fwrite(text + x % 8, 1, (x >> 8) % 24, stdout);")
		else if (way == "fflush")
			each("printf(\"%lx\\n\", x);\n\t\tfflush(stdout);")
		else if (way == "stderr")
			each("if (x >> 7 & 1)\n\t\t\tfprintf(stderr, \"error %lx\\n\", x);\n\t\tputs(\"next\");")
		else
			each("x += write(STDOUT_FILENO, text + x % 8, 1 + (x >> 8) % 24);")
	}
	if (below(2))
		now_and_then(one_of("fflush(stdout);@fflush(NULL);@x += ftell(stdout);@" \
				    "x += lseek(STDOUT_FILENO, 0, SEEK_CUR);@fputs(text, stderr);"))
}

function add_allocation(    way, fate) {
	way = one_of("malloc@calloc@realloc")
	fate = one_of("freed at once@freed at once@kept@freed an iteration later@freed a pass later")
	detail(way)
	detail(fate)
	each("unsigned long words = 2 + (x >> 8) % " one_of("6@" width "@" 4 * width) ", *block;\n")
	# This is above the size from which glibc maps a block by itself.
	if (below(3) == 0)
		now_and_then("words = 20000;")
	if (way == "malloc") {
		each("block = malloc(words * 8);")
	} else if (way == "calloc") {
		each("block = calloc(words, 8);\n\t\tx += block[0] + block[words / 2] + block[words - 1];")
	} else {
		each("block = fill_block(malloc(words * 8), words, x);")
		each("words = 2 + words * (x >> 30 & 3) / 2;")
		each("block = realloc(block, words * 8);\n\t\tx += block[1];")
	}
	each("x += hash_block(fill_block(block, words, x));")
	if (fate == "freed at once") {
		each("free(block);")
	} else if (fate == "freed an iteration later") {
		global("unsigned long *previous")
		if (below(2))
			now_and_then("x += hash_block(previous);")
		each("free(previous);\n\t\tprevious = block;")
		finally("say(hash_block(previous));")
	} else {
		global("unsigned long *blocks[ROWS]")
		each("x += hash_block(blocks[i]);")
		each((fate == "kept" ? "" : "free(blocks[i]);\n\t\t") "blocks[i] = block;")
		if (below(2))
			now_and_then("x += hash_block(blocks[(i + ROWS - 1) % ROWS]);")
		finally("for (long index = 0; index < ROWS; index++)\n" \
			"\t\tcarried = carried * 3 + hash_block(blocks[index]);")
	}
}

function add_shared(name,    form, size, type, neighbour) {
	form = one_of("columns@columns@bytes@bits@fields@records@overlapping records")
	size = one_of("3@7@13@37@101")
	neighbour = "(i + " one_of("1@ROWS - 1") ") % ROWS"
	detail(form)
	if (form == "columns") {
		type = one_of("double@unsigned long@unsigned int@unsigned short")
		array(type, name, size, "[ROWS]")
		each("for (long j = 0; j < " size "; j++)\n\t\t\t" \
		     name "[j][i] " one_of("=@+=") " x >> j % 32 & 0xffff;")
		neighbour = "1][" neighbour
	} else if (form == "bytes") {
		array("unsigned char", name, "ROWS")
		# Half of the last form's stores leave the byte as it was.
		each(name "[i] " one_of("= x >> 9@+= x >> 9@= x >> 9 & 1") ";")
	} else if (form == "bits") {
		array("unsigned char", name, "ROWS / 8 + 1")
		each(name "[i / 8] ^= (x >> 9 & 1) << i % 8;")
		neighbour = neighbour " / 8"
	} else if (form == "fields") {
		# An inner loop reads one field of the records, of which each iteration writes another.
		array(one_of("unsigned long@unsigned int@unsigned char"), name, "ROWS", "[3]")
		each("for (long j = i % 7; j < ROWS; j += ROWS / " size " + 1)\n\t\t\t" \
		     "x += " name "[j][0] ^ " name "[j][2];")
		each(name "[i][1] += x >> 9;")
		now_and_then(name "[i][" one_of("0@2") "] = x;")
		neighbour = neighbour "][1"
	} else {
		array("unsigned char", name, "(ROWS + 2) * " size)
		each("memset(" name " + i * " size ", x >> 16, " \
		     (form == "records" ? size : "x % " 2 * size) ");")
		each("memcpy(" name " + i * " size " + 1, &x, " (size > 8 ? 8 : size - 1) ");")
		neighbour = neighbour " * " size
	}
	if (below(2))
		now_and_then("x += (long)" name "[" neighbour "];")
}

function add_sharing(    count) {
	for (count = between(1, 3); count; count--)
		add_shared("shared" count)
}

function add_files(    way) {
	way = one_of("fread@getc@read@pread")
	detail(way)
	once("make_files();")
	each("x += hash_by_" way "(file_name(" one_of("i@x >> 11") "));")
	if (below(3))
		now_and_then(one_of("rewrite_file@rewrite_file@remove_file") "(i + " between(1, 9) ");")
}

function detail(text) {
	details = details (details ? ", " : "") text
}

# Any seven seeds in a row have each kind alone, and two mixtures. Returns rough nanoseconds.
function choose_kinds(    count, number, turn, cost, costs) {
	count = split("files allocation totals sharing output", kind_names)
	split("6000 500 10 100 1000", costs)
	turn = seed % (count + 2) + 1
	for (number = 1; number <= count; number++)
		if (turn > count ? below(2) || number == 3 : number == turn)
			cost += chosen[kind_names[number]] = costs[number]
	return cost
}

# Returns their description.
function add_kinds(    number, name, text) {
	for (number = 1; number in kind_names; number++) {
		name = kind_names[number]
		if (!(name in chosen))
			continue
		details = ""
		if (name == "files") add_files()
		if (name == "allocation") add_allocation()
		if (name == "totals") add_totals()
		if (name == "sharing") add_sharing()
		if (name == "output") add_output()
		text = text "; " name " (" details ")"
	}
	return text
}
