// SPDX-License-Identifier: MIT
/*
 * Reads the dynamic linker's tables. dlsym would need libdl, which a container may lack, and it
 * allocates, changes dlerror, and is replaced by sanitizers.
 */
#include <dlfcn.h>
#include <link.h>

#include "preload/heap/library.h"

enum { HIDDEN_VERSION = 0x8000 };

static struct link_map *own, *libc;
static size_t segments_offset; /* of struct segments in a link_map */
static bool libc_is_writable;
static int (*for_each_file)(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context);
static int (*find_object)(void *address, struct dl_find_object *found); /* from glibc 2.35 on */

struct tables {
	Elf64_Sym *symbols;
	const char *names;
	const uint16_t *versions;
	const uint32_t *gnu_hash, *hash;
};

static struct tables tables_of(const struct link_map *file)
{
	struct tables tables = { 0 };

	for (const Elf64_Dyn *entry = file->l_ld; entry && entry->d_tag; entry++) {
		/* A read-only section is not relocated. */
		uintptr_t value = entry->d_un.d_ptr;
		void *address = (void *)(value < file->l_addr ? value + file->l_addr : value);

		if (entry->d_tag == DT_SYMTAB)
			tables.symbols = address;
		else if (entry->d_tag == DT_STRTAB)
			tables.names = address;
		else if (entry->d_tag == DT_VERSYM)
			tables.versions = address;
		else if (entry->d_tag == DT_GNU_HASH)
			tables.gnu_hash = address;
		else if (entry->d_tag == DT_HASH)
			tables.hash = address;
	}
	return tables;
}

static bool defines(const struct tables *tables, uint32_t index, const char *name)
{
	const Elf64_Sym *symbol = &tables->symbols[index];

	return symbol->st_shndx != SHN_UNDEF &&
	       !(tables->versions && tables->versions[index] & HIDDEN_VERSION) &&
	       text_equals(tables->names + symbol->st_name, name);
}

static Elf64_Sym *symbol_in(const struct link_map *file, const char *name)
{
	struct tables tables = tables_of(file);
	const uint32_t *gnu = tables.gnu_hash;
	uint32_t hash = 5381;

	if (!tables.symbols)
		return NULL;
	if (!gnu || !gnu[0]) {
		for (uint32_t index = 0; tables.hash && index < tables.hash[1]; index++)
			if (defines(&tables, index, name))
				return &tables.symbols[index];
		return NULL;
	}
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + *letter;

	/* Four words (buckets, unhashed symbols, filter words, a shift), then those arrays. */
	const uint32_t *buckets = gnu + 4 + 2 * (size_t)gnu[2], *chains = buckets + gnu[0] - gnu[1];

	for (uint32_t index = buckets[hash % gnu[0]]; index;
	     index = chains[index] & 1 ? 0 : index + 1)
		if ((chains[index] ^ hash) <= 1 && defines(&tables, index, name))
			return &tables.symbols[index];
	return NULL;
}

static struct link_map *first_with(struct link_map *file, const char *name)
{
	while (file && !symbol_in(file, name))
		file = file->l_next;
	return file;
}

static void *address_in(const struct link_map *file, const char *name)
{
	const Elf64_Sym *symbol = file ? symbol_in(file, name) : NULL;

	if (!symbol)
		return NULL;

	void *address = (void *)(file->l_addr + symbol->st_value);

	return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)()
							       : address;
}

void *first_symbol(const char *name)
{
	return address_in(first_with(_r_debug.r_map, name), name);
}

void *next_symbol(const char *name)
{
	return address_in(first_with(own->l_next, name), name);
}

void *libc_symbol(const char *name)
{
	return address_in(libc, name);
}

const char *next_file(const char *name)
{
	const struct link_map *file = first_with(own->l_next, name);

	return file ? file->l_name : NULL;
}

bool next_is_libc(const char *name)
{
	return first_with(own->l_next, name) == libc;
}

bool program_defines(const char *name)
{
	return first_with(_r_debug.r_map, name) != own;
}

void symbols_unlist_library(void)
{
	own->l_name[0] = '\0';
}

struct search {
	uintptr_t address;
	struct loaded_file file;
	Elf64_Phdr segment;
};

