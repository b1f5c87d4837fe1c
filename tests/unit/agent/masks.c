// SPDX-License-Identifier: MIT
/*
 * Places threads of a modelled kernel, whose cpuset and CPUs change between any two of its steps.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/placement/placement.h"
#include "common/affinity/mask.h"
#include "common/process.h"
#include "common/units.h"
#include "tests/unit/affinity_model.h"

/* The process is the test's own, for the sake of its tag. Its threads' numbers are nobody's. */
#define FIRST_TID 0x7fff0000
#define ROUND (100 * MILLISECOND)
#define ROUNDS_TO_ADOPT 7
#define SEEDS 1000
#define ROUNDS 12

static struct journal *journal;
static struct platform platform;
static uint64_t clock_ns;
static struct seed seed;
static pid_t stubborn_tid;
static char story[96];

/* What the agent's calls come to. build.mk has the linker put these in their place. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

static struct model_task *task_of(pid_t tid)
{
	return &model.tasks[tid - FIRST_TID];
}

int __wrap_cpus_get_affinity(pid_t tid, struct corelend_cpus *cpus)
{
	*cpus = model_cpus(model_getaffinity(task_of(tid)));
	return 0;
}

int __wrap_cpus_set_affinity(pid_t tid, const struct corelend_cpus *cpus)
{
	return tid == stubborn_tid ? -EBUSY : model_setaffinity(task_of(tid), model_bits(cpus));
}

bool __wrap_mask_read_whole(pid_t tid, struct corelend_cpus *mask)
{
	model_yield();
	*mask = model_cpus(task_of(tid)->mask);
	return true;
}

bool __wrap_cgroup_cpus(pid_t pid, struct corelend_cpus *cpus)
{
	model_yield();
	*cpus = model_cpus(model.effective);
	return true;
}

struct pid_list __wrap_process_threads(pid_t pid)
{
	struct pid_list threads = { calloc(MODEL_TASKS, sizeof(pid_t)), 0 };

	for (pid_t tid = FIRST_TID; tid < FIRST_TID + MODEL_TASKS; tid++)
		if (task_of(tid)->mask)
			threads.pids[threads.count++] = tid;
	return threads;
}

struct pid_list __wrap_process_list(void)
{
	return (struct pid_list){ 0 };
}

pid_t __wrap_process_newest(void)
{
	return FIRST_TID;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	*now = (struct timespec){ clock_ns / SECOND, clock_ns % SECOND };
	return 0;
}

int __wrap_nanosleep(const struct timespec *pause, struct timespec *rest)
{
	model_settle();
	return 0;
}

/* NOLINTEND(bugprone-reserved-identifier) */

/* As kmod/process.c, or as agent/platform/local.c. */
static int narrow(struct platform *unused, const struct platform_client *client, pid_t tid,
		  const struct corelend_cpus *cpus)
{
	struct model_task *task = task_of(tid);
	unsigned int mask;

	if (journal->local)
		return model_setaffinity(task, model_bits(cpus));
	model_yield();
	mask = task->mask & model_bits(cpus);
	model_yield();
	return model_confine(task, mask);
}

static const struct platform_operations operations = { .narrow = narrow };

struct setting {
	bool remembers, local, root;
};

/* Starts three threads that have asked for @wish. */
static void start(struct setting setting, unsigned int wish)
{
	const struct platform_client self = { .pid = getpid() };

	journal = journal ?: journal_create(NULL);
	journal->used = journal->records[0].pid = 0;
	journal->local = setting.local;
	platform.operations = &operations;
	clock_ns += 100 * SECOND;
	model_boot(setting.remembers, setting.root);
	for (int index = 0; index < 3; index++)
		model_setaffinity(&model.tasks[index], wish);
	placement_expect(journal, &self);
	snprintf(story, sizeof(story), "Linux %s, %s platform, %s cpuset, wish %#x",
		 setting.remembers ? "6.12" : "6.1", setting.local ? "local" : "kernel",
		 setting.root ? "root" : "child", wish);
}

static void place(unsigned int cpus)
{
	const struct platform_client self = { .pid = getpid() };
	const struct plan plan = { .cpus = model_cpus(cpus), .count = 1 };

	clock_ns += ROUND;
	journal_heartbeat(journal, clock_ns);
	assert_int_equal(placement_apply(journal, &platform, &self, &plan, NULL, 0), 0);
}

static void assert_masks(unsigned int expected)
{
	for (struct model_task *task = model.tasks; task < model.tasks + MODEL_TASKS; task++)
		if (task->mask && (task->mask & model.active) != expected)
			fail_msg("%s: thread %td has %#x, not %#x", story, task - model.tasks,
				 task->mask, expected);
}

