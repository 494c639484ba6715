#include "collect/jit/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/side_file.h"
#include "system/file.h"
#include "system/host.h"
#include "system/rights.h"

enum { MOST_COPIED_BYTES = 256 << 20, MOST_VIEWS = 4096 };

struct code_view {
	uint64_t start, end;
	uint64_t shift; /* from an address to its offset in the file */
};

static bool parse_code_mapping(const char *line, struct side_region *region)
{
	uint64_t end, inode;
	char rights[5];

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %*x %*s %" SCNu64, &region->address, &end,
		   rights, &inode) != 4)
		return false;
	region->size = end - region->address;
	return rights[0] == 'r' && rights[2] == 'x' && (!inode || strstr(line, " /memfd:"));
}

static bool append_region(GByteArray *copy, int memory, struct side_region region, uint64_t offset)
{
	if (!region.size || copy->len + region.size > MOST_COPIED_BYTES)
		return true;
	g_byte_array_append(copy, (const uint8_t *)&region, sizeof(region));
	g_byte_array_set_size(copy, copy->len + region.size);
	return file_read_at(memory, copy->data + copy->len - region.size, region.size, offset);
}

GBytes *memory_copy_code(const struct host *host)
{
	AUTO_CLOSE int memory = openat(host->proc, "mem", O_RDONLY | O_CLOEXEC);
	g_autofree char *maps = memory >= 0 ? host_text(host, "maps") : NULL;
	g_auto(GStrv) lines = g_strsplit(maps ?: "", "\n", -1);
	g_autoptr(GByteArray) copy = g_byte_array_new();
	struct side_region pending = { 0 }, next;

	for (char **line = lines; *line; line++) {
		if (!parse_code_mapping(*line, &next))
			continue;
		/* A method may lie across two mappings that touch. */
		if (next.address == pending.address + pending.size)
			pending.size += next.size;
		else if (append_region(copy, memory, pending, pending.address))
			pending = next;
		else
			return NULL;
	}
	return append_region(copy, memory, pending, pending.address) && copy->len
		       ? g_byte_array_free_to_bytes(g_steal_pointer(&copy))
		       : NULL;
}

static int open_shared_code(const struct host *host, const char *path_prefix)
{
	AS_ROOT;
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/fd", host->proc);
	g_autoptr(GDir) files = g_dir_open(path, 0, NULL);

	for (const char *number; files && (number = g_dir_read_name(files));) {
		g_autofree char *link = g_build_filename(path, number, NULL);
		g_autofree char *target = g_file_read_link(link, NULL);

		if (!target || !g_str_has_prefix(target, path_prefix))
			continue;

		AUTO_CLOSE int handle = open(link, O_PATH | O_CLOEXEC);
		struct statfs system;
		struct stat status;

		/* The process may have put any file under that number by now. */
		if (!fstatfs(handle, &system) && system.f_type == TMPFS_MAGIC &&
		    !fstat(handle, &status) && status.st_uid == host->user)
			return file_reopen_regular(handle);
	}
	return -1;
}

void shared_code_add(struct shared_code *code, const struct host *host, const struct record *map,
		     const char *path_prefix)
{
	struct code_view added = { .start = map->map.start,
				   .end = map->map.start + map->map.size,
				   .shift = map->map.offset - map->map.start };

	if (!code->views.count && (code->fd = open_shared_code(host, path_prefix)) < 0)
		return;
	/* A mapping is announced again as it grows. What a new one covers of another is gone. */
	for_each(view, &code->views) {
		if (view->shift == added.shift && view->start <= added.end &&
		    added.start <= view->end) {
			view->start = MIN(view->start, added.start);
			view->end = MAX(view->end, added.end);
			return;
		}
		if (view->start < added.end && added.start < view->end)
			view->end = MAX(view->start, added.start);
	}
	if (code->views.count < MOST_VIEWS)
		array_push(&code->views, added);
}

void shared_code_settle(struct shared_code *code, bool wants_copy)
{
	if (!code->views.count)
		return;

	g_autoptr(GByteArray) copy = g_byte_array_new();

	code->copied = clock_now();
	for_each(view, &code->views) {
		struct side_region region = { .address = view->start,
					      .size = view->end - view->start };

		wants_copy = wants_copy &&
			     append_region(copy, code->fd, region, view->start + view->shift);
	}
	if (wants_copy)
		code->copy = g_byte_array_free_to_bytes(g_steal_pointer(&copy));
	file_close(&code->fd);
	array_free(&code->views);
}

void shared_code_free(struct shared_code *code)
{
	shared_code_settle(code, false);
	g_bytes_unref(code->copy);
}
