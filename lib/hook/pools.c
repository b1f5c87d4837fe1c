// SPDX-License-Identifier: MIT
/* Recognises the libraries that keep pools of threads, and hands them to the pools runtime. */
#include <dlfcn.h>

#include "lib/base/arch_x86_64.h"
#include "lib/client/text.h"
#include "lib/hook/hook.h"
#include "lib/hook/library.h"
#include "lib/hook/thunks.h"

/* Names are kept in arrays, since every process would pay for relocating pointers to them. */
#define NAME_BYTES 48
#define KIND_SYMBOL(kind, symbol) symbol,
#define SYMBOL_TEXT(symbol) #symbol,

static const char kind_symbols[][NAME_BYTES] = { FOR_EACH_HOOK_KIND(KIND_SYMBOL) };
static const char symbol_names[][NAME_BYTES] = { FOR_EACH_HOOK_SYMBOL(SYMBOL_TEXT) };

typedef void constructor(int count, char **arguments, char **environment);

/**
 * union record - a library, and what only the hook knows of it
 * @library: what the runtime sees
 * @object: its symbols
 * @constructors: its own, which the loader no longer finds
 * @constructor_count: how many
 * @init: the function of DT_INIT, for a library that has no DT_INIT_ARRAY
 * @replacement: the array of one that the loader finds instead
 */
union record {
	struct {
		struct hook_library library;
		struct object object;
		constructor *const *constructors;
		size_t constructor_count;
		constructor *init;
		const void *replacement;
	};
	char bytes[RECORD_BYTES];
};

_Static_assert(sizeof(union record) == RECORD_BYTES && HOOK_LIBRARIES == THUNK_LIBRARIES &&
		       HOOK_SYMBOL_COUNT < THUNKS_EACH &&
		       offsetof(union record, library.redirects) == FIRST_REDIRECT &&
		       sizeof(struct hook_redirect) == REDIRECT_BYTES,
	       "thunks.h is right");

#pragma GCC visibility push(hidden)
extern const char pools_thunks[HOOK_LIBRARIES][THUNKS_EACH][THUNK_BYTES];
union record pools_records[HOOK_LIBRARIES] __attribute__((section(".rarely_used")));
void pools_construct(int count, char **arguments, char **environment, union record *record);
#pragma GCC visibility pop

/* Whose each record is. Apart from them, so that most processes never touch their pages. */
static const struct link_map *owners[HOOK_LIBRARIES];

static void *find(const struct hook_library *library, const char *name)
{
	void *address = object_address(&pools_records[library->index].object, name);
	size_t thunk = ((uintptr_t)address - (uintptr_t)pools_thunks[library->index]) / THUNK_BYTES;

	return thunk < HOOK_SYMBOL_COUNT ? library->redirects[thunk].original : address;
}

static bool is_named(const char *name, Elf64_Word type, const void *sought)
{
	return text_equal(name, sought);
}

static bool imports(const struct hook_library *library, const char *name)
{
	return object_any_reference(&pools_records[library->index].object, TO_OWN_SYMBOL, is_named,
				    name);
}

/* Where libc keeps this thread's pending dlerror(), which any further call would discard. */
static void **find_pending_error(int *error_number)
{
	const Elf64_Sym *known = object_symbol(&libc, "errno");
	const Elf64_Sym *sought = object_symbol(&libc, "__libc_dlerror_result");

	if (!known || !sought)
		return NULL;
	return (void **)((char *)error_number - known->st_value + sought->st_value);
}

/* By libc's own function: a wrapper of it may not have been constructed yet. */
static void *load_runtime(void)
{
	void *(*open)(Lmid_t, const char *, int) = object_address(&libc, "dlmopen");
	const char *found = files_find(POOLS_RUNTIME);
	const struct link_map *map;
	struct object runtime;
	char *path;

	if (!open || !found)
		return NULL;
	/* Loading it calls files_find() again. */
	path = __builtin_alloca(text_length(found) + 1);
	copy_bytes(path, found, text_length(found) + 1);
	map = open(LM_ID_BASE, path, RTLD_NOW | RTLD_NODELETE);
	return map && object_read(&runtime, map) ? object_address(&runtime, "corelend_pools_add") :
						   NULL;
}

