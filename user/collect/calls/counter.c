/*
 * A probe on a function's first instruction finds the return address on top of the stack. The
 * events are per CPU: the kernel takes a probe tied to threads out of a process when a relative
 * that shared its events exits, and calls would go missing unnoticed.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/name.h"
#include "base/text.h"
#include "collect/launch.h"
#include "collect/perf/set.h"
#include "elf/debug_file.h"
#include "elf/demangle.h"
#include "elf/symbols.h"
#include "store/recording.h"
#include "system/file.h"
#include "system/rights.h"
#include "system/tracefs.h"

/*
 * Uprobes on the functions that --count-calls names. They make one tracepoint, so that each CPU
 * needs a single perf_event for them, and trap only while such an event is open. Root only.
 */
struct uprobes {
	int tracefs; /* a mount of our own, which nobody else sees */
	int definitions;
	uint32_t count;
	char name[64]; /* of the event: after the collector's pid namespace and pid */
};

#define GROUP "sepctl"

static void remove_event(const struct uprobes *probes, const char *name)
{
	dprintf(probes->definitions, "-:" GROUP "/%s\n", name);
}

/* A collector that was killed leaves its definition behind, idle but holding the files. */
static void remove_orphans(const struct uprobes *probes)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/events/" GROUP, probes->tracefs);
	const char *ours = probes->name;
	g_autoptr(GDir) events = g_dir_open(path, 0, NULL);
	size_t prefix = strrchr(ours, '_') + 1 - ours;
	const char *name;

	while (events && (name = g_dir_read_name(events)))
		if (!strncmp(name, ours, prefix) &&
		    (!strcmp(name, ours) || (kill(atoi(name + prefix), 0) && errno == ESRCH)))
			remove_event(probes, name);
}

static bool open_tracefs(struct uprobes *probes, GError **error)
{
	AS_ROOT;
	struct stat namespace = { 0 };

	stat("/proc/self/ns/pid", &namespace);
	snprintf(probes->name, sizeof(probes->name), "calls_%ju_%d", (uintmax_t) namespace.st_ino,
		 getpid());
	probes->definitions = -1;
	probes->tracefs = tracefs_mount();
	if (probes->tracefs < 0 && errno == EPERM)
		return fail(error,
			    "only root may set the probes that count calls. Run this under sudo");
	if (probes->tracefs >= 0)
		probes->definitions =
			openat(probes->tracefs, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	if (probes->definitions < 0)
		return fail_errno(
			error,
			"counting calls needs a kernel with CONFIG_UPROBE_EVENTS that is not locked down");
	remove_orphans(probes);
	return true;
}

/* Removes the probes, after a failure too. Close their perf_events first. */
static void uprobes_close(struct uprobes *probes)
{
	if (probes->definitions >= 0)
		remove_event(probes, probes->name);
	file_close(&probes->definitions);
	file_close(&probes->tracefs);
}

/* The config of the PERF_TYPE_TRACEPOINT event that they all fire, or 0. */
static uint64_t uprobes_tracepoint(const struct uprobes *probes)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/events/" GROUP "/%s/id",
						probes->tracefs, probes->name);
	AS_ROOT;

	return file_number(path, 0);
}

/* Whether a second probe joins the event. An older kernel silently puts it in the first's place. */
static bool uprobes_can_share(const struct uprobes *probes)
{
	AS_ROOT;
	g_autofree char *help = file_text("/proc/self/fd/%d/README", probes->tracefs);

	return help && strstr(help, "Create/append/");
}

/* The kernel takes some milliseconds to set and remove each probe. */
enum { MOST_FUNCTIONS = 500 };

struct entry_point {
	uint64_t inode, offset;
};

struct finder {
	const struct collection *collection;
	struct uprobes *probes;
	GPtrArray *programs, *libraries; /* paths */
	TABLE(struct entry_point) probed;
	unsigned found; /* for the pattern in hand */
};

