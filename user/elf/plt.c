#include "elf/plt.h"

#include "base/cursor.h"

/* Stubs are 8 or 16 bytes, and the section header does not reliably say which. */
enum { SHORT_STUB = 8, LONG_STUB = 16 };

struct reader {
	struct elf_file *file;
	const struct symbol_table *ifuncs, *functions;
	GElf_Shdr table; /* .got */
	GStringChunk *texts;
	struct symbol_table *stubs, *slots;
	ARRAY(uint64_t) lazy_slots; /* by the number that a lazy stub pushes */
	uint64_t table_base; /* what %ebx holds in 32-bit position-independent code */
	bool is_64_bit;
};

bool plt_is_stub_section(const char *name)
{
	return !strcmp(name, ".plt") || g_str_has_prefix(name, ".plt.") || !strcmp(name, ".iplt");
}

static const char *with_suffix(struct reader *reader, const char *name, const char *suffix)
{
	g_autofree char *text = g_strdup_printf("%.*s%s", (int)strcspn(name, "@"), name, suffix);

	return g_string_chunk_insert(reader->texts, text);
}

static const char *target_name(struct reader *reader, const GElf_Shdr *header,
			       const GElf_Rela *relocation)
{
	unsigned type = GELF_R_TYPE(relocation->r_info);

	if (type == (reader->is_64_bit ? R_X86_64_IRELATIVE : R_386_IRELATIVE)) {
		const struct symbol *ifunc = symbol_table_at(reader->ifuncs, relocation->r_addend);

		return ifunc ? ifunc->name : NULL;
	}
	/* Rust calls the functions of its own file through the table too. */
	if (type == R_X86_64_RELATIVE &&
	    relocation->r_offset - reader->table.sh_addr < reader->table.sh_size) {
		const struct symbol *own = symbol_table_at(reader->functions, relocation->r_addend);

		return own && own->address == (uint64_t)relocation->r_addend ? own->name : NULL;
	}
	/* Both processors use these two numbers. */
	if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT)
		return NULL;

	Elf_Scn *symbols = elf_getscn(reader->file->elf, header->sh_link);
	GElf_Shdr symbols_header;
	GElf_Sym symbol;

	if (!gelf_getshdr(symbols, &symbols_header) ||
	    !gelf_getsym(elf_getdata(symbols, NULL), GELF_R_SYM(relocation->r_info), &symbol))
		return NULL;
	return elf_strptr(reader->file->elf, symbols_header.sh_link, symbol.st_name);
}

static bool read_relocation(struct reader *reader, const GElf_Shdr *header, Elf_Data *data, int i,
			    GElf_Rela *relocation)
{
	GElf_Rel plain;

	if (header->sh_type == SHT_RELA)
		return gelf_getrela(data, i, relocation);
	if (!gelf_getrel(data, i, &plain))
		return false;

	const uint8_t *slot = elf_file_bytes(reader->file, plain.r_offset, 4);
	struct cursor addend = cursor_over(slot, slot ? 4 : 0);

	*relocation = (GElf_Rela){ plain.r_offset, plain.r_info, cursor_u32(&addend) };
	return true;
}

static void read_slots(struct reader *reader, Elf_Scn *section, const GElf_Shdr *header)
{
	bool lazy = g_str_has_suffix(elf_file_section_name(reader->file, header), ".plt");
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Rela relocation;

	for (int i = 0; read_relocation(reader, header, data, i, &relocation); i++) {
		const char *name = target_name(reader, header, &relocation);

		if (lazy)
			array_push(&reader->lazy_slots, relocation.r_offset);
		if (name && *name)
			symbol_table_add(
				reader->slots,
				(struct symbol){ .address = relocation.r_offset,
						 .size = reader->is_64_bit ? 8 : 4,
						 .name = with_suffix(reader, name, "@got") });
	}
}

static bool skip(struct cursor *code, const char *bytes)
{
	size_t size = strlen(bytes);

	return cursor_left(code) >= size && !memcmp(code->at, bytes, size) &&
	       cursor_take(code, size);
}

/* The slot that the stub at `address` jumps through, or 0 if no stub begins there. */
static uint64_t slot_of_stub(const struct reader *reader, struct cursor code, uint64_t address)
{
	bool marked =
		skip(&code, "\xf3\x0f\x1e\xfa") || skip(&code, "\xf3\x0f\x1e\xfb"); /* endbr */

	/* With a .plt.sec, what remains in .plt only pushes the relocation's number. */
	if (marked && skip(&code, "\x68")) {
		uint32_t number = cursor_u32(&code) / (reader->is_64_bit ? 1 : sizeof(Elf32_Rel));

		return number < reader->lazy_slots.count ? reader->lazy_slots.items[number] : 0;
	}
	if (skip(&code, "\x41\xbb") || skip(&code, "\xb9")) /* mold passes it in a register */
		cursor_u32(&code);
	skip(&code, "\xf2"); /* bnd */
	if (skip(&code, "\xff\x25")) {
		int32_t operand = (int32_t)cursor_u32(&code);

		return reader->is_64_bit ? address + cursor_offset(&code) + operand
					 : (uint32_t)operand;
	}
	return skip(&code, "\xff\xa3") ? (uint32_t)(reader->table_base + cursor_u32(&code)) : 0;
}

static void read_stubs(struct reader *reader, const GElf_Shdr *header)
{
	const uint8_t *code = elf_file_bytes(reader->file, header->sh_addr, header->sh_size);
	uint64_t end = header->sh_size;

	/* Backwards, so that each stub ends where the next one begins. */
	for (uint64_t n = code ? end / SHORT_STUB : 0; n-- > 0;) {
		uint64_t at = n * SHORT_STUB, size = MIN(end - at, LONG_STUB);
		uint64_t slot =
			slot_of_stub(reader, cursor_over(code + at, size), header->sh_addr + at);
		const struct symbol *target = symbol_table_at(reader->slots, slot);

		if (!slot || !elf_file_segment_at(reader->file, slot))
			continue;
		end = at;
		if (target)
			symbol_table_add(reader->stubs,
					 (struct symbol){ .address = header->sh_addr + at,
							  .size = size,
							  .name = with_suffix(reader, target->name,
									      "@plt") });
	}
}

void plt_read(struct elf_file *file, const struct symbol_table *functions,
	      const struct symbol_table *ifuncs, GStringChunk *texts, struct symbol_table *stubs,
	      struct symbol_table *slots)
{
	struct reader reader = { .file = file,
				 .ifuncs = ifuncs,
				 .functions = functions,
				 .texts = texts,
				 .stubs = stubs,
				 .slots = slots,
				 .is_64_bit = elf_file_is_64_bit(file) };
	GElf_Shdr header;

	if (elf_file_section(file, ".got", &header))
		reader.table = header;
	if (elf_file_section(file, ".got.plt", &header) || elf_file_section(file, ".got", &header))
		reader.table_base = header.sh_addr;
	for_each_section(section, &header, file)
		if ((header.sh_type == SHT_RELA || header.sh_type == SHT_REL) &&
		    header.sh_flags & SHF_ALLOC)
			read_slots(&reader, section, &header);
	symbol_table_sort(slots);
	for_each_section(section, &header, file)
		if (header.sh_type == SHT_PROGBITS &&
		    plt_is_stub_section(elf_file_section_name(file, &header)))
			read_stubs(&reader, &header);
	symbol_table_sort(stubs);
	array_free(&reader.lazy_slots);
}
