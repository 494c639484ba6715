#include "reduce/locate.h"

#include <asm/processor-flags.h>

#include "elf/file.h"
#include "store/writer.h"

/* An image is mapped in a few pieces, with its zeroed variables in an anonymous one at the end. */
enum { MOST_PIECES = 12, PAGE = 4096 };

void locator_forget_rows(struct locator *locator)
{
	array_free(&locator->spans);
	array_free(&locator->last_points);
}

void locator_free(struct locator *locator)
{
	locator_forget_rows(locator);
	array_free(&locator->kernel.mappings);
	array_free(&locator->kernel_image.mappings);
}

static uint32_t jit_module(struct locator *locator, struct program *program)
{
	struct recording *recording = locator->recording;

	if (!program->jit_module) {
		struct module module = { .kind = MODULE_JIT,
					 .path = recording_string(recording, "[jit]"),
					 .process = program_row(locator->tasks, program) };

		program->jit_module = table_intern(&recording->modules, module);
		/* What JIT code was at an address depends on when. */
		writer_keep_times(recording);
	}
	return program->jit_module;
}

const struct mapping *locate_mapping(struct locator *locator, struct program *program,
				     uint64_t address)
{
	struct mapping *mapping = space_find(
		is_kernel_address(address) ? &locator->kernel : &program->space, address);

	if (!mapping && is_kernel_address(address))
		mapping = space_find(&locator->kernel_image, address);
	if (mapping)
		module_set_open(locator->modules, mapping, program->pid);
	if (mapping && mapping->jit)
		mapping->module = jit_module(locator, program);
	return mapping;
}

inline struct location locate_address(struct locator *locator, struct program *program,
				      uint64_t address, uint16_t flags)
{
	struct recording *recording = locator->recording;
	const struct mapping *mapping =
		locate_mapping(locator, program, address - !!(flags & LOCATION_RETURN));
	struct location location = { .offset = address, .flags = flags };

	if (mapping) {
		location = mapping_location(mapping, address, flags);
	} else if (is_kernel_address(address)) {
		/* With no base to subtract, the address would give the kernel's away. */
		struct module hidden = { .kind = MODULE_UNKNOWN,
					 .path = recording_string(recording, "[kernel]") };

		location = (struct location){ .module = table_intern(&recording->modules, hidden) };
	}
	return location;
}

uint32_t locate_code(struct locator *locator, struct program *program, uint64_t address,
		     uint16_t flags)
{
	struct location location = locate_address(locator, program, address, flags);

	return table_intern(&locator->recording->locations, location);
}

void locate_soon(struct locator *locator, struct program *program, uint64_t address)
{
	const struct mapping *mapping = space_find(&program->space, address);

	if (!mapping)
		return;

	struct location location = mapping_location(mapping, address, 0);

	table_prefetch(&locator->recording->locations, &location);
}

enum { SHORT_STRING = 64 };

static void add_registers(struct point *point, const struct sample_record *sample)
{
	const uint64_t *registers = sample->registers;
	uint64_t flags = registers[X86_FLAGS];

	point->flags |= POINT_HAS_REGISTERS | (registers[X86_CX] ? 0 : POINT_RCX_ZERO) |
			(registers[X86_CX] <= SHORT_STRING ? POINT_RCX_SMALL : 0) |
			(flags & X86_EFLAGS_CF ? POINT_CARRY : 0) |
			(flags & X86_EFLAGS_PF ? POINT_PARITY : 0) |
			(flags & X86_EFLAGS_ZF ? POINT_ZERO : 0) |
			(flags & X86_EFLAGS_SF ? POINT_SIGN : 0) |
			(flags & X86_EFLAGS_OF ? POINT_OVERFLOW : 0) |
			(flags & X86_EFLAGS_RF ? POINT_RESTARTED : 0);
	for (unsigned n = X86_AX; n <= X86_R15; n++)
		point->registers_at_ip |= (registers[n] == sample->ip) << n;
}

static void add_origin(struct locator *locator, struct program *program, struct point *point,
		       const struct sample_record *sample)
{
	size_t word_size = sample->flags & SAMPLE_32_BIT ? 4 : 8;
	uint64_t top = 0;

	if (sample->stack_size < word_size || is_kernel_address(sample->ip))
		return;
	memcpy(&top, sample->stack, word_size);

	const struct mapping *mapping = space_find(&program->space, top - 1);

	if (mapping && mapping->executable) {
		point->flags |= POINT_FROM_STACK;
		point->from = locate_code(locator, program, top, LOCATION_RETURN);
	}
}

