#include "unwind/jit_frames.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/multimap.h"
#include "formats/jitdump.h"
#include "system/file.h"
#include "unwind/cfi.h"

enum { PAGE_SHIFT = 12, WINDOW_BYTES = 256 << 10 };
/* Past any of these the file is given up, and its code is unwound like code with no tables. */
enum { MOST_RECORD_BYTES = 64 << 20, MOST_TABLE_BYTES = 256 << 20, MOST_LINKS = 1 << 22 };

/* An .eh_frame, written as if it followed the code at the next multiple of eight bytes. */
struct jit_table {
	uint64_t code_address, code_size;
	uint32_t size;
	uint8_t bytes[];
};

struct load {
	uint64_t address, size, time;
	const struct jit_table *table;
};

struct jit_frames {
	struct jit_frames *parent;
	uint64_t forked;

	int fd; /* -1 if there is no file, or it was given up */
	bool timed;
	uint64_t offset, read_at;
	GPtrArray *tables;
	uint64_t table_bytes;
	struct jit_table *next_table; /* it comes ahead of its load */
	ARRAY(struct load) loads;
	struct multimap pages; /* by page number: the loads that touch it, newest first */
};

static struct jit_frames *frames_new(int fd, struct jit_frames *parent, uint64_t forked)
{
	struct jit_frames *frames = g_rc_box_new(struct jit_frames);

	*frames = (struct jit_frames){ .parent = parent,
				       .forked = forked,
				       .fd = fd,
				       .tables = g_ptr_array_new_with_free_func(g_free) };
	return frames;
}

struct jit_frames *jit_frames_open(int fd, bool timed, struct jit_frames *inherited)
{
	struct jit_frames *frames =
		frames_new(fcntl(fd, F_DUPFD_CLOEXEC, 0), inherited, UINT64_MAX);

	frames->timed = timed;
	return frames;
}

struct jit_frames *jit_frames_fork(struct jit_frames *parent, uint64_t time)
{
	return parent ? frames_new(-1, g_rc_box_acquire(parent), time) : NULL;
}

static void frames_clear(void *box)
{
	struct jit_frames *frames = box;

	jit_frames_free(frames->parent);
	file_close(&frames->fd);
	g_ptr_array_unref(frames->tables);
	array_free(&frames->loads);
	multimap_free(&frames->pages);
}

void jit_frames_free(struct jit_frames *frames)
{
	if (frames)
		g_rc_box_release_full(frames, frames_clear);
}

/* The tables that were read may be superseded by loads that will not be. */
static void give_up(struct jit_frames *frames)
{
	file_close(&frames->fd);
	multimap_free(&frames->pages);
	array_push(&frames->loads, (struct load){ 0 }); /* so that every cover is out of date */
}

/* The newest load at an address by a time. Lowers *until to the time of the one after it. */
static const struct load *find_load(struct jit_frames *frames, uint64_t address, uint64_t time,
				    uint64_t *until)
{
	for_each_link(link, &frames->pages, address >> PAGE_SHIFT) {
		const struct load *load =
			&frames->loads.items[multimap_number(&frames->pages, link)];

		if (address - load->address >= load->size)
			continue;
		if (load->time <= time)
			return load;
		*until = MIN(*until, load->time);
	}
	return NULL;
}

/* A load with no table matters only in that it may displace one that has. */
static void add_load(struct jit_frames *frames, struct load load)
{
	if (!frames->tables->len || !load.size || load.address + load.size < load.address)
		return;

	uint64_t first = load.address >> PAGE_SHIFT;
	uint64_t last = (load.address + load.size - 1) >> PAGE_SHIFT;

	/* The file carries the code, so none is larger than what has been read. */
	if (load.size > frames->offset ||
	    frames->pages.links.count + (last - first) >= MOST_LINKS) {
		give_up(frames);
		return;
	}
	for (uint64_t page = first; page <= last; page++)
		multimap_add(&frames->pages, page, frames->loads.count);
	array_push(&frames->loads, load);
}

/* The .eh_frame_hdr at the end is only an index. V8 writes it alone where it has no table. */
static void read_table(struct jit_frames *frames, struct cursor *record)
{
	struct jitdump_unwinding head;

	cursor_copy(record, &head, sizeof(head));

	uint64_t size = head.size - head.index_size;
	const void *bytes = cursor_take(record, size);

	frames->next_table = NULL;
	if (record->overrun || !size)
		return;
	if ((frames->table_bytes += size + sizeof(struct jit_table)) > MOST_TABLE_BYTES) {
		give_up(frames);
		return;
	}
	frames->next_table = g_malloc0(sizeof(struct jit_table) + size);
	frames->next_table->size = size;
	memcpy(frames->next_table->bytes, bytes, size);
	g_ptr_array_add(frames->tables, frames->next_table);
}

