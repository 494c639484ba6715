#include "elf/file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "system/file.h"

enum { BLOCK = 16 << 10 };

__attribute__((constructor)) static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

bool file_stamp_read(int fd, struct file_stamp *stamp)
{
	struct stat status;

	if (fstat(fd, &status))
		return false;
	if (!S_ISREG(status.st_mode)) {
		errno = S_ISDIR(status.st_mode) ? EISDIR : ENOEXEC;
		return false;
	}
	*stamp = (struct file_stamp){ .size = status.st_size,
				      .modified = timespec_ns(status.st_mtim),
				      .inode = status.st_ino,
				      .changed = timespec_ns(status.st_ctim) };
	return true;
}

char *build_id_text(const uint8_t *id, size_t size)
{
	GString *text = g_string_sized_new(2 * size);

	for (size_t i = 0; i < size; i++)
		g_string_append_printf(text, "%02x", id[i]);
	return g_string_free(text, FALSE);
}

static void read_segments(struct elf_file *file)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(file->elf, i, &header); i++)
		if (header.p_type == PT_LOAD)
			array_push(&file->segments, (struct segment){
							    .address = header.p_vaddr,
							    .offset = header.p_offset,
							    .file_size = header.p_filesz,
							    .memory_size = header.p_memsz,
							    .executable = header.p_flags & PF_X,
							    .writable = header.p_flags & PF_W,
						    });
}

static bool read_headers(struct elf_file *file, GError **error)
{
	const void *id = NULL;

	if (!file_stamp_read(file->fd, &file->stamp))
		return fail_errno(error, "cannot read %s", file->path);
	file->elf = elf_begin(file->fd, ELF_C_READ, NULL);
	if (!file->elf || elf_kind(file->elf) != ELF_K_ELF)
		return fail(error, "%s is not an ELF file", file->path);
	read_segments(file);

	ssize_t id_size = dwelf_elf_gnu_build_id(file->elf, &id);

	file->build_id = build_id_text(id, MAX(id_size, 0));
	return true;
}

struct elf_file *elf_file_begin(int fd, bool owns_fd, const char *path, GError **error)
{
	g_autoptr(elf_file_t) file = g_new(struct elf_file, 1);

	*file = (struct elf_file){ .fd = fd, .owns_fd = owns_fd, .path = g_strdup(path) };
	return read_headers(file, error) ? g_steal_pointer(&file) : NULL;
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	if (file->copy)
		munmap(file->copy, file->stamp.size);
	if (file->owns_fd)
		file_close(&file->fd);
	array_free(&file->segments);
	array_free(&file->section_addresses);
	g_free(file->copied);
	g_free(file->build_id);
	g_free(file->path);
	g_free(file);
}

struct elf_file *elf_file_from_fd(int fd, const char *path, GError **error)
{
	return elf_file_begin(fd, false, path, error);
}

struct elf_file *elf_file_open(const char *path, GError **error)
{
	int fd = file_open_regular(path);

	if (fd < 0) {
		error_set_from_errno(error, "cannot open %s", path);
		return NULL;
	}
	return elf_file_begin(fd, true, path, error);
}

struct elf_file *elf_file_from_memory(const void *bytes, size_t size, const char *name,
				      GError **error)
{
	int fd = memfd_create("elf", MFD_CLOEXEC);

	if (fd < 0 || !file_write(fd, bytes, size)) {
		error_set_from_errno(error, "cannot copy %s", name);
		file_close(&fd);
		return NULL;
	}
	return elf_file_begin(fd, true, name, error);
}

struct elf_file *elf_file_vdso(void)
{
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);

	if (!header)
		return NULL;
	/* The section headers come last. */
	return elf_file_from_memory(header, header->e_shoff + header->e_shnum * header->e_shentsize,
				    "[vdso]", NULL);
}

bool elf_file_changed(const struct elf_file *file)
{
	struct file_stamp now;
	struct stat at_path;

	if (!file_stamp_read(file->fd, &now) ||
	    memcmp(&now, &file->stamp, offsetof(struct file_stamp, changed)))
		return true;
	/* `cp -p` restores the rest. A rename or unlink changes the inode too, harmlessly. */
	return now.changed != file->stamp.changed && !stat(file->path, &at_path) &&
	       at_path.st_ino == now.inode;
}

/*
 * Each segment has its own distance between offset and address. lld and mold let segments share a
 * page of the file, so only the exact range counts, never the page-aligned mapping.
 */
bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
	const struct segment *found = NULL;

	for_each(segment, &file->segments)
		if (offset - segment->offset < segment->file_size && !(found && found->executable))
			found = segment;
	if (found)
		*address = offset - found->offset + found->address;
	return found;
}

const struct segment *elf_file_segment_at(const struct elf_file *file, uint64_t address)
{
	for_each(segment, &file->segments)
		if (address - segment->address < segment->memory_size)
			return segment;
	return NULL;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
	const struct segment *segment = elf_file_segment_at(file, address);

	if (!segment || address - segment->address >= segment->file_size)
		return false;
	*offset = address - segment->address + segment->offset;
	return true;
}