static void in_each_setting(void (*scenario)(struct setting))
{
	for (unsigned int bits = 0; bits < 4; bits++)
		scenario((struct setting){ .remembers = bits & 1, .local = bits & 2 });
}

static void grow_in_mid_round(struct setting setting)
{
	start(setting, EVERY_CPU);
	place(0x1);
	model_edit(0x6);
	model_edit(0xe);
	/* As on an overloaded machine. */
	for (int round = 0; round < 2 * ROUNDS_TO_ADOPT; round++)
		place(0x2);
	placement_withdraw(journal, getpid());
	model_settle();
	place(0x2);
	assert_masks(0x2);
	journal_restore_all(journal);
	assert_masks(0xe);
	model_open_up();
	assert_masks(EVERY_CPU);
}

static void the_cpuset_before_the_last_is_not_taken_for_a_choice(void **state)
{
	in_each_setting(grow_in_mid_round);
}

static void restore_while_a_cpu_leaves(struct setting setting)
{
	setting.root = true;
	start(setting, EVERY_CPU);
	place(0x6);
	model_toggle(2);
	journal_restore_all(journal);
	assert_masks(0xb);
}

static void a_cpu_on_its_way_offline_does_not_hide_our_mask(void **state)
{
	in_each_setting(restore_while_a_cpu_leaves);
}

static unsigned int steps_to_go;
static void (*interruption)(void);

static void count_down(void)
{
	if (steps_to_go--)
		return;
	model.meanwhile = NULL;
	interruption();
}

/* Has @action fall before that step of a round. False if the round is not so long. */
static bool place_with(unsigned int cpus, void (*action)(void), unsigned int step)
{
	bool reached;

	steps_to_go = step;
	interruption = action;
	model.meanwhile = count_down;
	place(cpus);
	reached = !model.meanwhile;
	model.meanwhile = NULL;
	return reached;
}

static void shrink(void)
{
	model_edit(0xc);
	model_settle();
}

static void shrink_at_each_step(struct setting setting)
{
	for (unsigned int step = 0;; step++) {
		start(setting, EVERY_CPU);
		place(0x1);
		if (!place_with(0x2, shrink, step))
			break;
		assert_masks(0xc);
	}
}

static void a_round_leaves_no_thread_outside_a_cpuset_that_shrank_during_it(void **state)
{
	in_each_setting(shrink_at_each_step);
}

static void stall(void)
{
	journal_restore_during_stall(journal);
}

static void stall_at_each_step(struct setting setting)
{
	for (unsigned int step = 0;; step++) {
		start(setting, 0x7);
		place(0x1);
		if (!place_with(0x2, stall, step))
			break;
		placement_withdraw(journal, getpid());
		assert_masks(0x7);
	}
}

static void what_an_agent_narrows_as_it_resumes_is_restored_too(void **state)
{
	in_each_setting(stall_at_each_step);
}

static void choose_anew(struct setting setting)
{
	for (int rounds = 0; rounds <= ROUNDS_TO_ADOPT; rounds++) {
		start(setting, EVERY_CPU);
		place(0x1);
		for (int index = 0; index < 3; index++)
			model_setaffinity(&model.tasks[index], 0xc);
		for (int round = 0; round < rounds; round++)
			place(0x9);
		if (rounds == ROUNDS_TO_ADOPT)
			assert_masks(0x8);
		journal_restore_all(journal);
		assert_masks(0xc);
	}
}

static void a_mask_that_someone_else_sets_becomes_the_limit(void **state)
{
	in_each_setting(choose_anew);
}

static void pin_between_joining_and_placement(struct setting setting)
{
	start(setting, EVERY_CPU);
	model.tasks[3] = model.tasks[0];
	model_setaffinity(&model.tasks[3], 0x1);
	for (int round = 0; round < 2 * ROUNDS_TO_ADOPT; round++) {
		place(1U << round % 2);
		assert_int_equal(model.tasks[3].mask, 0x1);
	}
	placement_withdraw(journal, getpid());
	assert_int_equal(model.tasks[3].mask, 0x1);
}

static void a_thread_that_pinned_itself_inherits_nothing_from_later_placements(void **state)
{
	in_each_setting(pin_between_joining_and_placement);
}

static void a_choice_outlasts_a_cpuset_that_hides_part_of_it(void **state)
{
	for (int local = 0; local < 2; local++) {
		start((struct setting){ .remembers = true, .local = local }, 0x7);
		place(0x2);
		model_edit(0xe);
		model_settle();
		for (int round = 0; round < ROUNDS_TO_ADOPT; round++)
			place(0x4);
		journal_restore_all(journal);
		model_open_up();
		assert_masks(0x7);
	}
}

