/* Which general registers an instruction uses. It is decoded in full, which is slow. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each has a bit for each register, in the order of their encoding. */
struct register_use {
	uint16_t reads, writes;
	uint16_t addresses; /* of the memory that it accesses */
};

/* None if the bytes begin no instruction. */
struct register_use instruction_registers(const uint8_t *bytes, size_t size, bool is_32_bit);