static int search_file(struct dl_phdr_info *file, size_t size, void *context)
{
	struct search *search = context;
	const void *index = NULL;

	for (const Elf64_Phdr *at = file->dlpi_phdr; at < file->dlpi_phdr + file->dlpi_phnum;
	     at++) {
		uintptr_t start = file->dlpi_addr + at->p_vaddr;

		if (at->p_type == PT_GNU_EH_FRAME)
			index = (void *)start;
		if (at->p_type == PT_LOAD && search->address - start < at->p_memsz)
			search->segment = *at;
	}
	if (search->segment.p_type)
		search->file =
			(struct loaded_file){ .name = file->dlpi_name, .frame_index = index };
	return search->segment.p_type;
}

/* In the private part of a link_map. */
struct segments {
	const Elf64_Phdr *headers;
	Elf64_Addr entry;
	Elf64_Half count;
};

static void find_segments_offset(void)
{
	enum { FURTHEST = 800 };
	const char *headers = __ehdr_start + ((const Elf64_Ehdr *)__ehdr_start)->e_phoff;

	for (size_t offset = sizeof(*own); offset < FURTHEST && !segments_offset; offset += 8)
		if (*(const char **)((char *)own + offset) == headers)
			segments_offset = offset;
}

static void search_without_lock(struct search *search)
{
	for (const struct link_map *file = _r_debug.r_map; file; file = file->l_next) {
		const struct segments *segments = (void *)((char *)file + segments_offset);
		struct dl_phdr_info info = { .dlpi_addr = file->l_addr,
					     .dlpi_name = file->l_name,
					     .dlpi_phdr = segments->headers,
					     .dlpi_phnum = segments->count };

		if (search->address >= file->l_addr && search_file(&info, sizeof(info), search))
			return;
	}
}

/*
 * dl_iterate_phdr takes a lock that a fork can leave held for ever, so it is used only while a
 * library is being unloaded.
 */
static __attribute__((noinline)) struct loaded_file search_files(uintptr_t address)
{
	struct search search = { .address = address };

	__atomic_add_fetch(&process->file_searches, 1, __ATOMIC_SEQ_CST);

	bool is_steady = segments_offset && !__atomic_load_n(&process->unloads, __ATOMIC_SEQ_CST);

	if (is_steady)
		search_without_lock(&search);
	__atomic_sub_fetch(&process->file_searches, 1, __ATOMIC_SEQ_CST);
	if (!is_steady)
		for_each_file(search_file, &search);
	return search.file;
}

int symbols_unload(int (*unload)(void *handle), void *handle)
{
	if (!header)
		return unload(handle);
	__atomic_add_fetch(&process->unloads, 1, __ATOMIC_SEQ_CST);
	for (uint32_t count; (count = __atomic_load_n(&process->file_searches, __ATOMIC_SEQ_CST));)
		await_change(&process->file_searches, count, 20000);

	int result = unload(handle);

	__atomic_sub_fetch(&process->unloads, 1, __ATOMIC_SEQ_CST);
	return result;
}

struct loaded_file loaded_file_at(uintptr_t address)
{
	if (!find_object)
		return search_files(address);

	struct dl_find_object found;

	if (find_object((void *)address, &found))
		return (struct loaded_file){ 0 };
	return (struct loaded_file){ .name = found.dlfo_link_map->l_name,
				     .frame_index = found.dlfo_eh_frame };
}

void symbols_start(void)
{
	for (own = _r_debug.r_map; own->l_ld != _DYNAMIC;)
		own = own->l_next;
	libc = first_with(own, "gnu_get_libc_version");
	for_each_file = libc_symbol("dl_iterate_phdr");
	find_object = libc_symbol("_dl_find_object");
	find_segments_offset();
}

void symbols_unlock_libc(bool writable)
{
	struct search search = { .address = (uintptr_t)tables_of(libc).symbols };
	const Elf64_Phdr *segment = &search.segment;

	for_each_file(search_file, &search);

	int rights = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
		     (writable || segment->p_flags & PF_W ? PROT_WRITE : 0);

	libc_is_writable =
		!protect((void *)(libc->l_addr + segment->p_vaddr), segment->p_memsz, rights) &&
		writable;
}

void symbols_redirect_libc(const char *name, const char *own_name)
{
	Elf64_Sym *symbol = symbol_in(libc, name);

	if (libc_is_writable && symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
		symbol->st_value = (uintptr_t)address_in(own, own_name) - libc->l_addr;
}

void *take_over(const char *name)
{
	void *hidden = next_symbol(name);

	if (next_is_libc(name))
		symbols_redirect_libc(name, name);
	return hidden;
}
