/* SPDX-License-Identifier: MIT */
/* The program's own libgomp: the one that it would have loaded, had ours not come first. */
#ifndef CORELEND_OMP_LIBGOMP_H
#define CORELEND_OMP_LIBGOMP_H

#include <link.h>
#include <stdbool.h>

/**
 * struct libgomp - see above
 * @handle: from dlopen(), or NULL if the machine has none
 *
 * The other members are its omp_* functions of the same names.
 */
struct libgomp {
	void *handle;
	int (*get_active_level)(void);
	int (*get_dynamic)(void);
	int (*get_level)(void);
	int (*get_max_active_levels)(void);
	int (*get_max_threads)(void);
	int (*get_proc_bind)(void);
	int (*get_thread_limit)(void);
	void (*set_dynamic)(int permitted);
};

extern struct libgomp libgomp;

/**
 * struct libgomp_export - a function of the stand-in
 * @name: by which the list is sorted
 * @version: of the symbol
 * @is_later: the libgomp of the build lacks it
 */
struct libgomp_export {
	const char *name, *version;
	bool is_later;
};

extern const struct libgomp_export libgomp_exports[];
extern const size_t libgomp_export_count;

/* Loads it, and sends every call there. False if it is none of GCC's, and so cannot be tuned. */
bool libgomp_load(void);

/* Sends the program's calls of @name to @hook, having set *@original to libgomp's function. */
void libgomp_divert(const char *name, void *hook, void **original);

#endif
