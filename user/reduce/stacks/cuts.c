#include "reduce/stacks/cuts.h"

#include "base/text.h"
#include "store/writer.h"

static const char *const causes[CUT_REASONS] = {
	[CUT_COPY_ENDS] = "the stack is deeper than the part that was copied",
	[CUT_HOLE] =
		"the copy of the stack stopped at a part of a large frame that was never touched",
	[CUT_LEAN] = "waits came so fast that only the top of each stack was copied",
	[CUT_SEEN_LATE] =
		"the wait was seen only in /proc, which gives too few registers to unwind every function",
	[CUT_CHAIN_ENDS] = "the chain of frame pointers is longer than the source follows",
	[CUT_TOO_MANY_FRAMES] = "the recursion is deeper than the 131,072 frames that sepctl keeps",
	[CUT_SIGNAL_STACK] =
		"a signal handler ran on a stack of its own, and the interrupted stack can be read only while the handler still runs",
	[CUT_BRANCHES_END] =
		"branch records hold only the latest calls made while sampling. Record with -g for whole stacks",
	[CUT_NOT_CAPTURED] = "the stack could not be read, as during a page fault on it",
	[CUT_NO_MAPPING] = "they are at an address where no code is known to be mapped",
	[CUT_IN_KERNEL] = "the kernel's unwinder stopped early",
	[CUT_JIT_GONE] =
		"they pass through JIT code that keeps no frame pointer, and whose process could no longer be read",
	[CUT_NO_FRAME_POINTER] =
		"they pass through code that keeps no frame pointer. Record with sepctl record -g, which needs none",
	[CUT_NO_TABLE] =
		"they pass through code with no unwind table and no frame pointer. Build C and C++ with -fasynchronous-unwind-tables, Rust with -C force-unwind-tables, and give assembly .cfi directives",
	[CUT_NO_GO_TABLE] =
		"they pass through Go code that keeps no frame pointer there, and whose unwind tables were stripped. Link it without -s and -w",
	[CUT_NO_JIT_RULE] =
		"they pass through a runtime's generated code, at a point where neither its instructions nor the frame pointer show the caller",
	[CUT_TABLE_MISLEADS] =
		"the unwind table leads to no return address there, as in some assembly, and at the first frame of some coroutines",
	[CUT_SWITCHING] =
		"the unwind table gives no caller there, as while longjmp, an exception or a coroutine switches stacks",
	[CUT_GO_SWITCHING] =
		"Go's runtime was on its system stack, where it schedules, collects garbage and calls C",
	[CUT_NO_FILE] = "they pass through code whose file is missing, has changed or is not ELF",
};

G_STATIC_ASSERT(MOST_FRAMES == 131072);

static const char *const gap_notes[GAP_REASONS] = {
	[GAP_NO_FRAME_POINTER] =
		"marked [missing frames]: a function with no frame pointer hides its caller. sepctl record -g finds it",
	[GAP_NO_TABLE] =
		"marked [missing frames]: a function with no unwind table may have no frame pointer either, which would hide its caller",
	[GAP_NO_CALL] =
		"marked [missing frames]: branch records do not follow tail calls, signals, longjmp or coroutines, and after the last two the outer frames may be stale. Record with -g",
	[GAP_UNCHECKED] =
		"perhaps a caller short: frame pointers were followed through code that could not be checked, and a function with no frame hides its caller",
};

void cuts_add(struct cuts *cuts, enum cut cut, const char *path)
{
	struct cut_count *count = &cuts->by_reason[cut];
	const char *name = basename(path);

	cuts->faults++;
	count->stacks++;
	if (cut < CUT_NO_FRAME_POINTER || !*name)
		return;
	for (unsigned i = 0; i < MOST_MODULES_IN_NOTE; i++) {
		count->modules[i] = count->modules[i] ?: g_intern_string(name);
		if (!strcmp(count->modules[i], name))
			return;
	}
	count->has_more_modules = true;
}

void cuts_add_gap(struct cuts *cuts, enum gap gap)
{
	cuts->faults++;
	cuts->gaps[gap]++;
}

/* What limits the copy of a stack, and what would give a longer one. */
static const char *copy_remedy(struct recording *recording, enum cut cut, bool live)
{
	if (!live)
		return cut == CUT_HOLE
			       ? " sepctl record -g, under sudo, copies past it."
			       : " perf copies 8 KB unless told more; sepctl record -g copies far more.";
	if (recording->info.source == RUN_DRIVER)
		return cut == CUT_HOLE ? ""
				       : " The driver copies up to an eighth of --buffer-size.";
	if (recording->info.deepest_stack)
		return " Of a thread's own stack, perf_event and BPF copy up to 2 MB, and 1 GB a second in all, so a lower -F may help; of any other, such as a goroutine's, at most 61 KB.";
	return " perf_event copies at most 61 KB, up to the first untouched page; under sudo, on a kernel with BTF, up to 2 MB are copied.";
}

static const char *remedy(struct recording *recording, enum cut cut, bool live)
{
	switch (cut) {
	case CUT_COPY_ENDS:
	case CUT_HOLE:
		return copy_remedy(recording, cut, live);
	case CUT_CHAIN_ENDS:
		return recording->info.source != RUN_DRIVER
			       ? " Record with -g, or raise kernel.perf_event_max_stack."
			       : " Record with -g.";
	case CUT_NO_FILE:
		return live ? "" : " Give a copy with --search-binaries DIRECTORY.";
	default:
		return "";
	}
}

static const char *stacks_are(uint64_t count)
{
	return count == 1 ? "stack is" : "stacks are";
}

static void note_cut(struct recording *recording, enum cut cut, const struct cut_count *count,
		     bool live)
{
	g_autoptr(GString) where = g_string_new(NULL);

	for (unsigned i = 0; i < MOST_MODULES_IN_NOTE && count->modules[i]; i++)
		g_string_append_printf(where, "%s%s", i ? ", " : " in ", count->modules[i]);
	note_add(recording, "stacks", "%s %s cut%s%s: %s.%s", text_count(count->stacks).text,
		 stacks_are(count->stacks), where->str,
		 count->has_more_modules ? " and others" : "", causes[cut],
		 remedy(recording, cut, live));
}

void cuts_account(struct cuts *cuts, struct recording *recording, bool live)
{
	uint64_t total = 0;

	if (cuts->faults == cuts->faults_noted)
		return;
	cuts->faults_noted = cuts->faults;
	notes_withdraw(recording, "stacks");
	for (enum cut cut = CUT_NONE + 1; cut < CUT_REASONS; cut++) {
		total += cuts->by_reason[cut].stacks;
		if (cuts->by_reason[cut].stacks)
			note_cut(recording, cut, &cuts->by_reason[cut], live);
	}
	for (enum gap gap = GAP_NONE + 1; gap < GAP_REASONS; gap++)
		if (cuts->gaps[gap])
			note_add(recording, "stacks", "%s %s %s.", text_count(cuts->gaps[gap]).text,
				 stacks_are(cuts->gaps[gap]), gap_notes[gap]);
	recording->info.cut_stacks = total;
	recording->info.gapped_stacks = cuts->gaps[GAP_NO_FRAME_POINTER] +
					cuts->gaps[GAP_NO_TABLE] + cuts->gaps[GAP_NO_CALL];
}
