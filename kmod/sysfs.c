// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/corelend. Counts come straight from the channel, so they need no running agent. */
#include "sysfs.h"

#include <corelend/netlink.h>
#include <linux/sysfs.h>

#include "idle.h"
#include "lease.h"

static const char *const backend_names[] = { CORELEND_BACKEND_NAMES };
static const char *const capacity_names[] = { CORELEND_CAPACITY_NAMES };
static const char *const placement_names[] = { CORELEND_PLACEMENT_NAMES };
static const char *const dispatch_names[] = { CORELEND_DISPATCH_NAMES };

static struct kobject *root_directory, *clients_directory;

static DEFINE_SPINLOCK(tasks_lock);
static char tasks_text[CORELEND_TASKS_TEXT_SIZE];

static struct corelend_client *client_of(struct kobject *kobject)
{
	return container_of(kobject, struct corelend_client, kobject);
}

static struct corelend_decision decision_of(struct kobject *kobject)
{
	struct corelend_client *client = client_of(kobject);
	struct corelend_decision decision;

	spin_lock(&client->record_lock);
	decision = client->record.decision;
	spin_unlock(&client->record_lock);
	return decision;
}

static unsigned int add_thread(const struct task_struct *thread, struct cpumask *cpus)
{
	if (thread && cpus)
		cpumask_or(cpus, cpus, &thread->cpus_mask);
	return !!thread;
}

/*
 * Counts the threads that hold a slot, and adds the CPUs that they may use to @cpus, if given.
 * Until one of them has claimed a slot, the oldest thread stands for the program.
 */
static unsigned int count_threads(struct corelend_client *client, struct cpumask *cpus)
{
	const struct corelend_process *process = &client->process;
	u32 slots = corelend_channel_slots(&client->channel);
	unsigned int count = 0;

	if (!client->channel.file)
		return corelend_process_count_threads(process, cpus);
	rcu_read_lock();
	for (u32 index = 0; index < slots; index++) {
		struct corelend_slot slot;

		corelend_channel_read(&client->channel, index, &slot);
		if (!(slot.flags & CORELEND_TASK_WORKER))
			count += add_thread(corelend_process_slot_task(process, &slot), cpus);
	}
	if (!count)
		count = add_thread(corelend_process_any_thread(process), cpus);
	rcu_read_unlock();
	return count;
}

static ssize_t threads_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	u32 limit = decision_of(kobject).knobs.threads;

	return sysfs_emit(text, "%u\n", limit ?: count_threads(client_of(kobject), NULL));
}

static ssize_t cpus_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	cpumask_var_t cpus;
	ssize_t length;

	if (!zalloc_cpumask_var(&cpus, GFP_KERNEL))
		return -ENOMEM;
	count_threads(client_of(kobject), cpus);
	cpumask_and(cpus, cpus, cpu_online_mask);
	length = sysfs_emit(text, "%*pbl\n", cpumask_pr_args(cpus));
	free_cpumask_var(cpus);
	return length;
}

static ssize_t lent_cpus_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	struct corelend_decision decision = decision_of(kobject);
	DECLARE_BITMAP(lent, CORELEND_MAX_CPUS);

	bitmap_from_arr64(lent, decision.lent_cpus.words, CORELEND_MAX_CPUS);
	return sysfs_emit(text, "%*pbl\n", CORELEND_MAX_CPUS, lent);
}

static ssize_t backend_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	u32 backend = decision_of(kobject).knobs.backend;

	return sysfs_emit(text, "%s\n", backend_names[backend ?: CORELEND_BACKEND_DEFAULT]);
}

static ssize_t budget_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	return sysfs_emit(text, "%u\n", decision_of(kobject).knobs.budget);
}

static ssize_t capacity_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	return sysfs_emit(text, "%s\n", capacity_names[decision_of(kobject).knobs.capacity]);
}

static ssize_t placement_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	return sysfs_emit(text, "%s\n", placement_names[decision_of(kobject).knobs.placement]);
}

static ssize_t workers_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	return sysfs_emit(text, "%u\n", decision_of(kobject).knobs.workers);
}

static ssize_t dispatch_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	return sysfs_emit(text, "%s\n", dispatch_names[decision_of(kobject).knobs.dispatch]);
}

static ssize_t reason_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	struct corelend_client *client = client_of(kobject);
	ssize_t length;

	spin_lock(&client->record_lock);
	length = sysfs_emit(text, "%s\n", client->record.reason);
	spin_unlock(&client->record_lock);
	return length;
}

/* A file that shows the member of struct corelend_counts at @offset, summed over the slots. */
struct count_file {
	struct kobj_attribute file;
	size_t offset;
};

static ssize_t count_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	const struct corelend_pinned_channel *channel = &client_of(kobject)->channel;
	size_t offset = container_of(file, struct count_file, file)->offset;
	u32 slots = corelend_channel_slots(channel);
	u64 total = 0;

	for (u32 index = 0; index < slots; index++) {
		struct corelend_slot slot;

		corelend_channel_read(channel, index, &slot);
		total += *(u64 *)((char *)&slot.counts + offset);
	}
	return sysfs_emit(text, "%llu\n", total);
}

#define PRIVATE_FILE(name) __ATTR_RO_MODE(name, 0400)
#define COUNT_FILE(name) __ATTR(name, 0400, count_show, NULL)
#define COUNT(member) offsetof(struct corelend_counts, member)

