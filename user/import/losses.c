/* The records of a perf.data that stand for missing samples. */
#include "base/text.h"
#include "collect/source.h"
#include "import/import.h"

enum { MISC_FILTERED = 1 << 15 };

/* Facts are signed numbers, and a file may claim anything. */
static void add(uint64_t *sum, uint64_t more)
{
	const uint64_t most = INT64_MAX / 2;

	*sum = MIN(*sum + MIN(more, most), most);
}

void perf_losses_add(struct perf_losses *losses, struct perf_event_header header,
		     struct cursor *body, uint64_t time)
{
	if (header.type == PERF_RECORD_THROTTLE) {
		losses->throttlings++;
	} else if (header.type == PERF_RECORD_LOST) {
		cursor_u64(body); /* the event */
		add(&losses->announced, cursor_u64(body));
	} else if (header.type == PERF_RECORD_LOST_SAMPLES) {
		/* The kernel's own have a time; those that perf makes up have none. */
		add(header.misc & MISC_FILTERED ? &losses->filtered
		    : time			? &losses->discarded
						: &losses->summed,
		    cursor_u64(body));
	}
}

void perf_losses_account(const struct perf_losses *losses, struct recording *recording)
{
	recording->info.lost = MAX(losses->announced, losses->summed) + losses->discarded;
	recording->info.lost_remedy = "Record with a larger `perf record -m`, or at a lower rate.";
	recording->info.throttled = losses->throttlings;
	note_discarded(recording, losses->discarded);
	if (losses->filtered)
		note_add(recording, "filtered",
			 "perf's --filter left out %s samples, so totals cover only the rest.",
			 text_count(losses->filtered).text);
	if (losses->throttlings)
		note_add(
			recording, "throttled",
			"The kernel throttled sampling, so totals are short. Record at a lower rate.");
}
