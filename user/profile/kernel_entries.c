#include "profile/kernel_entries.h"

#define UNNAMED "[unknown]"

struct kernel_entry {
	uint32_t user_part; /* the innermost call that is not the kernel's; 0 if there is none */
	uint32_t system_call; /* a string */
	uint32_t usual_call; /* of a user stack: the only system call that it was seen to make */
};

bool location_is_in_kernel(const struct recording *recording, uint32_t location)
{
	const struct module *module =
		&recording->modules.items[recording->locations.items[location].module];

	return module->kind == MODULE_KERNEL || module->kind == MODULE_KERNEL_MODULE ||
	       module->kind == MODULE_KERNEL_CODE ||
	       (module->kind == MODULE_UNKNOWN &&
		!strcmp(recording_text(recording, module->path), "[kernel]"));
}

static const char *function_at(const struct recording *recording, uint32_t location)
{
	const struct names *names = &recording->names;
	uint32_t function = names->bodies.items[names->places.items[location].body].function;

	return recording_text(recording, names->functions.items[function].name);
}

static bool enters_system_call(const char *function)
{
	return g_str_has_prefix(function, "entry_SYS") || !strcmp(function, "do_syscall_64") ||
	       !strcmp(function, "do_int80_emulation") || !strcmp(function, "do_fast_syscall_32");
}

/*
 * No sample holds a system call's number, and tracing every call would cost far more than the
 * samples do. But the kernel names its functions after them. A thin entry point leaves no frame,
 * so those that it jumps to are listed too.
 */
static const char *system_call_in(const char *function)
{
	static const char *const prefixes[] = { "__x64_sys_", "__ia32_sys_", "__ia32_compat_sys_",
						"__do_sys_",  "__se_sys_",   "__sys_",
						"ksys_",      "do_" };
	static const char *const workers[] = { "readv",	     "writev", "preadv", "pwritev",
					       "semtimedop", "msgrcv", "msgsnd", NULL };
	static const char *const renamed[][2] = {
		{ "mmap_pgoff", "mmap" },     { "newstat", "stat" },   { "newlstat", "lstat" },
		{ "newfstat", "fstat" },      { "newuname", "uname" }, { "umount", "umount2" },
		{ "sendfile64", "sendfile" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
		if (!g_str_has_prefix(function, prefixes[i]))
			continue;

		const char *name = function + strlen(prefixes[i]);

		for (size_t n = 0; n < G_N_ELEMENTS(renamed); n++)
			if (!strcmp(name, renamed[n][0]))
				return renamed[n][1];
		return *function != 'd' || g_strv_contains(workers, name) ? name : NULL;
	}
	return NULL;
}

static bool is_unnamed(struct run *run, uint32_t system_call)
{
	return !strcmp(pool_text(&run->system_calls, system_call), UNNAMED);
}

/* The system call at a kernel location, given that of its callers. The outermost name holds. */
static uint32_t system_call_at(struct run *run, uint32_t so_far, uint32_t location)
{
	if (so_far && !is_unnamed(run, so_far))
		return so_far;

	const char *function = function_at(run->recording, location);

	if (so_far)
		return pool_intern(&run->system_calls, system_call_in(function) ?: UNNAMED);
	if (g_str_has_suffix(function, "exc_page_fault"))
		return pool_intern(&run->system_calls, "[page fault]");
	return pool_intern(&run->system_calls, enters_system_call(function) ? UNNAMED : NULL);
}

static void note_usual_call(struct kernel_entries *entries, const struct kernel_entry *entry)
{
	uint32_t *usual = &entries->by_stack.items[entry->user_part].usual_call;

	if (!entry->user_part || !entry->system_call || *usual == entry->system_call ||
	    *pool_text(&entries->run->system_calls, entry->system_call) == '[')
		return;
	*usual = *usual ? pool_intern(&entries->run->system_calls, UNNAMED) : entry->system_call;
}

/* A call comes after its caller. Skid correction adds calls while hits are visited. */
static struct kernel_entry entry_of(struct kernel_entries *entries, uint32_t stack)
{
	struct run *run = entries->run;
	uint32_t row = MAX(entries->by_stack.count, 1);

	if (stack < entries->by_stack.count)
		return entries->by_stack.items[stack];
	array_resize(&entries->by_stack, MAX(run_call_count(run), 1));
	for (; row < run_call_count(run); row++) {
		const struct call *call = run_call(run, row);
		struct kernel_entry *entry = &entries->by_stack.items[row];
		const struct kernel_entry *caller = &entries->by_stack.items[call->caller];

		if (!location_is_in_kernel(run->recording, call->location)) {
			entry->user_part = row;
			continue;
		}
		entry->user_part = caller->user_part;
		entry->system_call = system_call_at(run, caller->system_call, call->location);
		note_usual_call(entries, entry);
	}
	return entries->by_stack.items[stack];
}

uint32_t kernel_entries_user_part(struct kernel_entries *entries, uint32_t stack)
{
	return entry_of(entries, stack).user_part;
}

uint32_t kernel_entries_system_call(struct kernel_entries *entries, const struct hit *hit)
{
	struct run *run = entries->run;
	enum event_kind kind = run->recording->event_types.items[hit->state].kind;

	if (!location_is_in_kernel(run->recording, hit->location)) {
		/* A wait may have been sampled without its kernel frames. */
		struct call call = { .caller = hit->sample.stack, .location = hit->location };

		if (kind != KIND_BLOCKED && kind != KIND_RUNNABLE)
			return 0;

		const struct recording *recording = run->recording;
		uint32_t found =
			table_slot_for(&entries->calls, recording->calls.items,
				       recording->calls.count, sizeof(call), &call, sizeof(call))
				->row_plus_one;

		return found ? entry_of(entries, found - 1).usual_call : 0;
	}

	struct kernel_entry entry = entry_of(entries, hit->sample.stack);
	uint32_t system_call = system_call_at(run, entry.system_call, hit->location);

	/* On its way in and out, a call lacks the frames that name it. */
	if (is_unnamed(run, system_call))
		return entry_of(entries, entry.user_part).usual_call ?: system_call;
	return system_call;
}

bool has_kernel_names(const struct recording *recording)
{
	for_each(call, &recording->calls)
		if (location_is_in_kernel(recording, call->location) &&
		    *function_at(recording, call->location))
			return true;
	return false;
}

void kernel_entries_free(struct kernel_entries *entries)
{
	array_free(&entries->by_stack);
	g_free(entries->calls.slots);
}