static struct kobj_attribute backend_file = PRIVATE_FILE(backend);
static struct kobj_attribute budget_file = PRIVATE_FILE(budget);
static struct kobj_attribute capacity_file = PRIVATE_FILE(capacity);
static struct kobj_attribute threads_file = PRIVATE_FILE(threads);
static struct kobj_attribute placement_file = PRIVATE_FILE(placement);
static struct kobj_attribute workers_file = PRIVATE_FILE(workers);
static struct kobj_attribute dispatch_file = PRIVATE_FILE(dispatch);
static struct kobj_attribute cpus_file = PRIVATE_FILE(cpus);
static struct kobj_attribute lent_cpus_file = PRIVATE_FILE(lent_cpus);
static struct kobj_attribute reason_file = PRIVATE_FILE(reason);
static struct count_file commits_count = { COUNT_FILE(commits), COUNT(commits) };
static struct count_file aborts_count = { COUNT_FILE(aborts), COUNT(aborts) };
static struct count_file hardware_aborts_count = { COUNT_FILE(hardware_aborts),
						   COUNT(hardware_aborts) };
static struct count_file progress_count = { COUNT_FILE(progress), COUNT(progress) };
static struct count_file calls_count = { COUNT_FILE(calls), COUNT(calls) };
static struct count_file calls_dispatched_count = { COUNT_FILE(calls_dispatched),
						    COUNT(calls_dispatched) };
static struct count_file calls_committed_count = { COUNT_FILE(calls_committed),
						   COUNT(calls_committed) };

static struct attribute *client_files[] = {
	&backend_file.attr,
	&budget_file.attr,
	&capacity_file.attr,
	&threads_file.attr,
	&placement_file.attr,
	&workers_file.attr,
	&dispatch_file.attr,
	&cpus_file.attr,
	&lent_cpus_file.attr,
	&reason_file.attr,
	&commits_count.file.attr,
	&aborts_count.file.attr,
	&hardware_aborts_count.file.attr,
	&progress_count.file.attr,
	&calls_count.file.attr,
	&calls_dispatched_count.file.attr,
	&calls_committed_count.file.attr,
	NULL,
};

static const struct attribute_group client_group = { .attrs = client_files };

const struct attribute_group *corelend_client_groups[] = { &client_group, NULL };

/**
 * corelend_sysfs_add_client() - show a client's directory
 * @client: with its channel pinned
 *
 * Return: 0 or a negative errno.
 */
int corelend_sysfs_add_client(struct corelend_client *client)
{
	int error = kobject_add(&client->kobject, clients_directory, "%d", client->pid);

	if (error)
		return error;
	error = sysfs_groups_change_owner(&client->kobject, corelend_client_groups, client->owner,
					  GLOBAL_ROOT_GID);
	if (error)
		kobject_del(&client->kobject);
	return error;
}

static ssize_t agent_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	pid_t pid = corelend_lease_agent();

	return pid < 0 ? sysfs_emit(text, "none\n") : sysfs_emit(text, "%d\n", pid);
}

static ssize_t idle_cpus_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	cpumask_var_t idle;
	ssize_t length;

	if (!zalloc_cpumask_var(&idle, GFP_KERNEL))
		return -ENOMEM;
	length = corelend_idle_find(idle) ?: sysfs_emit(text, "%*pbl\n", cpumask_pr_args(idle));
	free_cpumask_var(idle);
	return length;
}

/**
 * corelend_sysfs_set_tasks() - replace what the file "tasks" shows
 * @text: the agent's table of busy processes
 */
void corelend_sysfs_set_tasks(const char *text)
{
	spin_lock(&tasks_lock);
	strscpy(tasks_text, text, sizeof(tasks_text));
	spin_unlock(&tasks_lock);
}

static ssize_t tasks_show(struct kobject *kobject, struct kobj_attribute *file, char *text)
{
	ssize_t length;

	spin_lock(&tasks_lock);
	length = sysfs_emit(text, "%s", tasks_text);
	spin_unlock(&tasks_lock);
	return length;
}

static struct kobj_attribute agent_file = __ATTR_RO(agent);
static struct kobj_attribute idle_cpus_file = __ATTR_RO(idle_cpus);
static struct kobj_attribute tasks_file = PRIVATE_FILE(tasks);
static struct attribute *root_files[] = { &agent_file.attr, &idle_cpus_file.attr, &tasks_file.attr,
					  NULL };
static const struct attribute_group root_group = { .attrs = root_files };

/**
 * corelend_sysfs_init() - create the module's directory
 *
 * Return: 0 or -ENOMEM.
 */
int __init corelend_sysfs_init(void)
{
	root_directory = kobject_create_and_add(KBUILD_MODNAME, kernel_kobj);
	if (!root_directory)
		return -ENOMEM;
	clients_directory = kobject_create_and_add("clients", root_directory);
	if (clients_directory && !sysfs_create_group(root_directory, &root_group))
		return 0;
	kobject_put(clients_directory);
	kobject_put(root_directory);
	return -ENOMEM;
}

/**
 * corelend_sysfs_exit() - remove the module's directory, once there are no clients
 */
void corelend_sysfs_exit(void)
{
	sysfs_remove_group(root_directory, &root_group);
	kobject_put(clients_directory);
	kobject_put(root_directory);
}
