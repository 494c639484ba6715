#include "collect/source.h"

#include <sys/epoll.h>

#include "base/text.h"
#include "collect/procfs.h"

void collection_watch_with(struct collection *collection, int fd, uint64_t flags)
{
	struct epoll_event interest = { .events = EPOLLIN | EPOLLET,
					.data.u64 = (uint32_t)fd | flags };

	epoll_ctl(collection->epoll, EPOLL_CTL_ADD, fd, &interest);
}

void collection_watch(struct collection *collection, int fd)
{
	collection_watch_with(collection, fd, 0);
}

void collection_list_threads(const struct collection *collection, pid_list *tids)
{
	if (collection->child && !collection->plan->command_is_load)
		array_push(tids, collection->child);
	for_each(pid, &collection->processes)
		procfs_list_threads(*pid, tids);
}

uint32_t collection_event_type(struct collection *collection, const struct event *event)
{
	struct recording *recording = collection->recording;
	unsigned earlier = 0;

	/* An event given twice is two event types, or its total would double. */
	for_each(other, &collection->plan->events)
		earlier +=
			other < event &&
			event < collection->plan->events.items + collection->plan->events.count &&
			!strcmp(other->name, event->name);

	g_autofree char *name = earlier ? g_strdup_printf("%s#%u", event->name, earlier + 1)
					: g_strdup(event->name);
	struct event_type event_type = { .name = recording_string(recording, name),
					 .unit = event_is_timer(event) ? UNIT_NANOSECONDS
								       : UNIT_EVENTS,
					 .kind = KIND_SAMPLED,
					 .cause = event->cause };

	return table_intern(&recording->event_types, event_type);
}

const char *collection_event_name(struct collection *collection, const struct event *event)
{
	uint32_t row = collection_event_type(collection, event);

	return recording_text(collection->recording,
			      collection->recording->event_types.items[row].name);
}

void collection_tally(struct collection *collection, uint32_t cpu, uint64_t taken, uint64_t kept,
		      uint64_t lost)
{
	struct run_info *info = &collection->recording->info;
	struct cpu_tally *tally = NULL;

	for_each(known, &info->cpus)
		tally = known->cpu == cpu ? known : tally;
	if (!tally) {
		array_resize(&info->cpus, info->cpus.count + 1);
		tally = array_last(&info->cpus);
	}
	info->lost += lost - tally->lost;
	*tally = (struct cpu_tally){ .cpu = cpu, .taken = taken, .kept = kept, .lost = lost };
}

void note_multiplexing(struct recording *recording, double least_share)
{
	note_add(
		recording, "multiplexed",
		"The events were multiplexed, each on a counter for %.0f%% of the time or more, so their totals are scaled estimates. Give fewer events for counts in full.",
		100 * least_share);
}

void note_discarded(struct recording *recording, uint64_t discarded)
{
	if (discarded)
		note_add(
			recording, "lost",
			"Of the lost samples, the kernel discarded %s because precise events overflowed together. Record fewer precise events at once.",
			text_count(discarded).text);
}
