/* The thread pool, on machines of any size: this file stands in for the affinity mask. */
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/parallel.h"

enum { WIDTH = 12, MANY_CPUS = 40, PATIENCE_SECONDS = 120 };

static unsigned cpus;

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *mask)
{
	CPU_ZERO_S(size, mask);
	for (unsigned cpu = 0; cpu < cpus; cpu++)
		CPU_SET_S(3 * cpu, size, mask);
	return 0;
}

/* Three nested loops. The counts are plain, so ThreadSanitizer checks the pool's ordering. */
struct tree {
	unsigned visits[WIDTH][WIDTH][WIDTH];
	pid_t threads[WIDTH][WIDTH][WIDTH];
};

struct branch {
	struct tree *tree;
	unsigned depth, path[3];
};

static void descend(void *context, uint32_t i)
{
	struct branch branch = *(struct branch *)context;
	const unsigned *path = branch.path;

	branch.path[branch.depth++] = i;
	if (branch.depth < G_N_ELEMENTS(branch.path)) {
		parallel_for(WIDTH, descend, &branch);
		return;
	}
	branch.tree->visits[path[0]][path[1]][path[2]]++;
	branch.tree->threads[path[0]][path[1]][path[2]] = gettid();
}

/* How many threads took part; 0 unless each leaf was visited once. */
static unsigned visit_tree(void)
{
	g_autoptr(GHashTable) threads = g_hash_table_new(NULL, NULL);
	g_autofree struct tree *tree = g_new0(struct tree, 1);

	parallel_for(WIDTH, descend, &(struct branch){ .tree = tree });
	for (unsigned i = 0; i < WIDTH * WIDTH * WIDTH; i++) {
		unsigned a = i / WIDTH / WIDTH, b = i / WIDTH % WIDTH, c = i % WIDTH;

		if (tree->visits[a][b][c] != 1)
			return 0;
		g_hash_table_add(threads, GINT_TO_POINTER(tree->threads[a][b][c]));
	}
	return g_hash_table_size(threads);
}

static void nested_loops_do_each_item_once_within_the_mask(void **state)
{
	for (cpus = 1; cpus <= MANY_CPUS; cpus *= 3)
		assert_in_range(visit_tree(), 1, cpus);
	parallel_for(0, descend, NULL);
}

static void meet(void *barrier, uint32_t i)
{
	pthread_barrier_wait(barrier);
}

static void meet_in_halves(void *barrier, uint32_t i)
{
	parallel_for(MANY_CPUS / 2, meet, barrier);
}

/* Neither ends unless all of its items run at once. */
static void every_cpu_is_used(void **state)
{
	pthread_barrier_t barrier;

	cpus = MANY_CPUS;
	pthread_barrier_init(&barrier, NULL, MANY_CPUS);
	parallel_for(MANY_CPUS, meet, &barrier);
	parallel_for(2, meet_in_halves, &barrier);
	assert_int_equal(pthread_barrier_destroy(&barrier), 0);
}

static void *visit_trees(void *failures)
{
	for (unsigned round = 0; round < 10; round++)
		*(atomic_uint *)failures += !visit_tree();
	return NULL;
}

static void several_threads_share_it(void **state)
{
	atomic_uint failures = 0;
	pthread_t others[3];

	cpus = 5;
	for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
		assert_int_equal(pthread_create(&others[i], NULL, visit_trees, &failures), 0);
	for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
		pthread_join(others[i], NULL);
	assert_int_equal(failures, 0);
}

struct background {
	pthread_t thread;
	pthread_barrier_t begun, ended;
	bool took_other_work;
};

/* Holds its loop open, with the thread that opened it idle, until `ended`. */
static void hold_open(void *context, uint32_t i)
{
	struct background *background = context;

	pthread_barrier_wait(&background->begun);
	if (!pthread_equal(pthread_self(), background->thread))
		pthread_barrier_wait(&background->ended);
}

static void *run_background(void *context)
{
	((struct background *)context)->thread = pthread_self();
	parallel_for(2, hold_open, context);
	return NULL;
}

static void check_thread(void *context, uint32_t i)
{
	struct background *background = context;

	if (pthread_equal(pthread_self(), background->thread))
		background->took_other_work = true;
	g_usleep(1000);
}

/* Such an item might be one that joins the waiting thread. */
static void a_waiting_caller_takes_no_unrelated_item(void **state)
{
	struct background background = { 0 };
	pthread_t thread;

	cpus = 2;
	pthread_barrier_init(&background.begun, NULL, 3);
	pthread_barrier_init(&background.ended, NULL, 2);
	assert_int_equal(pthread_create(&thread, NULL, run_background, &background), 0);
	pthread_barrier_wait(&background.begun);
	parallel_for(100, check_thread, &background);
	pthread_barrier_wait(&background.ended);
	pthread_join(thread, NULL);
	assert_false(background.took_other_work);
}

static void fork_and_visit(void *statuses, uint32_t i)
{
	pid_t child = fork();

	if (!child) {
		/* ThreadSanitizer forbids new threads after a fork among several. */
		cpus = 1;
		alarm(PATIENCE_SECONDS);
		_exit(visit_tree() != 1);
	}
	waitpid(child, (int *)statuses + i, 0);
}

static void a_child_forked_amid_a_loop_has_a_pool_of_its_own(void **state)
{
	int statuses[WIDTH];

	cpus = 4;
	memset(statuses, 0xff, sizeof(statuses));
	parallel_for(WIDTH, fork_and_visit, statuses);
	for (unsigned i = 0; i < WIDTH; i++)
		assert_int_equal(statuses[i], 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nested_loops_do_each_item_once_within_the_mask),
		cmocka_unit_test(every_cpu_is_used),
		cmocka_unit_test(several_threads_share_it),
		cmocka_unit_test(a_waiting_caller_takes_no_unrelated_item),
		cmocka_unit_test(a_child_forked_amid_a_loop_has_a_pool_of_its_own),
	};

	alarm(PATIENCE_SECONDS);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
