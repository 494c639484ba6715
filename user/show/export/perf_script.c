/* The text of `perf script`, as it is with call stacks. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/sort.h"
#include "base/text.h"
#include "profile/filter.h"
#include "profile/frames.h"
#include "show/export/export.h"

/* Samples are out of order only within a chunk, which is less than half of this. */
enum { WINDOW = 1 << 17 };

struct entry {
	uint64_t time, weight;
	uint32_t thread, cpu, event_type, stack, location, scope;
};

struct script {
	const struct run *run;
	const struct recording *recording;
	uint64_t origin;
	ARRAY(struct entry) waiting;
	uint32_t only_event_type; /* or 0 for all */
	bool has_cpus;
	char **threads, **event_types, **locations; /* as printed, once each has been */
	GString *text;
	FILE *out;
};

static void append_printable(GString *out, const char *text)
{
	g_autofree char *safe = text_printable(*text ? text : "[unknown]");

	g_string_append(out, safe);
}

static char *describe_frames(const struct recording *recording, uint32_t location, uint32_t scope)
{
	const struct names *names = &recording->names;
	const struct place *place = &names->places.items[location];
	const struct module *module = &recording->modules.items[place->module];
	const struct body *body = &names->bodies.items[place->body];
	GString *text = g_string_new(NULL);
	struct frame frames[MOST_INLINE_DEPTH];
	unsigned count = frames_from(recording, location, scope, frames);

	for (const struct frame *frame = frames; frame < frames + count; frame++) {
		uint32_t name = module->kind == MODULE_CUT
					? module->path
					: names->functions.items[frame->function].name;

		g_string_append_printf(text, "\t%16" PRIx64 " ", place->address);
		append_printable(text, recording_text(recording, name));
		if (name && place->body)
			g_string_append_printf(text, "+0x%" PRIx64, place->address - body->address);

		append_printable(g_string_append(text, " ("),
				 frame->inlined ? "inlined"
				 : module->kind == MODULE_KERNEL
					 ? "[kernel.kallsyms]"
					 : recording_text(recording, module->path));
		g_string_append(text, ")\n");
	}
	return g_string_free(text, FALSE);
}

static char *describe_location(const struct recording *recording, uint32_t location)
{
	return describe_frames(recording, location, recording->names.places.items[location].scope);
}

static char *describe_thread(const struct recording *recording, uint32_t row)
{
	const struct thread *thread = &recording->threads.items[row];
	GString *text = g_string_new(NULL);

	append_printable(text, recording_text(recording, thread->name));
	/* Readers take a line that begins with a space for a frame, and one with # for a comment.
	 */
	if (strchr(" #", *text->str))
		*text->str = '_';
	g_string_append_printf(text, " %u/%u ", recording->processes.items[thread->process].pid,
			       thread->tid);
	return g_string_free(text, FALSE);
}

static char *describe_event_type(const struct recording *recording, uint32_t row)
{
	g_autofree char *name =
		text_printable(recording_text(recording, recording->event_types.items[row].name));

	return g_strconcat(" ", g_strdelimit(name, " ", '_'), ":\n", NULL);
}

static void append(struct script *script, char **known, uint32_t row,
		   char *(*describe)(const struct recording *, uint32_t))
{
	if (!known[row])
		known[row] = describe(script->recording, row);
	g_string_append(script->text, known[row]);
}

static void print_entry(struct script *script, const struct entry *entry)
{
	uint64_t time = script->origin + entry->time;
	GString *text = script->text;

	append(script, script->threads, entry->thread, describe_thread);
	if (script->has_cpus) {
		put_number(g_string_append_c(text, '['), entry->cpu, 3);
		g_string_append(text, "] ");
	}
	put_number(text, time / SECOND, 1);
	put_number(g_string_append_c(text, '.'), time % SECOND / MICROSECOND, 6);
	put_number(g_string_append(text, ": "), entry->weight, 1);
	append(script, script->event_types, entry->event_type, describe_event_type);
	if (entry->scope == script->recording->names.places.items[entry->location].scope) {
		append(script, script->locations, entry->location, describe_location);
	} else {
		g_autofree char *charged =
			describe_frames(script->recording, entry->location, entry->scope);

		g_string_append(text, charged);
	}
	for (uint32_t stack = entry->stack; stack; stack = run_call(script->run, stack)->caller)
		append(script, script->locations, run_call(script->run, stack)->location,
		       describe_location);
	format_flush(g_string_append_c(text, '\n'), script->out);
}

static void print_oldest(struct script *script, uint32_t count)
{
	array_sort_by_first(&script->waiting);
	for (uint32_t i = 0; i < count; i++)
		print_entry(script, &script->waiting.items[i]);
	script->waiting.count -= count;
	if (count)
		memmove(script->waiting.items, script->waiting.items + count,
			script->waiting.count * sizeof(struct entry));
}

static void add_hit(void *context, const struct hit *hit)
{
	struct script *script = context;
	const struct sample *sample = &hit->sample;

	if (script->only_event_type && hit->event_type != script->only_event_type)
		return;
	array_push(&script->waiting,
		   (struct entry){ sample->time, sample->weight, sample->thread, sample->cpu,
				   hit->event_type, sample->stack, hit->location,
				   hit_scope(script->recording, hit) });
	if (script->waiting.count == WINDOW)
		print_oldest(script, WINDOW / 2);
}

static bool print_run(struct run *run, const struct filter *filter, FILE *out, GError **error)
{
	const struct recording *recording = run->recording;
	size_t threads = recording->threads.count, event_types = recording->event_types.count;
	size_t count = threads + event_types + recording->locations.count;
	g_autofree char **known = g_new0(char *, count);
	g_autoptr(GString) text = g_string_new(NULL);
	struct script script = { .run = run,
				 .recording = recording,
				 .origin = recording->info.origin,
				 .only_event_type = filter_main_event_type(filter, recording),
				 .has_cpus = hits_have_cpus(recording),
				 .threads = known,
				 .event_types = known + threads,
				 .locations = known + threads + event_types,
				 .text = text,
				 .out = out };
	bool read = run_visit(run, filter, GRAIN_TIMED, add_hit, &script, error);

	print_oldest(&script, script.waiting.count);
	array_free(&script.waiting);
	while (count)
		g_free(known[--count]);
	return read;
}

bool export_perf_script(const struct export_request *request, FILE *out, GError **error)
{
	for_each(run, &request->profile->runs)
		if (!print_run(run, request->profile->filter, out, error))
			return false;
	return true;
}
