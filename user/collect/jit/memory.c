#include "collect/jit/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "store/side_file.h"

enum { MOST_COPIED_BYTES = 256 << 20 };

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

static bool append_region(GByteArray *copy, int memory, struct side_region region)
{
	if (!region.size || copy->len + region.size > MOST_COPIED_BYTES)
		return true;
	g_byte_array_append(copy, (const uint8_t *)&region, sizeof(region));
	g_byte_array_set_size(copy, copy->len + region.size);
	return file_read_at(memory, copy->data + copy->len - region.size, region.size,
			    region.address);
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
		else if (append_region(copy, memory, pending))
			pending = next;
		else
			return NULL;
	}
	return append_region(copy, memory, pending) && copy->len
		       ? g_byte_array_free_to_bytes(g_steal_pointer(&copy))
		       : NULL;
}
