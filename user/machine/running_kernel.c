#include "machine/running_kernel.h"

#include <stdio.h>

#include "base/cursor.h"
#include "base/sort.h"
#include "elf/file.h"
#include "machine/symbol_cache.h"
#include "system/file.h"
#include "system/rights.h"

enum {
	PAGE = 4096,
	MOST_ID_BYTES = 64,
	/* A wider gap than this leads to other code; it is not one function. */
	LARGEST_FUNCTION = 256 << 10,
};

struct running_kernel {
	GMutex lock;
	bool symbols_read, core_opened;
	char *listing; /* /proc/kallsyms, cut into names */
	struct symbol_table symbols; /* at their addresses; `source` stands for the module */
	GSList *cached_names;
	struct elf_file *core;
	GThread *reader;
};

static struct running_kernel *being_read;

static const struct symbol_table *all_symbols(struct running_kernel *kernel);

struct running_kernel *running_kernel_new(void)
{
	if (being_read)
		return g_steal_pointer(&being_read);

	struct running_kernel *kernel = g_new0(struct running_kernel, 1);

	g_mutex_init(&kernel->lock);
	return kernel;
}

static void *read_in_background(void *kernel)
{
	g_autofree char *key = running_kernel_build_id(NULL);

	if (!symbol_cache_has(key))
		all_symbols(kernel);
	return NULL;
}

void running_kernel_read_ahead(void)
{
	if (being_read)
		return;
	being_read = running_kernel_new();
	being_read->reader = g_thread_try_new("kallsyms", read_in_background, being_read, NULL);
}

void running_kernel_free(struct running_kernel *kernel)
{
	if (kernel->reader)
		g_thread_join(kernel->reader);
	symbol_table_free(&kernel->symbols);
	elf_file_close(kernel->core);
	g_mutex_clear(&kernel->lock);
	g_slist_free_full(kernel->cached_names, g_free);
	g_free(kernel->listing);
	g_free(kernel);
}

size_t running_kernel_read_build_id(const char *module, uint8_t *id, size_t most)
{
	AS_ROOT;
	g_autofree char *path =
		module ? g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", module)
		       : g_strdup("/sys/kernel/notes");
	g_autofree char *bytes = NULL;
	size_t size = 0;

	g_file_get_contents(path, &bytes, &size, NULL);
	for (struct cursor notes = cursor_over(bytes, size); cursor_left(&notes);) {
		Elf64_Nhdr note;

		cursor_copy(&notes, &note, sizeof(note));

		const char *owner = cursor_take(&notes, (note.n_namesz + 3UL) & ~3UL);
		const void *found = cursor_take(&notes, (note.n_descsz + 3UL) & ~3UL);

		if (owner && found && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    !memcmp(owner, "GNU", 4) && note.n_descsz <= most) {
			memcpy(id, found, note.n_descsz);
			return note.n_descsz;
		}
	}
	return 0;
}

char *running_kernel_build_id(const char *module)
{
	uint8_t id[MOST_ID_BYTES];

	return build_id_text(id, running_kernel_read_build_id(module, id, sizeof(id)));
}

char *kernel_module_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path + (*path == '[');

	return g_strdelimit(g_strndup(name, strcspn(name, ".]")), "-", '_');
}

/* For "[ext4]"; 0 stands for the kernel itself. */
static uint32_t source_of(const char *bracketed)
{
	return g_str_hash(bracketed) ?: 1;
}

/* Parses "ADDRESS TYPE NAME[\t[MODULE]]". What is not a function gets no name, but still ends one.
 */
static struct symbol parse_symbol(char *line)
{
	struct symbol symbol = { 0 };

	for (; g_ascii_isxdigit(*line); line++)
		symbol.address =
			symbol.address << 4 | (*line <= '9' ? *line - '0' : *line - 'a' + 10);
	if (!line[0] || !line[1] || !line[2] || !strchr("tTwW", line[1]))
		return symbol;

	char *name = line + 3, *tab = strchr(name, '\t');

	if (tab) {
		*tab = '\0';
		symbol.source = source_of(tab + 1);
	}
	/* __pfx_ marks the padding before a function. */
	if (strncmp(name, "__pfx_", 6) != 0 && strcmp(name, "_etext") != 0)
		symbol.name = name;
	symbol.traits = line[1] == 't'	 ? 0
			: line[1] == 'T' ? SYMBOL_EXPORTED | SYMBOL_GLOBAL
					 : SYMBOL_EXPORTED;
	return symbol;
}

