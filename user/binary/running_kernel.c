#include "binary/running_kernel.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/rights.h"
#include "base/sort.h"
#include "binary/elf_file.h"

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
	struct symbol_table symbols;
	uint64_t text_start;
	struct elf_file *core;
	GThread *reader;
};

static struct running_kernel *being_read;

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
	running_kernel_symbols(kernel);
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

	char *name = line + 3;

	*strchrnul(name, '\t') = '\0';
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
		if (!kernel->text_start && !g_strcmp0(symbol.name, "_stext"))
			kernel->text_start = symbol.address;
	}
	size_functions(&kernel->symbols);
	symbol_table_sort(&kernel->symbols);
	symbol_table_index(&kernel->symbols);
}

const struct symbol_table *running_kernel_symbols(struct running_kernel *kernel)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&kernel->lock);

	if (!kernel->symbols_read)
		read_symbols(kernel);
	kernel->symbols_read = true;
	return &kernel->symbols;
}

uint64_t running_kernel_base(struct running_kernel *kernel, const char *module)
{
	enum { NAME, ADDRESS = 5 };

	if (!module) {
		running_kernel_symbols(kernel);
		return kernel->text_start;
	}

	AS_ROOT;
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
