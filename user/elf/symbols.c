#include "elf/symbols.h"

#include "base/sort.h"
#include "elf/compression.h"
#include "elf/detour.h"
#include "elf/frame_bounds.h"
#include "elf/go_table.h"
#include "elf/plt.h"

enum { VERSION_HIDDEN = 0x8000 };

struct elf_symbols {
	struct elf_file *file, *mini;
	struct ranges code, stub_code; /* executable sections */
	struct symbol_table functions, ifuncs, variables, stubs, slots;
	struct ranges frames;
	struct ranges beginnings; /* of functions; the values are positions in `functions` */
	GStringChunk *texts;
	bool complete, frames_read, stubs_read;
};

static bool is_old_version(const char *name, Elf_Data *versions, int i)
{
	const char *at = strchr(name, '@');
	GElf_Versym version;

	if (at)
		return at[1] != '@';
	return versions && gelf_getversym(versions, i, &version) && version & VERSION_HIDDEN;
}

static uint32_t traits_of(const GElf_Sym *entry, bool old, uint64_t entry_point)
{
	unsigned type = GELF_ST_TYPE(entry->st_info), binding = GELF_ST_BIND(entry->st_info);

	return (binding == STB_GLOBAL ? SYMBOL_GLOBAL : 0) |
	       (binding != STB_LOCAL && !old ? SYMBOL_EXPORTED : 0) | (old ? 0 : SYMBOL_CURRENT) |
	       (type != STT_GNU_IFUNC ? SYMBOL_DIRECT : 0) |
	       (type != STT_NOTYPE || entry->st_value == entry_point ? SYMBOL_TYPED : 0);
}

static void file_symbol(struct elf_symbols *symbols, struct symbol symbol, unsigned type)
{
	if (type == STT_OBJECT && symbol.size)
		symbol_table_add(&symbols->variables, symbol);
	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
	    !ranges_find(&symbols->code, symbol.address))
		return;
	symbol_table_add(&symbols->functions, symbol);
	if (type == STT_GNU_IFUNC) {
		symbol.size = 1;
		symbol_table_add(&symbols->ifuncs, symbol);
	}
}

/* Up to the last NUL. elf_strptr would look for that again for each of a million symbols. */
static const char *read_names(struct elf_file *file, size_t section, size_t *size)
{
	Elf_Data *data = elf_rawdata(elf_getscn(file->elf, section), NULL);
	const char *names = data ? data->d_buf : NULL;
	const char *end = names ? memrchr(names, 0, data->d_size) : NULL;

	*size = end ? end - names : 0;
	return names;
}

static void read_table(struct elf_symbols *symbols, struct elf_file *file, Elf_Scn *section,
		       const GElf_Shdr *header)
{
	GElf_Shdr other;
	Elf_Data *data = elf_getdata(section, NULL);
	Elf_Scn *versioning = header->sh_type == SHT_DYNSYM
				      ? elf_file_section(file, ".gnu.version", &other)
				      : NULL;
	Elf_Data *versions = elf_getdata(versioning, NULL);
	size_t names_size;
	const char *names = read_names(file, header->sh_link, &names_size);
	GElf_Ehdr file_header = { 0 };
	uint32_t source = 0;
	GElf_Sym entry;

	/* The loader begins at a bare label, which is the root of every stack before main. */
	gelf_getehdr(file->elf, &file_header);
	for (int i = 1; gelf_getsym(data, i, &entry); i++) {
		const char *name = entry.st_name < names_size ? names + entry.st_name : "";
		unsigned type = GELF_ST_TYPE(entry.st_info);
		bool local = GELF_ST_BIND(entry.st_info) == STB_LOCAL;

		/* The linker lists the hidden symbols, which it made local, under an empty name. */
		if (type == STT_FILE)
			source = !strcmp(name, "go.go") ? GO_SOURCE : *name ? (uint32_t)i : 0;
		symbols->complete |= header->sh_type == SHT_SYMTAB && local && *name;
		if (*name && entry.st_shndx != SHN_UNDEF && entry.st_shndx != SHN_ABS)
			file_symbol(symbols,
				    (struct symbol){
					    .address = elf_file_symbol_address(file, &entry),
					    .size = entry.st_size,
					    .name = name,
					    .source = local ? source : 0,
					    .traits = traits_of(&entry,
								is_old_version(name, versions, i),
								file_header.e_entry) },
				    type);
	}
}

