#include "collect/calls/functions.h"

#include <errno.h>

#include "base/name.h"
#include "collect/launch.h"
#include "elf/debug_file.h"
#include "elf/demangle.h"
#include "elf/symbols.h"
#include "system/file.h"
#include "system/rights.h"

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
	struct entry_point entry = { file->stamp.inode };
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
	return uprobes_add(finder->probes, file->fd, entry.offset) ||
	       fail_errno(error, "cannot set a probe on %s in %s", symbol->name, file->path);
}

/* A cold part is jumped to, and an ifunc's address is that of its resolver. */
static enum name_fit symbol_fit(const char *pattern, const struct symbol *symbol)
{
	const uint32_t called = SYMBOL_DIRECT | SYMBOL_TYPED;

	if (!symbol->name || (symbol->traits & called) != called || symbol_hot_length(symbol->name))
		return NAME_DIFFERS;

	g_autofree char *name = symbol_display_name(symbol->name);

	return strcmp(pattern, symbol->name) ? name_fit(pattern, name) : NAME_FITS;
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
	const char *pattern = g_strstrip(parts[0]), *place = parts[1] ? g_strstrip(parts[1]) : "";

	finder->found = 0;
	if (strchr(place, '/')) {
		g_autoptr(elf_file_t) file = elf_file_open(place, error);

		if (!file || !probe_file(finder, pattern, file, error))
			return false;
	} else if (!probe_files(finder, pattern, finder->programs, place, error) ||
		   (!finder->found &&
		    !probe_files(finder, pattern, finder->libraries, place, error))) {
		return false;
	}
	return finder->found ||
	       fail(error,
		    "--count-calls: no function is called %s in %s.\nIt must have a symbol, and be neither inlined everywhere nor an ifunc. For a program that the command starts, or a library that it loads, write %s@PATH.",
		    pattern, *place ? place : "the program or its libraries", pattern);
}

bool counted_functions_probe(const struct collection *collection, struct uprobes *probes,
			     uint32_t *count, GError **error)
{
	g_autoptr(GPtrArray) programs = candidates_new(), libraries = candidates_new();
	struct finder finder = { collection, probes, programs, libraries };
	bool fine = true;

	list_files(&finder);
	for (char **pattern = collection->plan->counted_functions; fine && *pattern; pattern++)
		fine = probe_pattern(&finder, *pattern, error);
	*count = finder.probed.count;
	table_free(&finder.probed);
	return fine;
}
