/* Decoding and spelling x86 instructions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "random_code.h"
#include "x86/instruction.h"

#undef fail
#include <cmocka.h>

static void remembered_encodings_decode_as_fresh_ones(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int is_32_bit = 0; is_32_bit < 2; is_32_bit++) {
		struct decoder *seasoned = decoder_new(is_32_bit);

		for (int round = 0; round < 50000; round++) {
			struct decoder *fresh = decoder_new(is_32_bit);
			struct instruction first, again;
			uint8_t bytes[15];
			size_t size = 1 + round % sizeof(bytes);

			fill_at_random(random, bytes, size);
			decoder_read(fresh, bytes, size, round, &first);
			decoder_read(seasoned, bytes, size, round, &again);
			assert_true(first.target == again.target && first.traits == again.traits &&
				    first.length == again.length && first.flow == again.flow &&
				    first.effort == again.effort && first.detail == again.detail);
			decoder_free(fresh);
		}
		decoder_free(seasoned);
	}
}

static void a_sweep_finds_what_reading_one_at_a_time_does(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	struct decoder *sweeper = decoder_new(false), *reader = decoder_new(false);
	landmark_list landmarks = { 0 };

	for (uint32_t size = 1; size < 20000; size += 1 + size / 4) {
		g_autofree uint8_t *bytes = g_malloc(size), *starts = g_malloc0(size);
		uint32_t found = landmarks.count;
		struct instruction one;

		fill_at_random(random, bytes, size);
		decoder_sweep(sweeper, bytes, size, 0x1000, starts, 1, &landmarks);
		for (uint32_t at = 0; at < size; at += one.length) {
			decoder_read(reader, bytes + at, size - at, 0x1000 + at, &one);
			assert_true(starts[at] && !memchr(starts + at + 1, 1, one.length - 1));
			if (one.flow == FLOW_NEXT && !(one.traits & TRAIT_REFERS))
				continue;
			assert_int_equal(landmarks.items[found].offset, at);
			assert_memory_equal(&landmarks.items[found++].instruction, &one,
					    sizeof(one));
		}
		assert_int_equal(found, landmarks.count);
	}
	array_free(&landmarks);
	decoder_free(sweeper);
	decoder_free(reader);
}

static void instructions_read_as_objdump_spells_them(void **state)
{
	static const char *const cases[][3] = {
		{ "\xff\xe0", "jmp *%rax", "jmp rax" },
		{ "\xff\x50\x30", "call *0x30(%rax)", "call [rax+0x30]" },
		{ "\x77\x10", "ja 0x1012", "ja 0x1012" },
		{ "\x0f\xb6\x08", "movzbl (%rax), %ecx", "movzx ecx, byte ptr [rax]" },
		{ "\xf2\x0f\x10\x4f\x10", "movsd 0x10(%rdi), %xmm1",
		  "movsd xmm1, qword ptr [rdi+0x10]" },
		{ "\x48\x98", "cltq", "cdqe" },
		{ "\x0f\x1f\x40\x01", "nop", "nop" },
		{ "\x06", ".byte 0x06", ".byte 0x06" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		for (enum syntax syntax = SYNTAX_ATT; syntax <= SYNTAX_INTEL; syntax++)
			assert_string_equal(instruction_format((const uint8_t *)cases[i][0],
							       strlen(cases[i][0]), 0x1000, false,
							       syntax)
						    .text,
					    cases[i][1 + syntax]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(remembered_encodings_decode_as_fresh_ones),
		cmocka_unit_test(a_sweep_finds_what_reading_one_at_a_time_does),
		cmocka_unit_test(instructions_read_as_objdump_spells_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