static uint32_t guest_point(struct recording *recording, uint32_t event_type)
{
	struct module guest = { .path = recording_string(recording, "[guest]") };
	struct location location = { .module = table_intern(&recording->modules, guest) };
	struct point point = { .event_type = event_type,
			       .location = table_intern(&recording->locations, location) };

	return table_intern(&recording->points, point);
}

/* Most locations have one point, which is then found without hashing. See locate_soon. */
static uint32_t intern_point(struct locator *locator, struct point point, bool is_new)
{
	struct recording *recording = locator->recording;

	if (point.location >= locator->last_points.count)
		array_resize(&locator->last_points, point.location + 1);

	uint32_t *last = &locator->last_points.items[point.location];

	if (is_new) {
		*last = recording->points.count;
		array_push(&recording->points, point);
	} else if (memcmp(&recording->points.items[*last], &point, sizeof(point))) {
		*last = table_intern(&recording->points, point);
	}
	return *last;
}

uint32_t locate_point(struct locator *locator, struct program *program,
		      const struct sample_record *sample)
{
	struct point point = { .event_type = sample->event_type };

	if (G_UNLIKELY(sample->flags & SAMPLE_IN_GUEST))
		return guest_point(locator->recording, sample->event_type);
	if (sample->flags & SAMPLE_EXACT) {
		point.flags = POINT_EXACT;
	} else {
		if (sample->registers)
			add_registers(&point, sample);
		add_origin(locator, program, &point, sample);
	}

	uint32_t known = locator->recording->locations.count;

	point.location = locate_code(locator, program, sample->ip, 0);
	return intern_point(locator, point, point.location >= known);
}

static struct image_span span_of(struct locator *locator, uint32_t module)
{
	if (module >= locator->spans.count)
		array_resize(&locator->spans, module + 1);

	struct image_span *span = &locator->spans.items[module];
	int fd = span->known ? -1 : module_set_file(locator->modules, module);
	g_autoptr(elf_file_t) file = fd < 0 ? NULL : elf_file_from_fd(fd, "", NULL);

	span->known = true;
	if (file && file->segments.count) {
		const struct segment *last = array_last(&file->segments);

		span->start = file->segments.items->address & -(uint64_t)PAGE;
		span->size = last->address + last->memory_size - span->start;
	}
	return *span;
}

/* In a small file several pieces have offset 0, so the earliest that reaches the address counts. */
static bool find_in_image(struct locator *locator, struct program *program, struct mapping *mapping,
			  uint64_t address, struct location *location)
{
	size_t pieces = MIN(mapping - program->space.mappings.items + 1, MOST_PIECES);
	uint32_t module = 0;

	for (size_t back = 0; back < pieces; back++) {
		struct mapping *piece = mapping - back;

		module_set_open(locator->modules, piece, program->pid);
		if (piece->jit && !module)
			continue;
		if (piece->jit || (module && piece->module != module))
			break;
		module = piece->module;

		struct image_span span = span_of(locator, module);

		if (!piece->offset && address - piece->start < span.size)
			*location =
				(struct location){ .offset = address - piece->start + span.start,
						   .module = module,
						   .flags = LOCATION_DATA };
	}
	return location->module;
}

uint32_t locate_data(struct locator *locator, struct program *program, uint64_t address)
{
	struct recording *recording = locator->recording;
	struct mapping *mapping = space_find(&program->space, address);
	struct location location = { .offset = address, .flags = LOCATION_DATA };
	struct module area = { .kind = MODULE_UNKNOWN };

	if (is_kernel_address(address))
		return 0;
	if (mapping && find_in_image(locator, program, mapping, address, &location))
		return table_intern(&recording->locations, location);
	if (mapping && !mapping->jit) {
		area.path = recording->modules.items[mapping->module].path;
		location.offset = address - mapping->start + mapping->offset;
	} else {
		area.path = recording_string(recording, mapping ? mapping->area ?: "[anonymous]"
								: "[unknown]");
		area.process = program_row(locator->tasks, program);
	}
	location.module = table_intern(&recording->modules, area);
	return table_intern(&recording->locations, location);
}