static void read_tables(struct elf_symbols *symbols, struct elf_file *file, unsigned type)
{
	GElf_Shdr header;

	for_each_section(section, &header, file)
		if (header.sh_type == type)
			read_table(symbols, file, section, &header);
}

static struct elf_file *open_mini_debug_info(struct elf_file *file)
{
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(elf_file_section(file, ".gnu_debugdata", &header), NULL);

	return data ? elf_file_unpack(data->d_buf, data->d_size, file->path) : NULL;
}

static void list_code_sections(struct elf_symbols *symbols)
{
	GElf_Shdr header;

	for_each_section(section, &header, symbols->file) {
		bool stubs = plt_is_stub_section(elf_file_section_name(symbols->file, &header));
		uint64_t start = elf_file_section_address(symbols->file, section, &header);

		if (header.sh_flags & SHF_EXECINSTR)
			ranges_add(stubs ? &symbols->stub_code : &symbols->code, start,
				   start + header.sh_size, 0);
	}
	/* Without section headers, the debug file's symbols can still be of use. */
	if (!symbols->code.list.count)
		for_each(segment, &symbols->file->segments)
			if (segment->executable)
				ranges_add(&symbols->code, segment->address,
					   segment->address + segment->memory_size, 0);
	ranges_sort(&symbols->code);
	ranges_sort(&symbols->stub_code);
}

static const struct ranges *frames_of(struct elf_symbols *symbols)
{
	if (!symbols->frames_read)
		frame_bounds_read(symbols->file, &symbols->frames);
	symbols->frames_read = true;
	return &symbols->frames;
}

struct elf_symbols *elf_symbols_read(struct elf_file *file, struct elf_file *debug)
{
	struct elf_symbols *symbols = g_new(struct elf_symbols, 1);

	*symbols = (struct elf_symbols){ .file = file,

					 .texts = g_string_chunk_new(4096) };
	list_code_sections(symbols);
	if (debug && debug != file)
		read_tables(symbols, debug, SHT_SYMTAB);
	if (!symbols->complete)
		read_tables(symbols, file, SHT_SYMTAB);
	if (!symbols->complete && (symbols->mini = open_mini_debug_info(file)))
		read_tables(symbols, symbols->mini, SHT_SYMTAB);
	if (!symbols->complete) {
		struct go_table go = go_table_read(file);

		go_table_add_functions(&go, &symbols->functions);
	}
	read_tables(symbols, file, SHT_DYNSYM);
	symbol_table_sort(&symbols->functions);
	/* They will be needed, and files are opened in parallel. */
	if (!symbols->complete)
		frames_of(symbols);
	return symbols;
}

void elf_symbols_free(struct elf_symbols *symbols)
{
	if (!symbols)
		return;
	symbol_table_free(&symbols->functions);
	symbol_table_free(&symbols->ifuncs);
	symbol_table_free(&symbols->variables);
	symbol_table_free(&symbols->stubs);
	symbol_table_free(&symbols->slots);
	ranges_free(&symbols->code);
	ranges_free(&symbols->stub_code);
	ranges_free(&symbols->frames);
	ranges_free(&symbols->beginnings);
	g_string_chunk_free(symbols->texts);
	elf_file_close(symbols->mini);
	g_free(symbols);
}

void elf_symbols_follow_jumps(struct elf_symbols *symbols)
{
	struct symbol_table *table = &symbols->functions;

	for (uint32_t i = 0, count = table->symbols.count; i < count; i++) {
		struct symbol symbol = table->symbols.items[i];
		uint64_t target;

		if (!function_only_jumps(symbols->file, symbol.address, &target))
			continue;

		const struct range *frame = ranges_find(frames_of(symbols), target);

		if (frame && frame->start == target && !symbol_table_at(table, target)) {
			symbol.address = target;
			symbol.size = frame->end - target;
			symbol_table_add(table, symbol);
		}
	}
	symbol_table_sort(table);
}

static void read_stubs_and_data(struct elf_symbols *symbols)
{
	if (symbols->stubs_read)
		return;
	symbols->stubs_read = true;
	symbol_table_sort(&symbols->ifuncs);
	symbol_table_sort(&symbols->variables);
	plt_read(symbols->file, &symbols->functions, &symbols->ifuncs, symbols->texts,
		 &symbols->stubs, &symbols->slots);
}

/* A local label with no type is a place to jump to; anything else may be called. */
static bool begins_function(const struct symbol *symbol)
{
	return symbol->size || symbol->traits & (SYMBOL_TYPED | SYMBOL_EXPORTED);
}

