// SPDX-License-Identifier: MIT
/* Looks at where a stopped thread is, and keeps the record of what the samples show. */
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "agent/gang/tracer/spin.h"
#include "agent/gang/tracer/tracer.h"

/* Of a process's last eight samples. A lock that is contended now and then stays below it. */
#define SAMPLES_THAT_SHOW_SPINNING 3

static bool is_in_use(const struct gang_record *record)
{
	const struct process *process;

	for_each_process(process)
		if (process->record == record)
			return true;
	return false;
}

/* The system calls of other programs have other numbers, and could not be restarted. */
static bool is_64_bit(pid_t pid)
{
	char ident[EI_NIDENT] = "";

	/* If it cannot be read, ptrace is refused too, and gives the better reason. */
	return !read_text(ident, sizeof(ident), "/proc/%d/exe", pid) ||
	       ident[EI_CLASS] == ELFCLASS64;
}

/* One that an earlier tracer began for the process, or else the next that is free. */
static struct gang_record *find_record(const struct process *process)
{
	struct gang_record *records = tracer.page->records, *record;

	for (record = records; record < records + GANG_RECORDS; record++)
		if (record->pid == process->pid && record->run == process->run)
			return record;
	for (int tried = 0; tried < GANG_RECORDS; tried++) {
		record = &records[tracer.page->next_record++ % GANG_RECORDS];
		if (is_in_use(record))
			continue;
		*record = (struct gang_record){
			.run = process->run,
			.outcome = is_64_bit(process->pid) ? GANG_COMPUTES : GANG_NOT_64_BIT,
		};
		process_name(process->pid, record->name);
		__atomic_store_n(&record->pid, process->pid, __ATOMIC_RELEASE);
		return record;
	}
	return NULL;
}

bool sample_prepare(struct process *process)
{
	process->record = process->record ?: find_record(process);
	return process->record && process->record->outcome != GANG_NOT_64_BIT;
}

static bool spins_at(pid_t tid, uintptr_t address)
{
	uintptr_t page = address & PAGE_MASK;
	/* The page before may not be mapped. The one after only shortens the read. */
	const uintptr_t starts[] = { address - SPIN_REACH, MAX(address - SPIN_REACH, page) };
	uint8_t code[2 * SPIN_REACH];

	for (size_t index = 0; index < ARRAY_SIZE(starts); index++) {
		struct iovec remote = { (void *)starts[index], sizeof(code) };
		ssize_t size = process_vm_readv(tid, &(struct iovec){ code, sizeof(code) }, 1,
						&remote, 1, 0);

		if (size > (ssize_t)(address - starts[index]))
			return code_spins(code, size, address - starts[index]);
	}
	return false;
}

static void name_library(struct gang_record *record, uintptr_t address)
{
	char path[32], *line = NULL, *rest;
	size_t capacity = 0;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%d/maps", record->pid);
	maps = fopen(path, "re");
	if (!maps)
		return;
	while (getline(&line, &capacity, maps) > 0) {
		if (address < strtoull(line, &rest, 16) || address >= strtoull(rest + 1, NULL, 16))
			continue;
		rest = strchrnul(line, '/');
		snprintf(record->library, sizeof(record->library), "%.*s", (int)strcspn(rest, "\n"),
			 rest);
		break;
	}
	free(line);
	fclose(maps);
}

static void admit(struct process *process, uintptr_t address)
{
	process->member.spins = true;
	tracer.changed_ns = tracer.ticked_ns;
	record_outcome(process->record, GANG_NO_RIVAL);
	name_library(process->record, address);
	turn_trial_add_process(&tracer.trial);
}

void sample_take(struct thread *thread, const struct user_regs_struct *registers)
{
	struct process *process = thread->process;
	bool yields = registers->orig_rax == SYS_sched_yield, spinning;

	process->calm_samples++;
	/* One that was woken or has yielded is found waiting in the kernel, at no cost. */
	if ((long)registers->orig_rax >= 0 && process_is_starved(process))
		return;
	spinning = yields || spins_at(thread->tid, registers->rip);
	process->spin_history = process->spin_history << 1 | spinning;
	if (spinning) {
		thread->has_spun = true;
		process->calm_samples = 0;
		process->record->spin_ns += process->unsampled_ns;
	}
	process->unsampled_ns = 0;
	if (process->member.spins) {
		tracer.measure.samples++;
		tracer.measure.spinning += spinning;
	} else if (spinning && !yields &&
		   __builtin_popcount(process->spin_history) >= SAMPLES_THAT_SHOW_SPINNING) {
		admit(process, registers->rip);
	}
}
