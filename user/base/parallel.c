#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

#include "base/array.h"

struct loop {
	void (*work)(void *context, uint32_t i);
	void *context;
	uint32_t count, started, finished;
	struct loop *older; /* in the list of open loops */
	const struct loop *outer; /* one of whose items opened it, or NULL */
};

/* The loop whose item this thread is doing. */
static _Thread_local const struct loop *current;

/* `lock` guards the rest, and the counts of every open loop. */
static struct pool_state {
	pthread_mutex_t lock;
	pthread_cond_t changed; /* a loop has opened or finished, or the workers are dismissed */
	struct loop *newest;
	ARRAY(pthread_t) workers;
	uintptr_t generation; /* of the workers; those of an earlier one end */
} pool;

/* The child of a fork has none of the other threads, nor their loops. */
static void reset_pool(void)
{
	pool = (struct pool_state){ .lock = PTHREAD_MUTEX_INITIALIZER,
				    .changed = PTHREAD_COND_INITIALIZER };
}

static void start_pool(void)
{
	reset_pool();
	pthread_atfork(NULL, NULL, reset_pool);
}

unsigned parallel_width(void)
{
	cpu_set_t mask[8]; /* for 8,192 CPUs, the kernel's limit */

	return sched_getaffinity(0, sizeof(mask), mask) ? 1 : CPU_COUNT_S(sizeof(mask), mask);
}

static bool is_within(const struct loop *loop, const struct loop *outer)
{
	while (loop && loop != outer)
		loop = loop->outer;
	return loop == outer;
}

/*
 * With the lock: does one item, or else waits for a change. A caller keeps within the loop that it
 * has `awaited`, since any other's items might wait for that caller. A worker passes NULL.
 */
static void work_or_wait(const struct loop *awaited)
{
	const struct loop *before = current;
	struct loop *loop = pool.newest;

	while (loop && (loop->started == loop->count || !is_within(loop, awaited)))
		loop = loop->older;
	if (!loop) {
		pthread_cond_wait(&pool.changed, &pool.lock);
		return;
	}

	uint32_t item = loop->started++;

	pthread_mutex_unlock(&pool.lock);
	current = loop;
	loop->work(loop->context, item);
	current = before;
	pthread_mutex_lock(&pool.lock);
	if (++loop->finished == loop->count)
		pthread_cond_broadcast(&pool.changed);
}

static void *run_worker(void *generation)
{
	pthread_mutex_lock(&pool.lock);
	while (pool.generation == (uintptr_t)generation)
		work_or_wait(NULL);
	pthread_mutex_unlock(&pool.lock);
	return NULL;
}

/* With the lock. If no thread can be started, the caller does everything. */
static void open_loop(struct loop *loop)
{
	unsigned wanted = MIN(pool.workers.count + (uint64_t)loop->count, parallel_width()) - 1;
	pthread_t worker;

	loop->older = pool.newest;
	pool.newest = loop;
	pthread_cond_broadcast(&pool.changed);
	while (pool.workers.count < wanted &&
	       !pthread_create(&worker, NULL, run_worker, (void *)pool.generation))
		array_push(&pool.workers, worker);
}

/* Releases the lock. */
static void close_loop(const struct loop *loop)
{
	__typeof__(pool.workers) dismissed = { 0 };
	struct loop **link = &pool.newest;

	g_assert(loop->finished == loop->count);
	while (*link != loop)
		link = &(*link)->older;
	*link = loop->older;
	if (!pool.newest) {
		dismissed = pool.workers;
		pool.workers = (__typeof__(dismissed)){ 0 };
		pool.generation++;
		pthread_cond_broadcast(&pool.changed);
	}
	pthread_mutex_unlock(&pool.lock);
	for_each(worker, &dismissed)
		pthread_join(*worker, NULL);
	array_free(&dismissed);
}

void parallel_for(uint32_t count, void (*work)(void *context, uint32_t i), void *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct loop loop = { .work = work, .context = context, .count = count, .outer = current };

	if (!count)
		return;
	pthread_once(&once, start_pool);
	pthread_mutex_lock(&pool.lock);
	open_loop(&loop);
	while (loop.finished < count)
		work_or_wait(&loop);
	close_loop(&loop);
}
