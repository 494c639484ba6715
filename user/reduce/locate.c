#include "reduce/state.h"
#include "store/writer.h"

static uint32_t jit_module(struct reducer *reducer, struct program *program)
{
	struct recording *recording = reducer->recording;

	if (!program->jit_module) {
		struct module module = { MODULE_JIT, recording_string(recording, "[jit]"),
					 .process = program_row(&reducer->tasks, program) };

		program->jit_module = table_intern(&recording->modules, module);
		/* What JIT code was at an address depends on when. */
		writer_keep_times(recording);
	}
	return program->jit_module;
}

const struct mapping *reducer_mapping(struct reducer *reducer, struct program *program,
				      uint64_t address)
{
	struct mapping *mapping = space_find(
		is_kernel_address(address) ? &reducer->kernel : &program->space, address);

	if (!mapping && is_kernel_address(address))
		mapping = space_find(&reducer->kernel_image, address);
	if (mapping && mapping->unopened)
		module_set_open(reducer->modules, mapping, program->pid);
	if (mapping && mapping->jit)
		mapping->module = jit_module(reducer, program);
	return mapping;
}

uint32_t reducer_locate(struct reducer *reducer, struct program *program, uint64_t address,
			uint16_t flags)
{
	struct recording *recording = reducer->recording;
	const struct mapping *mapping =
		reducer_mapping(reducer, program, address - !!(flags & LOCATION_RETURN));
	struct location location = { address, 0, flags };

	if (mapping) {
		location.offset = address - mapping->start + mapping->offset;
		location.module = mapping->module;
	} else if (is_kernel_address(address)) {
		/* With no base to subtract, the address would give the kernel's away. */
		struct module hidden = { MODULE_UNKNOWN, recording_string(recording, "[kernel]") };

		location = (struct location){ .module = table_intern(&recording->modules, hidden) };
	}
	return table_intern(&recording->locations, location);
}
