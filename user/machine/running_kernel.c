#include "machine/running_kernel.h"

#include <Zydis/Zydis.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/cursor.h"
#include "base/sort.h"
#include "elf/file.h"
#include "system/file.h"
#include "system/rights.h"

enum {
	PAGE = 4096,
	MOST_ID_BYTES = 64,
	/* A wider gap than this leads to other code; it is not one function. */
	LARGEST_FUNCTION = 256 << 10,
};

struct running_kernel {
	pthread_mutex_t lock;
	bool symbols_read, core_opened;
	char *listing; /* /proc/kallsyms, cut into names */
	struct symbol_table symbols; /* at their addresses; `source` stands for the module */
	GSList *cached_names;
	struct elf_file *core;
};

struct running_kernel *running_kernel_new(void)
{
	struct running_kernel *kernel = g_new0(struct running_kernel, 1);

	pthread_mutex_init(&kernel->lock, NULL);
	return kernel;
}

void running_kernel_free(struct running_kernel *kernel)
{
	symbol_table_free(&kernel->symbols);
	elf_file_close(kernel->core);
	pthread_mutex_destroy(&kernel->lock);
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

/* Parses "ADDRESS TYPE NAME[\t[MODULE]]". Data gets no name, but still ends a function. */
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
	pthread_mutex_lock(&kernel->lock);
	if (!kernel->symbols_read)
		read_symbols(kernel);
	kernel->symbols_read = true;
	pthread_mutex_unlock(&kernel->lock);
	return &kernel->symbols;
}

/*
 * Symbols are kept in the user's cache, as offsets. Without it, naming a 0.5 s recording of Python
 * takes 91 ms instead of 34. A file is a checksum, seeded with the format's version,
 * then entries each followed by a name.
 */
enum { VERSION = 1 };

struct entry {
	uint32_t address, size, traits;
};

/* Adds the symbols to the table, and returns the memory that holds their names; NULL if absent. */
static void *cache_load(const char *key, struct symbol_table *table)
{
	g_autofree char *path = rights_cache_path("kernels", key);
	g_autofree char *bytes = NULL;
	struct entry entry;
	size_t size;

	if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
	    !g_file_get_contents(path, &bytes, &size, NULL))
		return NULL;

	struct cursor file = cursor_over(bytes, size);
	uint64_t checksum = cursor_u64(&file);

	if (checksum != XXH3_64bits_withSeed(file.at, cursor_left(&file), VERSION))
		return NULL;
	while (cursor_copy(&file, &entry, sizeof(entry)))
		symbol_table_add(table, (struct symbol){ .address = entry.address,
							 .size = entry.size,
							 .name = cursor_string(&file),
							 .traits = entry.traits });
	return g_steal_pointer(&bytes);
}

/* Failure is silent: the next reader lists them again. */
static void cache_store(const char *key, const struct symbol_table *table)
{
	g_autofree char *path = rights_cache_path("kernels", key);
	uint64_t checksum = 0;
	g_autoptr(GString) file = g_string_new_len((const char *)&checksum, sizeof(checksum));

	for_each(symbol, &table->symbols) {
		struct entry entry = { .address = symbol->address,
				       .size = symbol->size,
				       .traits = symbol->traits };

		g_string_append_len(file, (const char *)&entry, sizeof(entry));
		g_string_append_len(file, symbol->name, (gssize)strlen(symbol->name) + 1);
	}
	checksum = XXH3_64bits_withSeed(file->str + sizeof(checksum), file->len - sizeof(checksum),
					VERSION);
	memcpy(file->str, &checksum, sizeof(checksum));
	g_file_set_contents_full(path, file->str, (gssize)file->len,
				 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
				 0600, NULL);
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
					 (struct symbol){ .address = symbol->address - base,
							  .size = symbol->size,
							  .name = symbol->name,
							  .traits = symbol->traits });
}

void running_kernel_functions(struct running_kernel *kernel, const char *module, uint64_t base,
			      struct symbol_table *functions)
{
	g_autofree char *key = cache_key(module);
	void *names = key ? cache_load(key, functions) : NULL;

	if (names) {
		pthread_mutex_lock(&kernel->lock);
		kernel->cached_names = g_slist_prepend(kernel->cached_names, names);
		pthread_mutex_unlock(&kernel->lock);
	} else {
		list_functions(kernel, module, base, functions);
		if (key && functions->symbols.count)
			cache_store(key, functions);
	}
	symbol_table_sort(functions);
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
	AS_ROOT;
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

kernel_module_list running_kernel_modules(void)
{
	enum { NAME, SIZE, ADDRESS = 5 };
	AS_ROOT;
	g_autofree char *text = file_text("/proc/modules");
	kernel_module_list modules = { 0 };

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		g_auto(GStrv) fields = g_strsplit(line, " ", -1);

		if (g_strv_length(fields) > ADDRESS)
			array_push(&modules, (struct kernel_module){
						     .address = strtoull(fields[ADDRESS], NULL, 16),
						     .size = strtoull(fields[SIZE], NULL, 10),
						     .name = g_intern_string(fields[NAME]) });
	}
	array_sort_by_first(&modules);
	return modules;
}

