#include "analyse/waits.h"

/* Where a stack went into the kernel, and why. */
struct kernel_entry {
	uint32_t call; /* the innermost that is not the kernel's; 0 if there is none */
	uint32_t system_call; /* a string */
	uint32_t usual_call; /* of a user stack: the system call that it was seen to make */
};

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

/* A call comes after its caller. */
static void find_entries(struct wait_reader *reader)
{
	struct recording *recording = reader->recording;
	const struct names *names = &recording->names;

	array_resize(&reader->entries, recording->calls.count);
	for (uint32_t row = 1; row < recording->calls.count; row++) {
		const struct call *call = &recording->calls.items[row];
		struct kernel_entry *entries = reader->entries.items, *entry = &entries[row];

		if (!is_in_kernel(recording, call->location)) {
			entry->call = row;
			continue;
		}
		*entry = entries[call->caller];
		if (entry->system_call)
			continue;

		uint32_t function =
			names->bodies.items[names->places.items[call->location].body].function;
		const char *name = system_call_in(
			recording_text(recording, names->functions.items[function].name));

		entry->system_call = recording_string(recording, name);
		if (name && *name != '[')
			entries[entry->call].usual_call = entry->system_call;
	}
}

void wait_reader_init(struct wait_reader *reader, struct recording *recording,
		      const struct filter *filter)
{
	*reader = (struct wait_reader){ recording, filter };
	for_each(measure, &recording->measures)
		if (measure->kind == MEASURE_WALL_CLOCK)
			reader->wall_clock = measure - recording->measures.items;
	if (reader->wall_clock)
		find_entries(reader);
}

void wait_reader_free(struct wait_reader *reader)
{
	array_free(&reader->entries);
}

static struct kernel_entry entry_of(const struct wait_reader *reader, uint32_t stack)
{
	return stack < reader->entries.count ? reader->entries.items[stack]
					     : (struct kernel_entry){ 0 };
}

/* For a wait that was sampled without kernel frames. */
static uint32_t usual_call(const struct wait_reader *reader, const struct hit *hit)
{
	struct call call = { hit->sample.stack, hit->location };

	return entry_of(reader, table_find_key(&reader->recording->calls, &call, sizeof(call)))
		.usual_call;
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
	if (!is_in_kernel(recording, hit->location)) {
		if (is_wait && !hit->system_call)
			hit->system_call = usual_call(reader, hit);
		return true;
	}

	struct kernel_entry entry = entry_of(reader, hit->sample.stack);
	const struct call *call = &recording->calls.items[entry.call];

	/* On its way back to user code, a call has left the frames that name it. */
	hit->system_call = entry.system_call ?: entry_of(reader, entry.call).usual_call;
	if (is_wait && entry.call && !reader->filter->kernel_waits) {
		hit->location = call->location;
		hit->sample.stack = call->caller;
	}
	return true;
}
