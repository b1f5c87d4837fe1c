// SPDX-License-Identifier: MIT
/*
 * The ring has one reader. A vacant slot holds the position that it awaits, and an event takes it
 * by one compare-and-swap, so there is no moment at which a slot is reserved but unwritten.
 */
#include "lib/trace/writer.h"

#include <dlfcn.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>

#include "lib/base/clock.h"

/* The recorder empties a small part of the ring in this time. */
#define FULL_RING_WAIT_NS (200 * MICROSECOND)

struct recording *recording;
uint64_t loaded_ns;

/* The subject that this process records. Its page is zeroed in the child of any kind of fork. */
static uint32_t *claimed;
static __thread bool is_first_thread;

/* No slot before this position is vacant. */
static uint64_t hint;

static char executable[PATH_MAX];

static const char *find_variable(char **environment)
{
	for (; *environment; environment++) {
		const char *name = RECORDING_VARIABLE "=", *text = *environment;

		for (; *name && *name == *text; name++)
			text++;
		if (!*name)
			return text;
	}
	return "";
}

static bool attach(const char *address)
{
	uint64_t number = take_hexadecimal(&address), token = take_hexadecimal(&address);
	long segment = token ? SYSCALL(shmat, number) : -1, page = -1;

	if (segment < 0)
		return false;
	if (((struct recording *)segment)->token == token)
		page = SYSCALL(mmap, 0, PAGE_BYTES, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1);
	if (page < 0 || SYSCALL(madvise, page, PAGE_BYTES, MADV_WIPEONFORK)) {
		SYSCALL(shmdt, segment);
		return false;
	}
	claimed = (uint32_t *)page;
	recording = (struct recording *)segment;
	return true;
}

/* Runs before every other constructor, libc's and a sanitizer's too, and so can use neither. */
__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
	if (!attach(find_variable(environment)))
		return;
	SYSCALL(readlink, "/proc/self/exe", executable, sizeof(executable) - 1);
	take_over_coverage();
	loaded_ns = monotonic_ns_nolibc();
}

bool writer_claim(enum subject subject)
{
	uint32_t none = 0;

	if (!recording || !(recording->wanted & subject))
		return false;
	if (!__atomic_load_n(&recording->subject, __ATOMIC_RELAXED) &&
	    __atomic_compare_exchange_n(&recording->subject, &none, subject, false,
					__ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
		/* The recorder reads both after the first event, which writer_emit() releases. */
		recording->owner = SYSCALL(getpid, 0);
		*claimed = subject;
		is_first_thread = true;
	}
	return *claimed == subject;
}

bool writer_is_recorded(enum subject subject)
{
	return is_first_thread && *claimed == subject;
}

void writer_note(enum omission omission)
{
	if (recording && !(__atomic_load_n(&recording->omissions, __ATOMIC_RELAXED) & omission))
		__atomic_fetch_or(&recording->omissions, omission, __ATOMIC_RELAXED);
}

void writer_omit(enum subject subject)
{
	/* Once the recording has ended, the recorded thread itself comes here. */
	if (!recording || !(recording->wanted & subject) || !recorder_listens(recording))
		return;
	if (recording->subject == subject)
		writer_note(*claimed ? OMITTED_THREAD : OMITTED_PROCESS);
	else
		writer_note(subject == SUBJECT_CALLS ? OMITTED_CALLS : OMITTED_PROCESS);
}

bool writer_wait(const void *word, uint32_t value, long time_ns)
{
	const struct timespec timeout = { .tv_nsec = time_ns };

	if (!recorder_listens(recording))
		return false;
	SYSCALL(futex, word, FUTEX_WAIT, value, &timeout);
	return true;
}

void writer_emit(enum event event, uint64_t payload)
{
	uint64_t word = (uint64_t)event << PAYLOAD_BITS | (payload & PAYLOAD_MASK);

	/* A signal handler may have forked since the caller looked. */
	for (uint64_t position = __atomic_load_n(&hint, __ATOMIC_RELAXED); *claimed;) {
		/* Vacant slots before their count; pairs with drain() in the recorder. */
		uint64_t consumed = __atomic_load_n(&recording->consumed, __ATOMIC_ACQUIRE), vacant;

		position = vacant = larger(position, consumed);
		if (position - consumed >= RING_EVENTS) {
			if (!writer_wait(&recording->consumed, consumed, FULL_RING_WAIT_NS))
				*claimed = 0;
		} else if (__atomic_compare_exchange_n(&recording->ring[position++ % RING_EVENTS],
						       &vacant, word, false, __ATOMIC_RELEASE,
						       __ATOMIC_RELAXED)) {
			__atomic_store_n(&hint, position, __ATOMIC_RELAXED);
			return;
		}
	}
}

static void emit_text(const char *text)
{
	while (*text) {
		uint64_t bytes = 0;

		for (int shift = 0; shift < PAYLOAD_BITS && *text; shift += 8)
			bytes |= (uint64_t)(unsigned char)*text++ << shift;
		writer_emit(EVENT_TEXT, bytes);
	}
}

uintptr_t writer_name_file(const void *code, bool is_loading)
{
	static char directory[PATH_MAX / 2];
	struct dl_find_object found;
	bool in_file = !_dl_find_object((void *)code, &found);
	const char *name = in_file ? found.dlfo_link_map->l_name : "generated";

	/* The recorder may be in another directory. */
	if (is_loading && *name && *name != '/' &&
	    SYSCALL(getcwd, directory, sizeof(directory)) > 0) {
		emit_text(directory);
		emit_text("/");
	}
	emit_text(*name ? name : executable);
	writer_emit(EVENT_FILE, !*name);
	return in_file ? found.dlfo_link_map->l_addr : 0;
}
