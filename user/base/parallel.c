#include "base/parallel.h"

#include <glib.h>
#include <stdatomic.h>

enum { MOST_THREADS = 32 };

struct loop {
	atomic_uint next;
	uint32_t count;
	void (*work)(void *context, uint32_t i);
	void *context;
};

static void *take_turns(void *data)
{
	struct loop *loop = data;

	for (uint32_t i; (i = atomic_fetch_add(&loop->next, 1)) < loop->count;)
		loop->work(loop->context, i);
	return NULL;
}

void parallel_for(uint32_t count, void (*work)(void *context, uint32_t i), void *context)
{
	struct loop loop = { .count = count, .work = work, .context = context };
	unsigned wanted = count > 1 ? MIN(MIN(count, g_get_num_processors()), MOST_THREADS) : 1;
	GThread *threads[MOST_THREADS];
	unsigned started = 0;

	while (started + 1 < wanted &&
	       (threads[started] = g_thread_try_new("worker", take_turns, &loop, NULL)))
		started++;
	take_turns(&loop);
	while (started)
		g_thread_join(threads[--started]);
}
