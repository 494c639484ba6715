#include "analyse/waits.h"

/* Where a stack went into the kernel, and why. */
struct kernel_entry {
	uint32_t call; /* the innermost that is not the kernel's; 0 if there is none */
	uint32_t system_call; /* a string */
	bool known;
};

void wait_reader_init(struct wait_reader *reader, struct recording *recording,
		      const struct filter *filter)
{
	*reader = (struct wait_reader){ recording, filter };
	for_each(measure, &recording->measures)
		if (measure->kind == MEASURE_WALL_CLOCK)
			reader->wall_clock = measure - recording->measures.items;
}

void wait_reader_free(struct wait_reader *reader)
{
	array_free(&reader->entries);
}

static bool is_in_kernel(const struct recording *recording, uint32_t location)
{
	const struct module *module =
		&recording->modules.items[recording->locations.items[location].module];

	return module->kind == MODULE_KERNEL || module->kind == MODULE_KERNEL_MODULE ||
	       module->kind == MODULE_KERNEL_CODE ||
	       (module->kind == MODULE_UNKNOWN &&
		!strcmp(recording_text(recording, module->path), "[kernel]"));
}

/*
 * No sample holds a system call's number, and tracing every call would cost far more than the
 * switches do. But the kernel names its functions after them. A thin entry point leaves no frame,
 * so those that it jumps to are listed too.
 */
static const char *system_call_in(const char *function)
{
	static const char *const prefixes[] = { "__x64_sys_", "__ia32_sys_", "__do_sys_",
						"__se_sys_",  "__sys_",	     "ksys_" };
	static const char *const workers[] = { "do_readv",   "do_writev",     "do_preadv",
					       "do_pwritev", "do_semtimedop", "do_msgrcv",
					       NULL };

	if (!strcmp(function, "ksys_mmap_pgoff"))
		return "mmap";
	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(function, prefixes[i]))
			return function + strlen(prefixes[i]);
	if (g_strv_contains(workers, function))
		return function + strlen("do_");
	return g_str_has_suffix(function, "exc_page_fault") ? "[page fault]" : NULL;
}

static struct kernel_entry find_entry(struct recording *recording, uint32_t stack)
{
	const struct names *names = &recording->names;
	const char *outermost = NULL;

	for (; stack && is_in_kernel(recording, recording->calls.items[stack].location);
	     stack = recording->calls.items[stack].caller) {
		const struct place *place =
			&names->places.items[recording->calls.items[stack].location];
		uint32_t function = names->bodies.items[place->body].function;

		outermost = system_call_in(recording_text(recording,
							  names->functions.items[function].name))
				    ?: outermost;
	}
	return (struct kernel_entry){ stack, recording_string(recording, outermost), true };
}

static struct kernel_entry entry_of(struct wait_reader *reader, uint32_t stack)
{
	if (stack >= reader->entries.count)
		array_resize(&reader->entries, stack + 1);
	if (!reader->entries.items[stack].known)
		reader->entries.items[stack] = find_entry(reader->recording, stack);
	return reader->entries.items[stack];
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
	enum measure_kind kind = recording->measures.items[hit->measure].kind;
	bool is_wait = kind == MEASURE_BLOCKED || kind == MEASURE_RUNNABLE;

	if (!is_wait && kind != MEASURE_RUNNING)
		return false;
	hit->state = hit->measure;
	hit->system_call = recording->details.items[hit->sample.detail].system_call;
	if (is_wait)
		cut_to_filter(reader->filter, &hit->sample);
	if (!is_in_kernel(recording, hit->location))
		return true;

	struct kernel_entry entry = entry_of(reader, hit->sample.stack);
	const struct call *call = &recording->calls.items[entry.call];

	hit->system_call = entry.system_call;
	if (is_wait && entry.call && !reader->filter->kernel_waits) {
		hit->location = call->location;
		hit->sample.stack = call->caller;
	}
	return true;
}