const uint8_t *elf_file_read(struct elf_file *file, uint64_t offset, uint64_t size)
{
	if (offset > file->stamp.size || size > file->stamp.size - offset ||
	    (!file->copy && !(file->copy = file_map_reserve(file->stamp.size))))
		return NULL;
	file->copied = file->copied ?: g_malloc0(file->stamp.size / BLOCK + 1);
	for (uint64_t block = offset / BLOCK; block * BLOCK < offset + size; block++) {
		uint64_t start = block * BLOCK;

		if (!file->copied[block] &&
		    !file_read_at(file->fd, file->copy + start,
				  MIN(BLOCK, file->stamp.size - start), start))
			return NULL;
		file->copied[block] = true;
	}
	return file->copy + offset;
}

const uint8_t *elf_file_bytes(struct elf_file *file, uint64_t address, uint64_t size)
{
	const struct segment *segment = elf_file_segment_at(file, address);
	uint64_t within = segment ? address - segment->address : 0;

	if (!segment || within > segment->file_size || size > segment->file_size - within)
		return NULL;
	return elf_file_read(file, segment->offset + within, size);
}

const char *elf_file_section_name(struct elf_file *file, const GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names))
		return "";
	return elf_strptr(file->elf, names, header->sh_name) ?: "";
}

Elf_Scn *elf_file_section(struct elf_file *file, const char *name, GElf_Shdr *header)
{
	for_each_section(section, header, file)
		if (header->sh_type != SHT_NOBITS &&
		    !strcmp(elf_file_section_name(file, header), name))
			return section;
	return NULL;
}

static uint64_t placed_at(const struct elf_file *file, size_t section_number)
{
	return section_number < file->section_addresses.count
		       ? file->section_addresses.items[section_number]
		       : 0;
}

uint64_t elf_file_section_address(const struct elf_file *file, Elf_Scn *section,
				  const GElf_Shdr *header)
{
	return header->sh_addr + placed_at(file, elf_ndxscn(section));
}

uint64_t elf_file_symbol_address(const struct elf_file *file, const GElf_Sym *symbol)
{
	return symbol->st_value + placed_at(file, symbol->st_shndx);
}

bool elf_file_is_64_bit(const struct elf_file *file)
{
	return gelf_getclass(file->elf) == ELFCLASS64;
}

Elf64_Ehdr elf_header_for_sections(unsigned type, size_t table_offset, unsigned count)
{
	return (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = type,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_shoff = table_offset,
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = count,
		.e_shstrndx = 1,
	};
}

uint64_t elf_file_lowest_code(struct elf_file *file)
{
	uint64_t lowest = UINT64_MAX;
	GElf_Shdr header;

	for_each_section(section, &header, file)
		if (header.sh_flags & SHF_EXECINSTR)
			lowest = MIN(lowest, elf_file_section_address(file, section, &header));
	return lowest;
}

/* Data and start-up code lie elsewhere in the kernel, so they go out of the way. */
enum { ELSEWHERE = 1 << 29 };

void relocatable_lay_out(struct elf_file *file)
{
	uint64_t ends[2] = { 0, ELSEWHERE };
	GElf_Ehdr file_header;
	GElf_Shdr header;

	if (!gelf_getehdr(file->elf, &file_header) || file_header.e_type != ET_REL)
		return;
	for_each_section(section, &header, file) {
		bool stays = header.sh_flags & SHF_EXECINSTR &&
			     !g_str_has_prefix(elf_file_section_name(file, &header), ".init");
		uint64_t *end = &ends[!stays], alignment = header.sh_addralign ?: 1;

		array_resize(&file->section_addresses, elf_ndxscn(section) + 1);
		if (!(header.sh_flags & SHF_ALLOC))
			continue;
		*end = (*end + alignment - 1) & ~(alignment - 1);
		*array_last(&file->section_addresses) = *end;
		*end += header.sh_size;
	}
}

static void apply_section(struct elf_file *file, Elf_Scn *section, const GElf_Shdr *header,
			  uint8_t *bytes, size_t size)
{
	Elf_Data *data = elf_getdata(section, NULL);
	Elf_Data *symbols = elf_getdata(elf_getscn(file->elf, header->sh_link), NULL);
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
		unsigned type = GELF_R_TYPE(relocation.r_info);
		size_t width = type == R_X86_64_64 ? 8 : type == R_X86_64_32 ? 4 : 0;

		if (width > size || relocation.r_offset > size - width ||
		    !gelf_getsym(symbols, GELF_R_SYM(relocation.r_info), &symbol))
			continue;

		uint64_t value = elf_file_symbol_address(file, &symbol) + relocation.r_addend;

		memcpy(bytes + relocation.r_offset, &value, width);
	}
}

void relocatable_apply(struct elf_file *file, size_t section_number, uint8_t *bytes, size_t size)
{
	GElf_Shdr header;

	if (!file->section_addresses.count)
		return;
	for_each_section(section, &header, file)
		if (header.sh_type == SHT_RELA && header.sh_info == section_number)
			apply_section(file, section, &header, bytes, size);
}