static void add_to_runtime(struct hook_library *library, char **environment)
{
	int *(*errno_location)(void) = object_address(&libc, "__errno_location");
	char *(*take_error)(void) = object_address(&libc, "dlerror");
	static typeof(corelend_pools_add) *add;
	void **pending, *saved_error = NULL;
	int saved_errno;

	if (!errno_location || !take_error)
		return;
	saved_errno = *errno_location();
	pending = find_pending_error(errno_location());
	if (pending) {
		saved_error = *pending;
		*pending = NULL;
	}
	if (!add)
		add = load_runtime();
	if (add)
		add(library, environment);
	/* The second call frees the message. */
	while (take_error())
		;
	if (pending)
		*pending = saved_error;
	*errno_location() = saved_errno;
}

void pools_construct(int count, char **arguments, char **environment, union record *record)
{
	for (size_t index = 0; index < record->constructor_count; index++)
		record->constructors[index](count, arguments, environment);
	if (libc.map)
		add_to_runtime(&record->library, environment);
}

/* The loader reads these entries only when it constructs the library, and never relocates them. */
static bool take_constructors(union record *record)
{
	const struct object *object = &record->object;
	Elf64_Dyn *array = object_entry(object, DT_INIT_ARRAY);
	Elf64_Dyn *size = object_entry(object, DT_INIT_ARRAYSZ);
	Elf64_Dyn *init = object_entry(object, DT_INIT);
	Elf64_Addr base = object->map->l_addr;

	record->replacement = pools_thunks[record->library.index][THUNKS_EACH - 1];
	if (array && size) {
		record->constructors = (void *)(base + array->d_un.d_ptr);
		record->constructor_count = size->d_un.d_val / sizeof(constructor *);
		array->d_un.d_ptr = (uintptr_t)&record->replacement - base;
		size->d_un.d_val = sizeof(record->replacement);
	} else if (init) {
		record->init = (constructor *)(base + init->d_un.d_ptr);
		record->constructors = &record->init;
		record->constructor_count = 1;
		init->d_un.d_ptr = (uintptr_t)record->replacement - base;
	}
	return record->constructors;
}

static void redirect_symbols(union record *record)
{
	for (size_t symbol = 0; symbol < HOOK_SYMBOL_COUNT; symbol++) {
		void *original = object_address(&record->object, symbol_names[symbol]);

		record->library.redirects[symbol] = (struct hook_redirect){ original, original,
									    &record->library };
		if (original)
			object_redirect(&record->object, symbol_names[symbol], original,
					pools_thunks[record->library.index][symbol]);
	}
}

/* In rotation: at exit the loader closes libraries that other threads may still be calling. */
static union record *vacant_record(void)
{
	static unsigned int next;

	for (unsigned int tried = 0; tried < HOOK_LIBRARIES; tried++) {
		unsigned int index = next++ % HOOK_LIBRARIES;

		if (!owners[index])
			return &pools_records[index];
	}
	return NULL;
}

static void take_library(const struct object *object, enum hook_kind kind)
{
	union record *record = vacant_record();

	if (!record || !object->has_writable_entries || !object_unprotect(object))
		return;
	fill_bytes(record, 0, sizeof(*record));
	record->object = *object;
	record->library.kind = kind;
	record->library.index = record - pools_records;
	record->library.map = object->map;
	record->library.segments = object->segments;
	record->library.segment_count = object->segment_count;
	record->library.find = find;
	record->library.imports = imports;
	if (take_constructors(record)) {
		redirect_symbols(record);
		owners[record->library.index] = object->map;
	}
	object_protect(object);
}

void pools_open(const struct object *object)
{
	/* The program's own calls do not go through its symbols. */
	if (!object->map->l_prev)
		return;
	for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++) {
		if (object_symbol(object, kind_symbols[kind])) {
			take_library(object, kind);
			return;
		}
	}
}

void pools_close(const struct link_map *map)
{
	for (unsigned int index = 0; index < HOOK_LIBRARIES; index++)
		if (owners[index] == map)
			owners[index] = NULL;
}
