#include "reduce/changed_code.h"

#include <unistd.h>

#include "base/clock.h"
#include "elf/file.h"
#include "reduce/maps_text.h"
#include "reduce/stacks/peek.h"
#include "system/file.h"
#include "system/rights.h"

enum { PAGE = 4096, PROBES = 16, MOST_TRIES = 3, CHECKED_PAGES = 4096 };

/* A relocation, a breakpoint or a jump changes no more bytes in a row, and leaves names true. */
enum { LONGEST_PATCH = 8 };

struct checked_page {
	uint64_t address, announced, time;
	uint32_t pid;
};

struct changed_code {
	struct module_set *modules;
	struct checked_page checked_pages[CHECKED_PAGES];
};

struct changed_code *changed_code_new(struct module_set *modules)
{
	struct changed_code *checker = g_new0(struct changed_code, 1);

	checker->modules = modules;
	return checker;
}

/* Up to a page of a process, beside what a file has for it. */
struct comparison {
	uint8_t memory[PAGE], file[PAGE];
};

static bool read_both(struct comparison *both, uint32_t pid, int fd, uint64_t address,
		      uint64_t offset, size_t size)
{
	/* The last page of a file is filled up with zeros. */
	memset(both->file, 0, size);
	return peek_memory(pid, address, both->memory, size) == size &&
	       pread(fd, both->file, size, (off_t)offset) > 0;
}

static bool has_long_change(const struct comparison *both, size_t size)
{
	size_t run = 0;

	for (size_t i = 0; i < size && run <= LONGEST_PATCH; i++)
		run = both->memory[i] != both->file[i] ? run + 1 : 0;
	return run > LONGEST_PATCH;
}

/* Makes anonymous memory of a part of a file's mapping. */
static void disown(struct space *space, const struct mapping *file, uint64_t start, uint64_t end)
{
	space_map(space, &(struct mapping){ .start = start,
					    .end = end,
					    .offset = start,
					    .executable = true,
					    .jit = true,
					    .beneath = file->module,
					    .beneath_shift = file->offset - file->start,
					    .announced = file->announced });
}

/* The same, around the bytes that differ: unlike functions often begin or end alike. */
static void disown_changes(struct space *space, const struct mapping *file,
			   const struct comparison *both, uint64_t address, size_t size)
{
	enum { MARGIN = 16 };
	size_t first = 0, end = size;

	while (both->memory[first] == both->file[first])
		first++;
	while (both->memory[end - 1] == both->file[end - 1])
		end--;
	disown(space, file, address + first - MIN(first, MARGIN),
	       address + MIN(end + MARGIN, size));
}

static bool is_mostly_same(uint32_t pid, int fd, const struct mapping *file)
{
	struct comparison both;
	uint64_t step = ((file->end - file->start) / PROBES / PAGE + 1) * PAGE;
	int balance = 0;

	for (uint64_t at = file->start; at < file->end; at += step) {
		size_t size = MIN(PAGE - at % PAGE, file->end - at);
		bool same =
			read_both(&both, pid, fd, at, file->offset + (at - file->start), size) &&
			!memcmp(both.memory, both.file, size);

		balance += same ? 1 : -1;
	}
	return balance > 0;
}

/* Gives a file those pages of a mapping that are its own, if most are. */
static bool adopt(struct space *space, uint32_t pid, int fd, const struct mapping *file)
{
	struct comparison both;

	if (file->start >= file->end || !is_mostly_same(pid, fd, file))
		return false;
	space_map(space, file);
	for (uint64_t at = file->start, size; at < file->end; at += size) {
		size = MIN(PAGE - at % PAGE, file->end - at);
		if (!read_both(&both, pid, fd, at, file->offset + (at - file->start), size)) {
			disown(space, file, at, file->end);
			break;
		}
		if (memcmp(both.memory, both.file, size))
			disown(space, file, at, at + size);
	}
	return true;
}

/* Where a segment of code lies within `cover`, if the mapping beneath was one of `known`. */
static struct mapping place_code(struct space *space, const struct mapping *cover,
				 const struct segment *known, const struct segment *code)
{
	uint64_t base = known->offset - known->address - cover->beneath_shift;
	uint64_t start = MAX(cover->start, base + code->address);
	const struct mapping *first = space_find(space, base + code->address);

	/* A loaded segment is there from its beginning. */
	if (!first ||
	    !(first->unopened || (first->jit ? first->beneath : first->module) == cover->beneath))
		return (struct mapping){ 0 };
	return (struct mapping){ .start = start,
				 .end = MIN(cover->end, base + code->address + code->file_size),
				 .offset = start - base - code->address + code->offset,
				 .module = cover->beneath,
				 .announced = cover->announced,
				 .executable = true };
}

static void try_adopting(struct changed_code *checker, struct space *space, uint32_t pid,
			 struct mapping cover)
{
	int fd = module_set_file(checker->modules, cover.beneath);
	g_autoptr(elf_file_t) file = elf_file_from_fd(fd, "", NULL);

	if (!file)
		return;
	for_each(code, &file->segments) {
		for_each(known, &file->segments) {
			struct mapping placed = place_code(space, &cover, known, code);

			if (code->executable && adopt(space, pid, fd, &placed))
				break;
		}
	}
}

