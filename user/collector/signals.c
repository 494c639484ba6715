#include "collector/signals.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "system/file.h"
#include "system/progress.h"

int signals_take(struct signals *signals)
{
	int ending = launch_take_signals(signals->launch, signals->fd);

	if (ending) {
		signals->interrupted = ending;
		signals->interrupted_at = clock_now();
	}
	if (signals->launch->pid && launch_reap(signals->launch, false))
		signals->command_ended = clock_now();
	return ending;
}

void signals_wait_for_command(struct signals *signals)
{
	for (signals_take(signals); signals->launch->pid; signals_take(signals))
		poll(&(struct pollfd){ signals->fd, POLLIN }, 1, -1);
}

/* `timeout`, and a terminal that closes, send their signal twice. */
#define ECHO_TIME (50 * MILLISECOND)
/* Names that are this near to done are waited for; the last samples, for longer. */
#define WAIT_FOR_NAMES (300 * MILLISECOND)
#define WAIT_FOR_SAMPLES (3 * SECOND)

static _Noreturn void abandon(const struct signals *signals, int signal)
{
	progress_end();
	say("interrupted before the names were found; `sepctl resolve %s` adds them",
	    signals->path);
	launch_die_by(signals->launch->signal ?: signal);
}

static void *watch_signals(void *context)
{
	struct signals *signals = context;
	uint64_t echoes_until = signals->interrupted_at + ECHO_TIME, since = 0;
	struct pollfd news[] = { { .fd = signals->watch_done, .events = POLLIN },
				 { .fd = signals->fd, .events = POLLIN },
				 { .fd = signals->waiting_stop } };
	int signal = 0;

	while (poll(news, G_N_ELEMENTS(news), signal ? 10 : -1) <= 0 || !news[0].revents) {
		int arrived = signals_take(signals) ?: news[2].revents ? SIGHUP : 0;
		uint64_t now = clock_now();

		if (news[2].revents)
			news[2].fd = -1;
		if (arrived && !signal && now >= echoes_until) {
			signal = arrived;
			since = now;
		}
		/* A command that outlives the sampling is never left behind. */
		if (signal && !signals->launch->pid &&
		    now - since >= (signals->saved ? WAIT_FOR_NAMES : WAIT_FOR_SAMPLES))
			abandon(signals, signal);
	}
	return NULL;
}

void signals_watch(struct signals *signals, const char *path, int waiting_stop)
{
	signals->path = g_intern_string(path);
	signals->waiting_stop = waiting_stop;
	signals->watch_done = eventfd(0, EFD_CLOEXEC);
	if (signals->watch_done >= 0)
		signals->watcher = g_thread_try_new("sep-signals", watch_signals, signals, NULL);
}

void signals_end_watch(struct signals *signals)
{
	eventfd_write(signals->watch_done, 1);
	g_clear_pointer(&signals->watcher, g_thread_join);
	file_close(&signals->watch_done);
}
