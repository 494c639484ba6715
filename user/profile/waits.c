#include "profile/waits.h"

void wait_reader_init(struct wait_reader *reader, struct recording *recording,
		      const struct filter *filter)
{
	*reader = (struct wait_reader){ .recording = recording,
					.filter = filter,
					.entries.recording = recording };
	for_each(event_type, &recording->event_types)
		if (event_type->kind == KIND_WALL_CLOCK)
			reader->wall_clock = event_type - recording->event_types.items;
}

void wait_reader_free(struct wait_reader *reader)
{
	kernel_entries_free(&reader->entries);
}

static void cut_to_filter(const struct filter *filter, struct sample *wait)
{
	uint64_t start = MAX(wait->time, filter->from);
	uint64_t end = MIN(wait->time + wait->weight, filter->to ?: UINT64_MAX);

	if (start < end) {
		wait->time = start;
		wait->weight = end - start;
	}
}

bool wait_reader_complete(struct wait_reader *reader, struct hit *hit)
{
	struct recording *recording = reader->recording;
	enum event_kind kind = recording->event_types.items[hit->event_type].kind;
	bool is_wait = kind == KIND_BLOCKED || kind == KIND_RUNNABLE;

	if (!is_wait && kind != KIND_RUNNING)
		return false;
	hit->state = hit->event_type;
	hit->system_call = recording->details.items[hit->sample.detail].system_call;
	hit->system_call = kernel_entries_system_call(&reader->entries, hit);
	if (!is_wait)
		return true;
	cut_to_filter(reader->filter, &hit->sample);
	if (reader->filter->kernel_waits || !location_is_in_kernel(recording, hit->location))
		return true;

	uint32_t user_part = kernel_entries_user_part(&reader->entries, hit->sample.stack);

	if (user_part) {
		hit->location = recording->calls.items[user_part].location;
		hit->sample.stack = recording->calls.items[user_part].caller;
	}
	return true;
}
