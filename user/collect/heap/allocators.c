#include "collect/heap/allocators.h"

#include "elf/allocator.h"

struct allocator_code {
	uint64_t offset, size;
	uint32_t module;
};

static void search(struct allocators *allocators, uint32_t module, int fd)
{
	g_autoptr(elf_file_t) file = fd >= 0 ? elf_file_from_fd(fd, "", NULL) : NULL;
	allocator_functions functions = { 0 };

	if (file)
		allocator_functions_find(file, &functions);
	for_each(function, &functions) {
		struct allocator_code code = { .size = function->size, .module = module };

		if (elf_file_offset_of(file, function->address, &code.offset))
			array_push(&allocators->code, code);
	}
	array_free(&functions);
}

bool allocators_contain(struct allocators *allocators, const struct reducer *reducer,
			const struct location *location)
{
	uint32_t module = location->module;

	if (module >= allocators->searched.count)
		array_resize(&allocators->searched, module + 1);
	if (!allocators->searched.items[module]) {
		allocators->searched.items[module] = true;
		search(allocators, module, reducer_module_file(reducer, module));
	}
	for_each(code, &allocators->code)
		if (code->module == module && location->offset - 1 - code->offset < code->size)
			return true;
	return false;
}

void allocators_free(struct allocators *allocators)
{
	array_free(&allocators->code);
	array_free(&allocators->searched);
}
