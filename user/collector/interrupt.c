/*
 * The end of a collection can take long, and has no loop that could look for signals. So a thread
 * looks for them meanwhile, and ends the process, leaving a recording that has no names yet.
 */
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "collector/state.h"
#include "system/file.h"
#include "system/progress.h"

/* `timeout`, and a terminal that closes, send their signal twice. */
#define ECHO_TIME (50 * MILLISECOND)
/* Names that are this near to done are waited for; the last samples, for longer. */
#define WAIT_FOR_NAMES (300 * MILLISECOND)
#define WAIT_FOR_SAMPLES (3 * SECOND)

static _Noreturn void abandon(const struct collector *collector, int signal)
{
	progress_end();
	say("interrupted before the names were found; `sepctl resolve %s` adds them",
	    collector->interruption.path);
	launch_die_by(collector->launch.signal ?: signal);
}

static void *watch(void *context)
{
	struct collector *collector = context;
	struct interruption *interruption = &collector->interruption;
	bool in_background = collector->collection.plan->in_background;
	uint64_t echoes_until = collector->interrupted_at + ECHO_TIME, since = 0;
	/* Ctrl-C does not reach a collector in the background, but ends the `stop` that waits. */
	struct pollfd news[] = { { .fd = interruption->done, .events = POLLIN },
				 { .fd = collector->signals, .events = POLLIN },
				 { .fd = in_background ? collector->stop.connection : -1 } };
	int signal = 0;

	while (poll(news, G_N_ELEMENTS(news), signal ? 10 : -1) <= 0 || !news[0].revents) {
		int arrived = collector_take_signals(collector) ?: news[2].revents ? SIGHUP : 0;
		uint64_t now = clock_now();

		if (news[2].revents)
			news[2].fd = -1;
		if (arrived && !signal && now >= echoes_until) {
			signal = arrived;
			since = now;
		}
		/* A command that outlives the sampling is never left behind. */
		if (signal && !collector->launch.pid &&
		    now - since >= (interruption->saved ? WAIT_FOR_NAMES : WAIT_FOR_SAMPLES))
			abandon(collector, signal);
	}
	return NULL;
}

void collector_allow_interruption(struct collector *collector)
{
	struct interruption *interruption = &collector->interruption;

	interruption->path = g_intern_string(collector->collection.recording->path);
	interruption->done = eventfd(0, EFD_CLOEXEC);
	if (interruption->done >= 0)
		interruption->watcher = g_thread_try_new("sep-signals", watch, collector, NULL);
}

void collector_end_interruption(struct collector *collector)
{
	struct interruption *interruption = &collector->interruption;

	eventfd_write(interruption->done, 1);
	g_clear_pointer(&interruption->watcher, g_thread_join);
	file_close(&interruption->done);
}