static void read_load(struct jit_frames *frames, struct cursor *record, uint64_t time)
{
	struct jit_table *table = g_steal_pointer(&frames->next_table);
	struct jitdump_load load;

	cursor_copy(record, &load, sizeof(load));
	if (table) {
		table->code_address = load.address;
		table->code_size = load.size;
	}
	add_load(frames, (struct load){ .address = load.address,
					.size = load.size,
					.time = time,
					.table = table });
}

static void read_move(struct jit_frames *frames, struct cursor *record, uint64_t time)
{
	struct jitdump_move move;
	uint64_t until = 0;

	cursor_copy(record, &move, sizeof(move));

	const struct load *old = find_load(frames, move.old_address, UINT64_MAX, &until);

	add_load(frames,
		 (struct load){ .address = move.new_address,
				.size = move.size,
				.time = time,
				.table = old && old->address == move.old_address ? old->table
										 : NULL });
}

static void read_records(struct jit_frames *frames, struct cursor *window)
{
	struct jitdump_record head;
	struct cursor record;

	while (frames->fd >= 0 && jitdump_next(window, &head, &record)) {
		uint64_t time = frames->timed ? head.time : 0;

		frames->offset += head.size;
		if (head.type == JITDUMP_UNWINDING)
			read_table(frames, &record);
		else if (head.type == JITDUMP_LOAD)
			read_load(frames, &record, time);
		else if (head.type == JITDUMP_MOVE)
			read_move(frames, &record, time);
	}
}

static bool read_header(struct jit_frames *frames)
{
	struct jitdump_header header;

	if (!file_read_at(frames->fd, &header, sizeof(header), 0))
		return false;
	if (!jitdump_header_is_sound(&header))
		give_up(frames);
	frames->timed &= !(header.flags & JITDUMP_CYCLE_COUNTER);
	frames->offset = header.size;
	return true;
}

/* Reads some whole records from before `end`. Returns false if there are none yet. */
static bool read_window(struct jit_frames *frames, uint64_t end)
{
	struct jitdump_record first;

	if (frames->offset >= end ||
	    !file_read_at(frames->fd, &first, sizeof(first), frames->offset))
		return false;
	if (first.size < sizeof(first) || first.size > MOST_RECORD_BYTES) {
		give_up(frames);
		return false;
	}
	if (first.size > end - frames->offset)
		return false;

	uint64_t before = frames->offset, size = MIN(end - before, MAX(first.size, WINDOW_BYTES));
	g_autofree void *bytes = g_malloc(size);
	struct cursor window = cursor_over(bytes, size);

	if (file_read_at(frames->fd, bytes, size, before))
		read_records(frames, &window);
	return frames->offset > before;
}

/* Samples come in batches, all older than the first one's look at the file. */
static void catch_up(struct jit_frames *frames, uint64_t time)
{
	struct stat status;

	if (frames->fd < 0 || time < frames->read_at)
		return;
	frames->read_at = clock_now();
	if (fstat(frames->fd, &status) || (!frames->offset && !read_header(frames)))
		return;
	while (read_window(frames, MIN((uint64_t)status.st_size, MOST_JITDUMP_BYTES)))
		;
}

bool jit_frames_cover(struct jit_frames *frames, uint64_t address, uint64_t time,
		      struct jit_cover *cover)
{
	struct jit_cover now = { .until = UINT64_MAX }, before = *cover;
	const struct load *load = NULL;

	for (struct jit_frames *each = frames; each; each = each->parent) {
		catch_up(each, time);
		now.loads_seen += each->loads.count;
	}
	if (now.loads_seen == cover->loads_seen && time < cover->until)
		return false;
	for (uint64_t then = time; frames && !load; frames = frames->parent) {
		uint64_t until = UINT64_MAX;

		load = find_load(frames, address, then, &until);
		/* What a parent loads after a fork never reaches the child. */
		if (then == time)
			now.until = MIN(now.until, until);
		then = MIN(then, frames->forked);
	}
	if (load && load->table) {
		now.table = load->table;
		now.offset = address - load->address;
	}
	*cover = now;
	return now.table != before.table || now.offset != before.offset;
}

struct cfi_rule jit_cover_rule(const struct jit_cover *cover)
{
	const struct jit_table *table = cover->table;

	return table ? cfi_rule_from_table(table->bytes, table->size,
					   table->code_address + ((table->code_size + 7) & ~7ull),
					   table->code_address + cover->offset)
		     : (struct cfi_rule){ .kind = CFI_NONE };
}
