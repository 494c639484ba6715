/* Turns a process's addresses into rows of `locations` and `points`. */
#pragma once

#include "reduce/modules.h"
#include "reduce/tasks.h"

/* The addresses that a module's loadable segments span. */
struct image_span {
	uint64_t start, size; /* size 0 if it is no ELF file */
	bool known;
};

struct locator {
	struct recording *recording;
	struct tasks *tasks;
	struct module_set *modules;
	struct space kernel; /* its modules and generated code */
	struct space kernel_image; /* shows wherever those do not */
	ARRAY(struct image_span) spans; /* by module */
	ARRAY(uint32_t) last_points; /* by location */
};

/* For when the recording's rows have been renumbered. */
void locator_forget_rows(struct locator *locator);
void locator_free(struct locator *locator);

/* The mapping that holds a user or kernel address, with its module settled; or NULL. */
const struct mapping *locate_mapping(struct locator *locator, struct program *program,
				     uint64_t address);
/* The location of an address of code, with LOCATION_ flags; and its row. */
struct location locate_address(struct locator *locator, struct program *program, uint64_t address,
			       uint16_t flags);
uint32_t locate_code(struct locator *locator, struct program *program, uint64_t address,
		     uint16_t flags);
/*
 * Prefetches for a locate_code that is likely to come. With the short cuts to a location's point
 * and a point's total, it takes a report on the perf.data of a build by GCC from 0.83 s to 0.70 s.
 */
void locate_soon(struct locator *locator, struct program *program, uint64_t address);
/* The location of data: in a program's image, or in some mapping. 0 for the kernel's. */
uint32_t locate_data(struct locator *locator, struct program *program, uint64_t address);
/* A sample's point. Its registers are boiled down to hints for skid correction; no value is kept.
 */
uint32_t locate_point(struct locator *locator, struct program *program,
		      const struct sample_record *sample);