/* Lays anonymous memory over one mapping, and remembers the file that was there. */
static void cover_one(struct changed_code *checker, struct space *space, uint32_t pid,
		      struct mapping cover, struct mapping *old)
{
	module_set_open(checker->modules, old, pid);
	cover.offset = cover.start = MAX(cover.start, old->start);
	cover.end = MIN(cover.end, old->end);
	cover.beneath = old->jit ? old->beneath : old->module;
	cover.beneath_shift = old->jit ? old->beneath_shift : old->offset - old->start;
	space_map(space, &cover);
	if (cover.executable)
		try_adopting(checker, space, pid, cover);
}

static void cover(struct changed_code *checker, struct space *space, uint32_t pid,
		  const struct mapping *anonymous)
{
	ARRAY(struct mapping) covered = { 0 };

	for (const struct mapping *old = space_first_above(space, anonymous->start);
	     old && old->start < anonymous->end; old = space_first_above(space, old->end))
		if (old->beneath || (old->executable && !old->jit))
			array_push(&covered, *old);
	space_map(space, anonymous);
	for_each(old, &covered)
		cover_one(checker, space, pid, *anonymous, old);
	array_free(&covered);
}

void changed_code_map(struct changed_code *checker, struct space *space,
		      const struct record *record, struct mapping mapping)
{
	const struct mapping *old = space_find(space, mapping.start);
	bool is_live = record->pid != KERNEL_PID && !mapping.area && checker->modules->live;

	/* Code to move must be made somewhere, and a patch takes an mprotect: both are announced.
	 */
	space->watched |= is_live && mapping.executable &&
			  (mapping.jit || (old && old->executable && mapping.module &&
					   old->module == mapping.module));
	mapping.announced = record->time;
	if (is_live && mapping.jit)
		cover(checker, space, record->pid, &mapping);
	else
		space_map(space, &mapping);
}

enum backing { BACKED_BY_OTHER, BACKED_BY_NOTHING, BACKED_BY_FILE };

/* Memory is read after the sample. A library that was unloaded by then is no change. */
static enum backing backing_now(uint32_t pid, const struct mapping *mapping, uint64_t inode,
				uint64_t address)
{
	AS_ROOT;
	g_autofree char *text = file_text("/proc/%u/maps", pid);

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		struct record now = { 0 };

		if (!procfs_parse_mapping(line, &now, false) ||
		    address - now.map.start >= now.map.size)
			continue;
		if (mapping_name_is_anonymous(now.name))
			return BACKED_BY_NOTHING;
		if (now.map.inode == inode &&
		    now.map.offset - now.map.start == mapping->offset - mapping->start)
			return BACKED_BY_FILE;
	}
	return BACKED_BY_OTHER;
}

static void check_page(struct changed_code *checker, struct program *program, struct mapping file,
		       uint64_t page)
{
	uint64_t start = MAX(page, file.start), size = MIN(page + PAGE, file.end) - start;
	int fd = module_set_file(checker->modules, file.module);
	struct comparison both;

	if (fd < 0 ||
	    !read_both(&both, program->pid, fd, start, file.offset + (start - file.start), size) ||
	    !memcmp(both.memory, both.file, size))
		return;

	enum backing backing =
		backing_now(program->pid, &file,
			    checker->modules->recording->modules.items[file.module].inode, start);

	if (backing == BACKED_BY_NOTHING)
		disown(&program->space, &file, start, start + size);
	else if (backing == BACKED_BY_FILE && has_long_change(&both, size))
		disown_changes(&program->space, &file, &both, start, size);
}

/* False if the page has been read since the sample was taken. */
static bool is_due(struct changed_code *checker, const struct record *sample,
		   const struct mapping *mapping, uint64_t page)
{
	struct checked_page *slot =
		&checker->checked_pages[(page / PAGE + sample->pid * 61) % CHECKED_PAGES];

	if (slot->address == page && slot->pid == sample->pid &&
	    slot->announced == mapping->announced && slot->time > sample->time)
		return false;
	*slot = (struct checked_page){ .address = page,
				       .announced = mapping->announced,
				       .time = clock_now(),
				       .pid = sample->pid };
	return true;
}

void changed_code_check(struct changed_code *checker, struct program *program,
			const struct record *sample)
{
	uint64_t page = sample->sample.ip & -(uint64_t)PAGE;
	struct mapping *mapping = space_find(&program->space, sample->sample.ip);

	if (!mapping || mapping->unopened)
		return;
	/* A loader may not have copied the code yet when its mapping was announced. */
	if (mapping->beneath && mapping->tries < MOST_TRIES &&
	    is_due(checker, sample, mapping, page)) {
		space_unshare(&program->space);
		mapping = space_find(&program->space, sample->sample.ip);
		mapping->tries++;
		try_adopting(checker, &program->space, program->pid, *mapping);
	} else if (!mapping->jit && is_due(checker, sample, mapping, page)) {
		check_page(checker, program, *mapping, page);
	}

	/* Skid correction follows the file's calls, and must not blame the code that was here. */
	mapping = space_find(&program->space, sample->sample.ip);
	if (mapping && mapping->beneath)
		(void)table_intern(
			&checker->modules->recording->replaced_code,
			(struct replaced_code){ .start = mapping->start + mapping->beneath_shift,
						.end = mapping->end + mapping->beneath_shift,
						.module = mapping->beneath });
}