/* Adds each absolute path that follows `before` in the text. */
static void add_paths(GPtrArray *paths, const char *text, const char *before, const char *root)
{
	g_autofree char *expression = g_strconcat(before, "(/.*?)(?: \\(0x[0-9a-f]+\\))?$", NULL);
	g_autoptr(GRegex) regex = g_regex_new(expression, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	for (g_regex_match(regex, text ?: "", 0, &match); g_match_info_matches(match);
	     g_match_info_next(match, NULL)) {
		g_autofree char *path = g_match_info_fetch(match, 1);

		g_ptr_array_add(paths, g_strconcat(root, path, NULL));
	}
}

static void list_files(struct finder *finder)
{
	const struct collection *collection = finder->collection;
	char **command = collection->plan->command;
	char *program = command ? launch_find_program(collection->plan, command[0]) : NULL;

	if (program) {
		g_autofree char *listing = NULL;

		g_ptr_array_add(finder->programs, program);
		g_spawn_sync(NULL, (char *[]){ "ldd", program, NULL }, collection->environment,
			     G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, rights_drop, NULL,
			     &listing, NULL, NULL, NULL);
		add_paths(finder->libraries, listing, "(?:=> |^\\t)", "");
	}
	for_each(pid, &collection->processes) {
		g_autofree char *root = g_strdup_printf("/proc/%u/root", *pid);
		AS_ROOT;
		g_autofree char *maps = file_text("/proc/%u/maps", *pid);

		g_ptr_array_add(finder->programs, g_strdup_printf("/proc/%u/exe", *pid));
		add_paths(finder->libraries, maps, " r.x. [^/\\n]*", root);
	}
}

static bool probe(struct finder *finder, struct elf_file *file, const struct symbol *symbol,
		  GError **error)
{
	struct entry_point entry = { .inode = file->stamp.inode };
	uint32_t before = finder->probed.count;

	if (!elf_file_offset_of(file, symbol->address, &entry.offset))
		return true;
	finder->found++;
	if (table_intern(&finder->probed, entry) < before)
		return true;
	if (before == MOST_FUNCTIONS)
		return fail_usage(
			error,
			"--count-calls names more than %d functions. Narrow it, or use --estimate-calls",
			MOST_FUNCTIONS);
	if (before == 1 && !uprobes_can_share(finder->probes))
		return fail(
			error,
			"before Linux 5.4, --count-calls can count only one function. Narrow it, or use --estimate-calls");

	AS_ROOT;

	return dprintf(finder->probes->definitions,
		       "p:" GROUP "/%s /proc/self/fd/%d:0x%" PRIx64 "\n", finder->probes->name,
		       file->fd, entry.offset) > 0 ||
	       fail_errno(error, "cannot set a probe on %s in %s", symbol->name, file->path);
}

/* A cold part is jumped to, and an ifunc's address is that of its resolver. */
static enum name_fit symbol_fit(const char *pattern, const struct symbol *symbol)
{
	const uint32_t called = SYMBOL_DIRECT | SYMBOL_TYPED;

	if (!symbol->name || (symbol->traits & called) != called || symbol_hot_length(symbol->name))
		return NAME_DIFFERS;

	g_autofree char *name = symbol_display_name(symbol->name);
	/* Symbols have no files, so a report's "step@a.c" counts each `step`, in a row of its own.
	 */
	g_autofree char *untagged = g_strndup(pattern, strcspn(pattern, "@#"));

	return strcmp(pattern, symbol->name) ? name_fit(pattern, name) ?: name_fit(untagged, name)
					     : NAME_FITS;
}

static bool probe_file(struct finder *finder, const char *pattern, struct elf_file *file,
		       GError **error)
{
	bool refused, fine = true;
	g_autoptr(elf_file_t) debug = debug_file_find(file, file->path, file->build_id,
						      &(struct search_paths){ 0 }, &refused);
	struct elf_symbols *symbols = elf_symbols_read(file, debug);
	const struct symbol_table *table = elf_symbols_functions(symbols);
	g_autofree uint8_t *fits = g_malloc(table->symbols.count);
	enum name_fit best = NAME_FITS_IN_ANY_CASE;

	for (uint32_t i = 0; i < table->symbols.count; i++) {
		fits[i] = symbol_fit(pattern, &table->symbols.items[i]);
		best = MAX(best, fits[i]);
	}
	for (uint32_t i = 0; fine && i < table->symbols.count; i++)
		fine = fits[i] != best || probe(finder, file, &table->symbols.items[i], error);
	elf_symbols_free(symbols);
	return fine;
}

static struct elf_file *open_listed(const char *path)
{
	if (!g_str_has_prefix(path, "/proc/"))
		return elf_file_open(path, NULL);
	AS_ROOT;
	return elf_file_open(path, NULL);
}

/* In the files whose base name begins with `name`. */
static bool probe_files(struct finder *finder, const char *pattern, const GPtrArray *paths,
			const char *name, GError **error)
{
	for (unsigned i = 0; i < paths->len; i++) {
		g_autofree char *base = g_path_get_basename(paths->pdata[i]);
		/* The loader has private copies of the C library's functions. */
		bool named =
			*name ? g_str_has_prefix(base, name) && !g_ascii_isalpha(base[strlen(name)])
			      : !g_str_has_prefix(base, "ld-linux");
		g_autoptr(elf_file_t) file = named ? open_listed(paths->pdata[i]) : NULL;

		if (file && elf_file_is_64_bit(file) && !probe_file(finder, pattern, file, error))
			return false;
	}
	return true;
}

static bool probe_pattern(struct finder *finder, const char *text, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(text, "@", 2);
	const char *pattern = g_strstrip(parts[0]), *where = parts[1] ? g_strstrip(parts[1]) : "";

	finder->found = 0;
	if (strchr(where, '/')) {
		g_autoptr(elf_file_t) file = elf_file_open(where, error);

		if (!file || !probe_file(finder, pattern, file, error))
			return false;
	} else if (!probe_files(finder, pattern, finder->programs, where, error) ||
		   (!finder->found &&
		    !probe_files(finder, pattern, finder->libraries, where, error))) {
		return false;
	}
	return finder->found ||
	       fail(error,
		    "--count-calls: no function is called %s in %s.\nIt must have a symbol, and be neither inlined everywhere nor an ifunc. For a program that the command starts, or a library that it loads, write %s@PATH.",
		    pattern, *where ? where : "the program or its libraries", pattern);
}

/*
 * Sets a probe on each function that a pattern of the plan names. NAME is looked for in the
 * program, then in its libraries; NAME@FILE in a file, or a library of that name.
 */
static bool uprobes_open(struct uprobes *probes, const struct collection *collection,
			 GError **error)
{
	g_autoptr(GPtrArray) programs = candidates_new(), libraries = candidates_new();
	struct finder finder = { .collection = collection,
				 .probes = probes,
				 .programs = programs,
				 .libraries = libraries };
	bool fine = true;

	if (!open_tracefs(probes, error))
		return false;
	list_files(&finder);
	for (char **pattern = collection->plan->counted_functions; fine && *pattern; pattern++)
		fine = probe_pattern(&finder, *pattern, error);
	probes->count = finder.probed.count;
	table_free(&finder.probed);
	return fine;
}

/* Calls that are alike are summed over this long, which is how well their time is known. */
#define SUMMING_TIME (10 * MILLISECOND)

enum { RING_BYTES = 16 << 20 };

struct call_sum {
	uint64_t chain[2]; /* the function, and where it will return to */
	uint32_t pid, tid;
	uint64_t time, count;
	uint32_t cpu;
};

struct call_counter {
	struct source source;
	struct uprobes probes;
	struct perf_set set;
	TABLE(struct call_sum) sums;
};

static void hand_over(struct call_counter *counter)
{
	for_each(sum, &counter->sums) {
		struct record record = { .time = sum->time,
					 .type = RECORD_SAMPLE,
					 .cpu = sum->cpu,
					 .pid = sum->pid,
					 .tid = sum->tid };

		record.sample = (struct sample_record){
			.ip = sum->chain[0],
			.weight = sum->count,
			.event_type = counter->set.streams.items[0].event_type,
			.flags = SAMPLE_EXACT | SAMPLE_UNWOUND | SAMPLE_USER_CHAIN_CUT,
			.user_depth = sum->chain[1] ? 2 : 1,
			.chain = sum->chain,
		};
		reducer_add(counter->set.collection->reducer, &record);
	}
	table_free(&counter->sums);
}

static void take(void *context, struct perf_decoded *decoded)
{
	struct call_counter *counter = context;
	const struct record *record = &decoded->record;

	if (!decoded->known || record->type != RECORD_SAMPLE)
		return;
	if (counter->sums.count && (record->cpu != counter->sums.items[0].cpu ||
				    record->time - counter->sums.items[0].time > SUMMING_TIME))
		hand_over(counter);

	struct cursor top = cursor_over(record->sample.stack, record->sample.stack_size);
	struct call_sum call = { .chain = { record->sample.ip, cursor_u64(&top) },
				 .pid = record->pid,
				 .tid = record->tid,
				 .time = record->time,
				 .cpu = record->cpu };
	uint32_t row = table_intern_key(&counter->sums, &call, offsetof(struct call_sum, time));

	counter->sums.items[row].count++;
}

static void counter_drain(struct source *source, struct collection *collection)
{
	struct call_counter *counter = (void *)source;

	perf_set_drain(&counter->set, take, counter);
	hand_over(counter);
}

static bool counter_enable(struct source *source, bool on, GError **error)
{
	perf_set_enable(&((struct call_counter *)source)->set, on);
	return true;
}

static void counter_finish(struct source *source, struct collection *collection)
{
	struct call_counter *counter = (void *)source;
	uint64_t trapped = 0, lost = 0;

	perf_set_read(&counter->set, 0);
	for_each(ring, &counter->set.rings) {
		trapped += ring->samples + ring->lost;
		lost += ring->lost;
	}
	note_add(
		collection->recording, "calls",
		"Counting calls of %u function%s trapped into the kernel %s times, which costs from under 1 microsecond each on bare metal to 15 in a virtual machine; the times here include that. sepctl report --calls shows the counts.",
		counter->probes.count, counter->probes.count == 1 ? "" : "s",
		text_count(trapped).text);
	if (!lost)
		return;
	collection->recording->info.lost_calls = lost;
	note_add(
		collection->recording, "calls",
		"%s calls were lost to full buffers, so the counts are too low. Raise --buffer-size, or count fewer functions.",
		text_count(lost).text);
}

static void counter_close(struct source *source)
{
	struct call_counter *counter = (void *)source;

	perf_set_close(&counter->set);
	uprobes_close(&counter->probes);
	table_free(&counter->sums);
	g_free(counter);
}

static bool open_events(struct call_counter *counter, struct collection *collection, GError **error)
{
	struct recording *recording = collection->recording;
	struct event_type event_type = { .name = recording_string(recording, EXACT_CALLS),
					 .unit = UNIT_EVENTS,
					 .kind = KIND_CALLS,
					 .cause = CAUSE_EXACT };
	struct perf_stream stream = {
		.attr = perf_attributes(PERF_TYPE_TRACEPOINT, uprobes_tracepoint(&counter->probes)),
		.event_type = table_intern(&recording->event_types, event_type)
	};

	stream.attr.sample_period = 1;
	stream.attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_STACK_USER;
	stream.attr.sample_stack_user = sizeof(uint64_t);
	array_push(&counter->set.streams, stream);
	counter->set.use = RING_CALLS;
	counter->set.ring_size = RING_BYTES;
	return perf_set_open(&counter->set, collection) ||
	       fail_errno(error, "cannot switch on the probes that count calls");
}

struct source *call_counter_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = { .enable = counter_enable,
					       .drain = counter_drain,
					       .finish = counter_finish,
					       .close = counter_close };

	if (!collection->plan->counted_functions)
		return NULL;

	struct call_counter *counter = g_new(struct call_counter, 1);

	*counter = (struct call_counter){ .source.ops = &ops };
	if (uprobes_open(&counter->probes, collection, error) &&
	    open_events(counter, collection, error))
		return &counter->source;
	counter_close(&counter->source);
	return NULL;
}
