#include "reduce/allocators.h"

#include "binary/elf_file.h"

struct allocator_code {
	uint64_t offset, size;
	uint32_t module;
};

static bool is_allocator(const char *name)
{
	if (!name || name[0] != '_')
		return false;
	if (g_str_has_prefix(name, "_Znwm") || g_str_has_prefix(name, "_Znam"))
		return true;
	return (name[1] == '_' || name[1] == 'R') &&
	       (strstr(name, "__rdl_") || strstr(name, "__rust_alloc") ||
		strstr(name, "__rust_realloc"));
}

static void search(struct allocators *allocators, uint32_t module, int fd)
{
	g_autoptr(elf_file_t) file = fd >= 0 ? elf_file_from_fd(fd, "", NULL) : NULL;
	GElf_Shdr header;
	Elf_Scn *table = !file ? NULL :
				 elf_file_section(file, ".symtab", &header) ?:
					 elf_file_section(file, ".dynsym", &header);
	Elf_Data *symbols = table ? elf_getdata(table, NULL) : NULL;
	GElf_Sym symbol;

	for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		struct allocator_code code = { .size = symbol.st_size, .module = module };

		if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size &&
		    is_allocator(elf_strptr(file->elf, header.sh_link, symbol.st_name)) &&
		    elf_file_offset_of(file, symbol.st_value, &code.offset))
			array_push(&allocators->code, code);
	}
}

bool allocators_contain(struct allocators *allocators, const struct reducer *reducer,
			const struct location *location)
{
	uint32_t module = location->module;

	if (module >= allocators->searched.count)
		array_resize(&allocators->searched, module + 1);
	if (!allocators->searched.items[module]) {
		allocators->searched.items[module] = true;
		search(allocators, module, reducer_module_file(reducer, module));
	}
	for_each(code, &allocators->code)
		if (code->module == module && location->offset - 1 - code->offset < code->size)
			return true;
	return false;
}

void allocators_free(struct allocators *allocators)
{
	array_free(&allocators->code);
	array_free(&allocators->searched);
}