static void a_thread_that_cannot_be_restored_does_not_stop_the_rest(void **state)
{
	start((struct setting){ 0 }, EVERY_CPU);
	place(0x1);
	stubborn_tid = FIRST_TID;
	journal_restore_all(journal);
	stubborn_tid = 0;
	assert_int_equal(model.tasks[0].mask, 0x1);
	assert_int_equal(model.tasks[1].mask & model.tasks[2].mask, EVERY_CPU);
}

static unsigned int changes_left;

static void churn(void)
{
	switch (below(&seed, 12)) {
	case 0:
		if (changes_left) {
			changes_left--;
			model_begin_any_change(&seed);
		}
		break;
	case 1:
		model_wake(&model.tasks[below(&seed, MODEL_TASKS)]);
		break;
	case 2 ... 3:
		model_step();
	}
}

static void give_birth(void)
{
	struct model_task *child = &model.tasks[3 + below(&seed, MODEL_TASKS - 3)];

	if (!child->mask)
		*child = model.tasks[below(&seed, 3)];
}

/* A change takes less than three rounds. */
static void live_through_changes(void)
{
	model.meanwhile = churn;
	for (int round = 0; round < ROUNDS; round++) {
		changes_left = 2;
		if (round % 3 == 0)
			model_settle();
		if (!below(&seed, 4))
			give_birth();
		for (unsigned int steps = below(&seed, 20); steps; steps--)
			churn();
		if (below(&seed, 5))
			place(1 + below(&seed, EVERY_CPU));
		else
			placement_withdraw(journal, getpid());
	}
}

static void follow_any_changes(struct setting setting)
{
	for (unsigned int number = 0; number < SEEDS; number++) {
		seed = seeded(number);
		start(setting, EVERY_CPU);
		sprintf(story + strlen(story), ", seed %u", number);
		live_through_changes();
		changes_left = 1;
		journal_restore_all(journal);
		model.meanwhile = NULL;
		model_settle();
		assert_masks(model.effective);
		model_open_up();
		assert_masks(EVERY_CPU);
	}
}

static void threads_that_followed_their_cpuset_do_so_again(void **state)
{
	in_each_setting(follow_any_changes);
	/* Before 6.2 the system call cannot give a thread there a CPU that is offline. */
	follow_any_changes((struct setting){ .remembers = true, .root = true });
	follow_any_changes((struct setting){ .remembers = true, .local = true, .root = true });
}

/* With edits alone, since hotplug can make Linux itself forget a choice. */
static void edit_now_and_then(void)
{
	if (changes_left && !below(&seed, 12)) {
		changes_left--;
		model_edit(1 + below(&seed, EVERY_CPU));
	} else if (!below(&seed, 6)) {
		model_step();
	}
}

static void keep_a_choice(bool local, unsigned int number)
{
	unsigned int wish;

	seed = seeded(number);
	wish = 1 + below(&seed, EVERY_CPU - 1);
	start((struct setting){ .remembers = true, .local = local }, wish);
	sprintf(story + strlen(story), ", seed %u", number);
	model.meanwhile = edit_now_and_then;
	for (int round = 0; round < ROUNDS; round++) {
		changes_left = 1;
		if (round % 3 == 0)
			model_settle();
		place(1 + below(&seed, EVERY_CPU));
	}
	model.meanwhile = NULL;
	/* Linux refuses to be asked for a mask that has no CPU of the cpuset. */
	model_edit(wish | below(&seed, EVERY_CPU));
	journal_restore_all(journal);
	model_open_up();
	assert_masks(wish);
}

static void threads_that_had_a_mask_of_their_own_get_just_that(void **state)
{
	for (unsigned int number = 0; number < 2 * SEEDS; number++)
		keep_a_choice(number % 2, number);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_cpuset_before_the_last_is_not_taken_for_a_choice),
		cmocka_unit_test(a_cpu_on_its_way_offline_does_not_hide_our_mask),
		cmocka_unit_test(a_round_leaves_no_thread_outside_a_cpuset_that_shrank_during_it),
		cmocka_unit_test(what_an_agent_narrows_as_it_resumes_is_restored_too),
		cmocka_unit_test(a_mask_that_someone_else_sets_becomes_the_limit),
		cmocka_unit_test(
			a_thread_that_pinned_itself_inherits_nothing_from_later_placements),
		cmocka_unit_test(a_choice_outlasts_a_cpuset_that_hides_part_of_it),
		cmocka_unit_test(a_thread_that_cannot_be_restored_does_not_stop_the_rest),
		cmocka_unit_test(threads_that_followed_their_cpuset_do_so_again),
		cmocka_unit_test(threads_that_had_a_mask_of_their_own_get_just_that),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
