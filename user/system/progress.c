#include "system/progress.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

static _Atomic uint64_t next_update;
static atomic_bool shown;

void progress_update(const char *activity, uint64_t done, uint64_t total)
{
	uint64_t now = clock_read(CLOCK_MONOTONIC_COARSE), due = next_update;

	if (now < due ||
	    !atomic_compare_exchange_strong(&next_update, &due, now + (due ? SECOND / 10 : SECOND)))
		return;
	if (!due || !isatty(STDERR_FILENO))
		return;
	fprintf(stderr, "\r%s: %.0f%%\033[K", activity, total ? 100.0 * done / total : 0);
	shown = true;
}

void progress_end(void)
{
	if (atomic_exchange(&shown, false))
		fputs("\r\033[K", stderr);
	next_update = 0;
}