/* The kernel gives no sizes: each function runs up to the next symbol. */
static void size_functions(struct symbol_table *table)
{
	uint64_t next = UINT64_MAX, start = UINT64_MAX;
	uint32_t kept = 0;

	array_sort_by_first(&table->symbols);
	for (uint32_t i = table->symbols.count; i-- > 0;) {
		struct symbol *symbol = &table->symbols.items[i];

		if (symbol->address != start)
			next = start;
		start = symbol->address;
		symbol->size =
			next - start <= LARGEST_FUNCTION ? next - start : PAGE - start % PAGE;
	}
	for_each(symbol, &table->symbols)
		if (symbol->name)
			table->symbols.items[kept++] = *symbol;
	table->symbols.count = kept;
}

static void read_symbols(struct running_kernel *kernel)
{
	AS_ROOT;
	char *rest = kernel->listing = file_text("/proc/kallsyms");

	for (char *line; (line = strsep(&rest, "\n"));) {
		struct symbol symbol = parse_symbol(line);

		if (symbol.address >> 63)
			symbol_table_add(&kernel->symbols, symbol);
	}
	size_functions(&kernel->symbols);
}

static const struct symbol_table *all_symbols(struct running_kernel *kernel)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&kernel->lock);

	if (!kernel->symbols_read)
		read_symbols(kernel);
	kernel->symbols_read = true;
	return &kernel->symbols;
}

/* NULL unless build ids tell that a copy is of the same code. */
static char *cache_key(const char *module)
{
	g_autofree char *kernel_id = running_kernel_build_id(NULL);
	g_autofree char *module_id = module ? running_kernel_build_id(module) : NULL;

	return *kernel_id && (!module || *module_id) ? g_strjoin("-", kernel_id, module_id, NULL)
						     : NULL;
}

static void list_functions(struct running_kernel *kernel, const char *module, uint64_t base,
			   struct symbol_table *functions)
{
	g_autofree char *bracketed = module ? g_strdup_printf("[%s]", module) : NULL;
	uint32_t source = module ? source_of(bracketed) : 0;

	for_each(symbol, &all_symbols(kernel)->symbols)
		if (symbol->source == source && symbol->address - base < LARGEST_KERNEL_IMAGE)
			symbol_table_add(functions,
					 (struct symbol){ symbol->address - base, symbol->size,
							  symbol->name, .traits = symbol->traits });
}

void running_kernel_functions(struct running_kernel *kernel, const char *module, uint64_t base,
			      struct symbol_table *functions)
{
	g_autofree char *key = cache_key(module);
	void *names = key ? symbol_cache_load(key, functions) : NULL;

	if (names) {
		g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&kernel->lock);

		kernel->cached_names = g_slist_prepend(kernel->cached_names, names);
	} else {
		list_functions(kernel, module, base, functions);
		if (key && functions->symbols.count)
			symbol_cache_store(key, functions);
	}
	symbol_table_sort(functions);
	symbol_table_index(functions);
}

uint64_t running_kernel_program(struct running_kernel *kernel, const char *name)
{
	uint64_t address = 0;

	for_each(symbol, &all_symbols(kernel)->symbols) {
		if (!symbol->source || !g_str_has_prefix(symbol->name, name))
			continue;
		if (address)
			return 0;
		address = symbol->address;
	}
	return address;
}

/* It comes near the top, and the kernel formats only as much of the file as is read. */
static uint64_t text_start(void)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	uint64_t address = 0;
	char line[1024];

	if (!symbols)
		return 0;
	while (fgets(line, sizeof(line), symbols)) {
		if (g_str_has_suffix(line, " _stext\n")) {
			address = strtoull(line, NULL, 16);
			break;
		}
	}
	fclose(symbols);
	return address;
}

uint64_t running_kernel_base(const char *module)
{
	enum { NAME, ADDRESS = 5 };
	AS_ROOT;

	if (!module)
		return text_start();

	g_autofree char *text = file_text("/proc/modules");
	char *rest = text;

	for (const char *line; (line = strsep(&rest, "\n"));) {
		g_auto(GStrv) fields = g_strsplit(line, " ", -1);

		if (g_strv_length(fields) > ADDRESS && !strcmp(fields[NAME], module))
			return strtoull(fields[ADDRESS], NULL, 16);
	}
	return 0;
}

static const struct elf_file *core_of(struct running_kernel *kernel)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&kernel->lock);

	if (!kernel->core_opened) {
		AS_ROOT;

		kernel->core = elf_file_open("/proc/kcore", NULL);
	}
	kernel->core_opened = true;
	return kernel->core;
}

bool running_kernel_read(struct running_kernel *kernel, uint64_t address, void *bytes, size_t size)
{
	const struct elf_file *core = core_of(kernel);
	uint64_t offset;

	return core && elf_file_offset_of(core, address, &offset) &&
	       file_read_at(core->fd, bytes, size, offset);
}
