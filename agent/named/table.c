// SPDX-License-Identifier: MIT
#include "agent/named/table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "agent/fd/channel_lock.h"
#include "agent/gang/gang.h"
#include "common/cgroup.h"
#include "common/knobs.h"
#include "common/to_json.h"

#define MOST_NAMES 4096

/* Ends the walk up a tree whose numbers are being reused meanwhile. */
#define MOST_ANCESTORS 64

static TAILQ_HEAD(, name_entry) entries = TAILQ_HEAD_INITIALIZER(entries);
static unsigned int entry_count;

static const struct name_entry all_entry = { .label = "all", .configured = true };
static bool names_all;

static char refusal[2 * NAME_LABEL_SIZE + 128];

#define refuse(...) (snprintf(refusal, sizeof(refusal), __VA_ARGS__), refusal)

#define for_each_entry(entry)                                                  \
	for (struct name_entry * (entry) = TAILQ_FIRST(&entries), *next_entry; \
	     (entry) && (next_entry = TAILQ_NEXT(entry, link), true); (entry) = next_entry)

static void remove_entry(struct name_entry *entry)
{
	TAILQ_REMOVE(&entries, entry, link);
	entry_count--;
	if (entry->pidfd >= 0)
		close(entry->pidfd);
	free(entry);
}

static struct name_entry *find_entry(const struct corelend_name *name)
{
	for_each_entry(entry)
		if (name_equal(&entry->name, name))
			return entry;
	return NULL;
}

static pid_t parent_of(pid_t pid)
{
	unsigned long parent = 0;

	process_status_numbers(pid, "PPid", &parent, 1);
	return parent;
}

/* Returns why the process and its descendants are never named, or NULL. */
static const char *exempts_tree(pid_t pid)
{
	if (pid == getpid())
		return "is the agent, or one of its helpers";
	/* The second finds the runs of a local agent that is older than this one. */
	if (gang_has_root(pid) || process_is_command(pid))
		return "is under \"corelend run\", which tunes it already";
	return NULL;
}

/* Returns as exempts_tree(), for any ancestor. Sets *@closest to the nearest one that is named. */
static const char *walk_ancestors(pid_t pid, const struct name_entry **closest)
{
	const char *exemption = NULL;

	*closest = NULL;
	for (int step = 0; pid > 1 && !exemption && step < MOST_ANCESTORS; step++) {
		exemption = exempts_tree(pid);
		for_each_entry(entry)
			if (!*closest && entry->pid == pid && !pidfd_has_ended(entry->pidfd))
				*closest = entry;
		pid = parent_of(pid);
	}
	return exemption;
}

static bool has_real_time_thread(pid_t pid)
{
	struct pid_list threads = process_threads(pid);
	bool found = false;

	for (size_t index = 0; index < threads.count && !found; index++)
		found = thread_is_real_time(threads.pids[index]);
	free(threads.pids);
	return found;
}

/* The module enforces these too. Returns NULL, or what the process is. */
static const char *open_process(struct name_entry *entry)
{
	const struct name_entry *closest;
	unsigned long threads = 0, size_kb;

	entry->pid = strtol(entry->name.text, NULL, 10);
	entry->pidfd = pidfd_open(entry->pid, 0);
	if (entry->pidfd < 0 && (errno == EINVAL || errno == ENOENT))
		return "is a thread: give the ID of its process";
	if (entry->pidfd < 0 && errno != ESRCH)
		return "cannot be opened: the agent has no descriptors or memory left";
	if (entry->pidfd < 0 || pidfd_has_ended(entry->pidfd))
		return "does not exist, or has exited";
	if (entry->pid == 1)
		return "is init, which is never tuned: for everything else, use corelend-agent --all";
	/* A main thread that has ended before the others has no memory either. */
	process_status_numbers(entry->pid, "Threads", &threads, 1);
	if (threads == 1 && !process_status_numbers(entry->pid, "VmSize", &size_kb, 1))
		return "is a kernel thread, which is never tuned";
	if (has_real_time_thread(entry->pid))
		return "has a real-time thread, and so is never tuned";
	return walk_ancestors(entry->pid, &closest);
}

