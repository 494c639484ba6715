/*
 * An ELF file of either class. It is read piece by piece and never mapped, so a file that is cut
 * or rewritten while it is open cannot raise SIGBUS, and what was read never changes. Each is used
 * by one thread at a time.
 */
#pragma once

#include <gelf.h>

#include "base/array.h"
#include "base/error.h"

/* What tells a file from its successor when there is no build id. As in struct module. */
struct file_stamp {
	uint64_t size, modified /* nanoseconds */, inode;
	uint64_t changed; /* the time of its inode, which cannot be set back */
};

/* A loadable segment. */
struct segment {
	uint64_t address, offset, file_size, memory_size;
	bool executable, writable;
};

struct elf_file {
	Elf *elf;
	char *path; /* for messages, and for finding the files beside it */
	char *build_id; /* in hex; "" if it has none */
	struct file_stamp stamp; /* when it was opened */
	ARRAY(struct segment) segments;
	ARRAY(uint64_t) section_addresses; /* of a kernel module: see relocatable_lay_out */

	bool was_served; /* by debuginfod */

	int fd;
	bool owns_fd;
	uint8_t *copy; /* as long as the file, and filled in as it is asked for */
	uint8_t *copied; /* a flag for each block of `copy` */
};

/* Accepts only a regular file. If it `owns_fd`, that is closed with the file, or on failure. */
struct elf_file *elf_file_begin(int fd, bool owns_fd, const char *path, GError **error);
/* `fd` stays the caller's, and must stay open. */
struct elf_file *elf_file_from_fd(int fd, const char *path, GError **error);
struct elf_file *elf_file_open(const char *path, GError **error);
/* From a copy of the bytes. */
struct elf_file *elf_file_from_memory(const void *bytes, size_t size, const char *name,
				      GError **error);
/* The vdso that this kernel gives 64-bit processes, or NULL. */
struct elf_file *elf_file_vdso(void);

void elf_file_close(struct elf_file *file);
typedef struct elf_file elf_file_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(elf_file_t, elf_file_close)

/* False, with errno set, unless `fd` is a regular file. */
bool file_stamp_read(int fd, struct file_stamp *stamp);
/* Whether it has been written to since it was opened, so that what was read cannot be trusted. */
bool elf_file_changed(const struct elf_file *file);

/* A build id in hex. The caller frees it. */
char *build_id_text(const uint8_t *id, size_t size);

/* Between offsets in the file and addresses as nm prints them. */
bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
/* The segment that holds an address in memory, or NULL. */
const struct segment *elf_file_segment_at(const struct elf_file *file, uint64_t address);

/* Bytes by offset or by address, valid until the file is closed; NULL unless it has them all. */
const uint8_t *elf_file_read(struct elf_file *file, uint64_t offset, uint64_t size);
const uint8_t *elf_file_bytes(struct elf_file *file, uint64_t address, uint64_t size);

/* Fills *header for each section in turn. */
#define for_each_section(section, header, file) \
	for (Elf_Scn *section = NULL;           \
	     (section = elf_nextscn((file)->elf, section)) && gelf_getshdr(section, header);)

/* The first section of that name whose contents are in the file, or NULL. */
Elf_Scn *elf_file_section(struct elf_file *file, const char *name, GElf_Shdr *header);
/* "" if it has none. */
const char *elf_file_section_name(struct elf_file *file, const GElf_Shdr *header);

uint64_t elf_file_section_address(const struct elf_file *file, Elf_Scn *section,
				  const GElf_Shdr *header);
uint64_t elf_file_symbol_address(const struct elf_file *file, const GElf_Sym *symbol);
/* The header of an image that only presents sections to libdw. Section 1 holds their names. */
Elf64_Ehdr elf_header_for_sections(unsigned type, size_t table_offset, unsigned count);

/* Linkers leave the DWARF of discarded functions below this, where it overlaps others. */
uint64_t elf_file_lowest_code(struct elf_file *file);

bool elf_file_is_64_bit(const struct elf_file *file);

/* Kernel modules are object files, whose sections get addresses only as they are loaded. */

/* Places the code as the kernel does, from address 0. Other kinds of file are left as they are. */
void relocatable_lay_out(struct elf_file *file);

/* Fills in the addresses and offsets in a debug section of a file that was laid out. */
void relocatable_apply(struct elf_file *file, size_t section_number, uint8_t *bytes, size_t size);
