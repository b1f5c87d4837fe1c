// SPDX-License-Identifier: MIT
/* Prints what a process knows of how it was started, and last whether the hook is in it. */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

/* As Go's runtime finds it. */
static unsigned long page_size_after(char **environment)
{
	const Elf64_auxv_t *entry;

	while (*environment++)
		;
	for (entry = (void *)environment; entry->a_type && entry->a_type != AT_PAGESZ; entry++)
		;
	return entry->a_un.a_val;
}

int main(int argc, char **argv)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	const char *state = "plain";
	char text[4096] = "";

	prctl(PR_GET_NAME, text);
	printf("%s %s %lu\n", text, (char *)getauxval(AT_EXECFN), page_size_after(environ));
	for (int index = 0; index < argc; index++)
		printf("<%s>\n", argv[index]);
	for (char **variable = environ; *variable; variable++)
		if (strncmp(*variable, "LD_AUDIT=", 9) && strncmp(*variable, "_=", 2))
			puts(*variable);
	while (maps && fgets(text, sizeof(text), maps))
		if (strstr(text, "libcorelend-hook"))
			state = "hooked";
	puts(state);
	return !maps || fclose(maps);
}