static const char *add_entry(const struct corelend_name *name,
			     const struct corelend_settings *settings, bool configured)
{
	struct name_entry *entry = entry_count < MOST_NAMES ? malloc(sizeof(*entry)) : NULL;
	const char *obstacle = NULL;

	if (!entry)
		return entry_count < MOST_NAMES ? OUT_OF_MEMORY : "it has too many names already";
	*entry = (struct name_entry){
		.name = *name, .settings = *settings, .configured = configured, .pidfd = -1
	};
	name_label(name, entry->label);
	if (name->kind == CORELEND_NAME_PROCESS)
		obstacle = open_process(entry);
	if (configured)
		TAILQ_INSERT_TAIL(&entries, entry, link);
	else
		TAILQ_INSERT_HEAD(&entries, entry, link);
	entry_count++;
	if (!obstacle)
		return NULL;
	obstacle = refuse("%s %s", entry->label, obstacle);
	remove_entry(entry);
	return obstacle;
}

void table_configure(const struct configuration *configuration)
{
	names_all = configuration->all;
	for_each_entry(entry)
		if (entry->configured)
			remove_entry(entry);
	for (size_t index = 0; index < configuration->names.count; index++) {
		const char *obstacle = add_entry(&configuration->names.all[index],
						 &(struct corelend_settings){ 0 }, true);

		if (obstacle)
			agent_log("a name in [attach] is not used: %s", obstacle);
	}
}

const char *table_add(const struct corelend_name *name, const struct corelend_settings *settings)
{
	struct name_entry *entry;

	table_prune();
	entry = find_entry(name);
	if (!entry || entry->configured)
		return add_entry(name, settings, false);
	entry->settings = *settings;
	return NULL;
}

const char *table_remove(const struct corelend_name *name)
{
	const struct name_entry *cover = NULL;
	char label[NAME_LABEL_SIZE];
	struct name_entry *entry;

	table_prune();
	entry = find_entry(name);
	if (entry && entry->configured)
		return refuse("%s is named in agent.conf: remove it there, and reload the agent",
			      entry->label);
	if (entry) {
		remove_entry(entry);
		return NULL;
	}
	if (name->kind == CORELEND_NAME_PROCESS)
		cover = table_match(strtol(name->text, NULL, 10));
	if (cover)
		return refuse(
			"%s is named only as part of %s: to exempt it, attach it with --set gang=off",
			name_label(name, label), cover->label);
	return refuse("%s is not named: see corelend attach --list", name_label(name, label));
}

bool table_prune(void)
{
	for_each_entry(entry)
		if (entry->pid && pidfd_has_ended(entry->pidfd))
			remove_entry(entry);
	return names_all || entry_count;
}

void table_clear(void)
{
	names_all = false;
	for_each_entry(entry)
		remove_entry(entry);
}

static const struct name_entry *match_cgroup(pid_t pid)
{
	const struct name_entry *closest = NULL;
	char membership[CGROUP_MEMBERSHIP_SIZE] = "";
	size_t deepest = 0;

	for_each_entry(entry) {
		size_t depth;

		if (entry->pid)
			continue;
		if (!*membership &&
		    !read_text(membership, sizeof(membership), "/proc/%d/cgroup", pid))
			break;
		depth = name_depth(&entry->name, membership);
		if (depth > deepest) {
			deepest = depth;
			closest = entry;
		}
	}
	return closest;
}

const struct name_entry *table_match(pid_t pid)
{
	const struct name_entry *closest;

	if (pid == 1 || walk_ancestors(pid, &closest))
		return NULL;
	closest = closest ?: match_cgroup(pid) ?: names_all ? &all_entry : NULL;
	/* The module does not check this for a client that has a channel. */
	return closest && !has_real_time_thread(pid) ? closest : NULL;
}

static json_t *entry_to_json(const struct name_entry *entry)
{
	char knobs[KNOBS_TEXT_SIZE] = "", value[KNOB_VALUE_SIZE];
	size_t used = 0;

	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++)
		if (knob_is_fixed(&entry->settings, knob))
			used += snprintf(knobs + used, sizeof(knobs) - used, "%s%s=%s",
					 used ? " " : "", knob_name(knob),
					 knob_format(&entry->settings.knobs, knob, value));
	return json_pack("{s:o, s:s, s:b}", "name", text_to_json(entry->label), "knobs", knobs,
			 "configured", entry->configured);
}

json_t *table_to_json(void)
{
	json_t *names = json_array();

	table_prune();
	for_each_entry(entry)
		json_array_append_new(names, entry_to_json(entry));
	if (names_all)
		json_array_append_new(names, entry_to_json(&all_entry));
	return json_pack("{s:o}", "names", names);
}
