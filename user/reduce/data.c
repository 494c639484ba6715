#include "reduce/data.h"

#include "elf/file.h"
#include "reduce/state.h"

/* An image is mapped in a few pieces, with its zeroed variables in an anonymous one at the end. */
enum { MOST_PIECES = 12, PAGE = 4096 };

static struct image_span span_of(struct reducer *reducer, uint32_t module)
{
	if (module >= reducer->spans.count)
		array_resize(&reducer->spans, module + 1);

	struct image_span *span = &reducer->spans.items[module];
	int fd = span->known ? -1 : reducer_module_file(reducer, module);
	g_autoptr(elf_file_t) file = fd < 0 ? NULL : elf_file_from_fd(fd, "", NULL);

	span->known = true;
	if (file && file->segments.count) {
		const struct segment *last = array_last(&file->segments);

		span->start = file->segments.items->address & -(uint64_t)PAGE;
		span->size = last->address + last->memory_size - span->start;
	}
	return *span;
}

static void open_mapping(struct reducer *reducer, struct program *program, struct mapping *mapping)
{
	if (mapping->unopened)
		module_set_open(reducer->modules, mapping, program->pid);
}

/* In a small file several pieces have offset 0, so the earliest that reaches the address counts. */
static bool find_in_image(struct reducer *reducer, struct program *program, struct mapping *mapping,
			  uint64_t address, struct location *location)
{
	size_t pieces = MIN(mapping - program->space.mappings.items + 1, MOST_PIECES);
	uint32_t module = 0;

	for (size_t back = 0; back < pieces; back++) {
		struct mapping *piece = mapping - back;

		open_mapping(reducer, program, piece);
		if (piece->jit && !module)
			continue;
		if (piece->jit || (module && piece->module != module))
			break;
		module = piece->module;

		struct image_span span = span_of(reducer, module);

		if (!piece->offset && address - piece->start < span.size)
			*location = (struct location){ address - piece->start + span.start, module,
						       LOCATION_DATA };
	}
	return location->module;
}

uint32_t data_locate(struct reducer *reducer, struct program *program, uint64_t address)
{
	struct recording *recording = reducer->recording;
	struct mapping *mapping = space_find(&program->space, address);
	struct location location = { address, 0, LOCATION_DATA };
	struct module area = { MODULE_UNKNOWN };

	if (is_kernel_address(address))
		return 0;
	if (mapping && find_in_image(reducer, program, mapping, address, &location))
		return table_intern(&recording->locations, location);
	if (mapping && !mapping->jit) {
		area.path = recording->modules.items[mapping->module].path;
		location.offset = address - mapping->start + mapping->offset;
	} else {
		area.path = recording_string(recording, mapping ? mapping->area ?: "[anonymous]"
								: "[unknown]");
		area.process = program_row(&reducer->tasks, program);
	}
	location.module = table_intern(&recording->modules, area);
	return table_intern(&recording->locations, location);
}