uint64_t running_kernel_base(const char *module)
{
	if (!module)
		return text_start();

	kernel_module_list modules = running_kernel_modules();
	uint64_t address = 0;

	for_each(loaded, &modules)
		if (!strcmp(loaded->name, module))
			address = loaded->address;
	array_free(&modules);
	return address;
}

static const struct elf_file *core_of(struct running_kernel *kernel)
{
	pthread_mutex_lock(&kernel->lock);
	if (!kernel->core_opened) {
		AS_ROOT;

		kernel->core = elf_file_open("/proc/kcore", NULL);
	}
	kernel->core_opened = true;
	pthread_mutex_unlock(&kernel->lock);
	return kernel->core;
}

bool running_kernel_read(struct running_kernel *kernel, uint64_t address, void *bytes, size_t size)
{
	const struct elf_file *core = core_of(kernel);
	uint64_t offset;

	return core && elf_file_offset_of(core, address, &offset) &&
	       file_read_at(core->fd, bytes, size, offset);
}

#define KERNEL_MAP_START UINT64_C(0xffffffff80000000)
#define MODULES_END UINT64_C(0xffffffffff000000)
#define KERNEL_HALF_START UINT64_C(0xff00000000000000)

enum { BREAKPOINT = 0xcc };

static uint64_t concealed(const struct kernel_layout *layout, uint64_t address)
{
	if (address - layout->base < layout->size)
		return address - layout->base;
	if (address - layout->kernel < kernel_image_room(layout->kernel))
		return KERNEL_SEEN_FROM_MODULE + (address - layout->kernel);
	return 0;
}

/* Small negative numbers and masks have their high bits set too, and must stay as they are. */
static bool is_address(const struct kernel_layout *layout, uint64_t value, unsigned bits, bool wide)
{
	bool known = value - layout->base < layout->size ||
		     value - layout->kernel < kernel_image_room(layout->kernel);

	if (known || (bits == 32 && !wide))
		return known;
	return value > (bits == 64 ? KERNEL_HALF_START : KERNEL_MAP_START) && value < MODULES_END &&
	       -value & (-value - 1);
}

struct field {
	uint8_t *bytes;
	unsigned bits;
	bool relative, wide;
};

static void conceal_field(const struct kernel_layout *layout, uint64_t next, struct field field)
{
	int64_t whole;
	int32_t half;

	if (field.bits < 32)
		return;
	memcpy(field.bits == 64 ? (void *)&whole : &half, field.bytes, field.bits / 8);

	uint64_t value = field.bits == 64 ? whole : half;

	/* A distance gives the base away if it leads to a fixed address, as per-CPU data has. */
	if (field.relative)
		value = concealed(layout, layout->base + next + value) - next;
	else if (is_address(layout, value, field.bits, field.wide))
		value = concealed(layout, value);
	memcpy(field.bytes, &value, field.bits / 8);
}

static void conceal_instruction(const struct kernel_layout *layout, uint64_t offset, uint8_t *code,
				const ZydisDecodedInstruction *instruction)
{
	const ZydisDecodedInstructionRaw *raw = &instruction->raw;
	uint64_t next = offset + instruction->length;
	bool from_ip = instruction->attributes & ZYDIS_ATTRIB_HAS_MODRM && !raw->modrm.mod &&
		       raw->modrm.rm == 5;

	conceal_field(layout, next,
		      (struct field){ .bytes = code + raw->disp.offset,
				      .bits = raw->disp.size,
				      .relative = from_ip,
				      .wide = true });
	conceal_field(layout, next,
		      (struct field){ .bytes = code + raw->imm[0].offset,
				      .bits = raw->imm[0].size,
				      .relative = raw->imm[0].is_relative,
				      .wide = instruction->operand_width == 64 });
}

void kernel_conceal(const struct kernel_layout *layout, uint64_t offset, uint8_t *code, size_t size)
{
	ZydisDecodedInstruction instruction;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t at = 0; at < size; at += instruction.length) {
		if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code + at, size - at,
							      &instruction))) {
			/* What cannot be decoded cannot be checked. */
			memset(code + at, BREAKPOINT, size - at);
			return;
		}
		conceal_instruction(layout, offset + at, code + at, &instruction);
	}
}
