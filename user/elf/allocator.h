/* The functions through which a file allocates and frees memory, known by their symbols. */
#pragma once

#include "elf/file.h"
#include "formats/heap_protocol.h"

enum allocator_family {
	ALLOCATOR_C, /* malloc and its kin, perhaps with a prefix */
	ALLOCATOR_JEMALLOC, /* mallocx and its kin */
	ALLOCATOR_LANGUAGE, /* what C++'s `new` and Rust's `Box` call */
	ALLOCATOR_RUST_DEFAULT, /* which only calls the C functions */
	ALLOCATOR_SANITIZER, /* its insides, between its malloc and its report of the block */
};

struct allocator_function {
	const char *name; /* valid while the file is open */
	uint64_t address, size;
	enum allocator_family family;
	struct heap_signature signature;
	bool is_piece; /* a cold part, or a clone with arguments of its own */
};

typedef ARRAY(struct allocator_function) allocator_functions;

/* Appends those that the file defines. A function with several names is there for each. */
void allocator_functions_find(struct elf_file *file, allocator_functions *functions);

/* The name of an allocator whose messages are among the file's constants, or NULL. */
const char *allocator_traces(struct elf_file *file);