/* Each runs up to the next. */
static const struct ranges *beginnings_of(struct elf_symbols *symbols)
{
	struct ranges *beginnings = &symbols->beginnings;

	if (beginnings->list.count)
		return beginnings;
	for_each(symbol, &symbols->functions.symbols) {
		if (!begins_function(symbol))
			continue;
		if (beginnings->list.count)
			array_last(&beginnings->list)->end = symbol->address;
		ranges_add(beginnings, symbol->address, UINT64_MAX,
			   symbol - symbols->functions.symbols.items);
	}
	ranges_sort(beginnings);
	return beginnings;
}

/*
 * Assembly often gives no size. Such a function runs up to the next thing that is known to begin,
 * but only a table that has every symbol can say what that is.
 */
static bool find_unsized(struct elf_symbols *symbols, uint64_t address, struct symbol *function)
{
	const struct range *span =
		symbols->complete ? ranges_find(beginnings_of(symbols), address) : NULL;
	const struct symbol *start = span ? &symbols->functions.symbols.items[span->value] : NULL;

	if (!start || start->size || symbol_table_at(&symbols->functions, start->address) ||
	    ranges_find(frames_of(symbols), start->address))
		return false;

	uint64_t end = MIN(ranges_find(&symbols->code, start->address)->end,
			   ranges_next_start(frames_of(symbols), start->address));

	*function = *start;
	function->size = MIN(end, span->end) - start->address;
	return address - function->address < function->size;
}

/* The part of an .eh_frame entry that no symbol with a size has claimed. */
static struct symbol function_from_frame(const struct elf_symbols *symbols,
					 const struct range *frame, uint64_t address)
{
	const struct symbol_table *table = &symbols->functions;
	uint64_t start = MAX(frame->start, ranges_reach(&table->ranges, address));
	uint64_t end = MIN(frame->end, ranges_next_start(&table->ranges, address));
	uint32_t before = array_count_up_to(&table->symbols, start);
	const struct symbol *label = before ? &table->symbols.items[before - 1] : NULL;

	return (struct symbol){ .address = start,
				.size = end - start,
				.name = label && label->address == start ? label->name : NULL };
}

static struct symbol stub_at(struct elf_symbols *symbols, const struct range *section,
			     uint64_t address)
{
	read_stubs_and_data(symbols);

	const struct symbol *stub = symbol_table_at(&symbols->stubs, address);
	uint64_t start = MAX(section->start, ranges_reach(&symbols->stubs.ranges, address));
	uint64_t end = MIN(section->end, ranges_next_start(&symbols->stubs.ranges, address));

	return stub ? *stub
		    : (struct symbol){ .address = start, .size = end - start, .name = PLT_NAME };
}

bool elf_symbols_function_at(struct elf_symbols *symbols, uint64_t address, struct symbol *function)
{
	const struct symbol *symbol = symbol_table_at(&symbols->functions, address);
	const struct range *stubs = ranges_find(&symbols->stub_code, address);

	if (stubs) {
		*function = stub_at(symbols, stubs, address);
		return true;
	}
	if (!symbol && ranges_find(&symbols->code, address)) {
		const struct range *frame = ranges_find(frames_of(symbols), address);

		if (!frame)
			return find_unsized(symbols, address, function);
		*function = function_from_frame(symbols, frame, address);
		return true;
	}
	if (symbol)
		*function = *symbol;
	return symbol;
}

const struct symbol *elf_symbols_data_at(struct elf_symbols *symbols, uint64_t address)
{
	read_stubs_and_data(symbols);
	return symbol_table_at(&symbols->slots, address)
		       ?: symbol_table_at(&symbols->variables, address);
}

const struct symbol_table *elf_symbols_functions(const struct elf_symbols *symbols)
{
	return &symbols->functions;
}

bool elf_symbols_are_complete(const struct elf_symbols *symbols)
{
	return symbols->complete;
}

bool elf_symbol_address(struct elf_file *file, const char *name, uint64_t *address)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(elf_file_section(file, ".symtab", &header), NULL);
	GElf_Sym entry;

	for (int i = 1; gelf_getsym(data, i, &entry); i++) {
		if (!g_strcmp0(elf_strptr(file->elf, header.sh_link, entry.st_name), name)) {
			*address = entry.st_value;
			return true;
		}
	}
	return false;
}
