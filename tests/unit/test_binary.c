#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/mman.h>
#include <unistd.h>

#undef fail /* base/error.h has its own */
#include "elf/file.h"
#include "elf/search.h"
#include "elf/symbol_table.h"
#include "machine/running_kernel.h"
#include "system/file.h"

static void ranges_agree_with_a_plain_search(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int trial = 0; trial < 200; trial++) {
		uint64_t scale = UINT64_C(1) << g_rand_int_range(random, 0, 54);
		struct ranges ranges = { 0 };
		struct range given[40];
		unsigned count = g_rand_int_range(random, 0, G_N_ELEMENTS(given));

		for (unsigned i = 0; i < count; i++) {
			given[i].start = g_rand_int_range(random, 0, 600) * scale;
			given[i].end = given[i].start + g_rand_int_range(random, 0, 60) * scale;
			ranges_add(&ranges, given[i].start, given[i].end, i);
		}
		ranges_sort(&ranges);
		for (uint64_t address = 0; address < 700 * scale; address += scale) {
			const struct range *found = ranges_find(&ranges, address);
			int best = -1;

			for (unsigned i = 0; i < count; i++)
				if (given[i].start <= address && address < given[i].end &&
				    (best < 0 || given[i].start >= given[best].start))
					best = (int)i;
			assert_int_equal(found ? (int)found->value : -1, best);
		}
		ranges_free(&ranges);
	}
}

static void paths_are_tidied_but_stay_relative(void **state)
{
	static const char *const cases[][3] = {
		{ "/src/build", "../lib/./a.c", "/src/lib/a.c" },
		{ "/src", "/usr//include/a.h", "/usr/include/a.h" },
		{ "./malloc", "../sysdeps/a.S", "sysdeps/a.S" },
		{ "out", "../../../a.c", "../../a.c" },
		{ "", "a.c", "a.c" },
		{ "/", "a/..", "/" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *path = path_resolve(cases[i][0], cases[i][1]);

		assert_string_equal(path, cases[i][2]);
	}
}

static void a_mapping_fits_whole_components_only(void **state)
{
	g_autoptr(GPtrArray) candidates = candidates_new();

	candidates_add_moved(candidates, "/build/app/a.c", NULL,
			     (char *[]){ "/build/ap=/no", "/build/app/=/yes", "=/relative", NULL });
	assert_int_equal(candidates->len, 1);
	assert_string_equal(candidates->pdata[0], "/yes/a.c");
}

static void a_cold_part_goes_to_the_function_of_its_own_file(void **state)
{
	static const struct symbol symbols[] = {
		{ 0x10, 8, "work.cold", 1 },   { 0x20, 8, "work.cold", 2 },
		{ 0x30, 8, "work.cold.1", 3 }, { 0x100, 8, "work", 2 },
		{ 0x200, 8, "work", 1 },       { 0x300, 8, "work", 0 },
	};
	struct symbol_table table = { 0 };
	const struct symbol *related[2];

	for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
		symbol_table_add(&table, symbols[i]);
	symbol_table_sort(&table);
	for (unsigned i = 0; i < 3; i++) {
		uint64_t cold = symbols[i].address, hot = (uint64_t[]){ 0x200, 0x100, 0x300 }[i];

		assert_int_equal(symbol_table_related(&table, cold, related, 2), 1);
		assert_int_equal(related[0]->address, hot);
		assert_int_equal(symbol_table_related(&table, hot, related, 2), 1);
		assert_int_equal(related[0]->address, cold);
	}
	symbol_table_free(&table);
}

static void put(GByteArray *code, const char *opcode, uint64_t operand, unsigned size)
{
	g_byte_array_append(code, (const uint8_t *)opcode, strlen(opcode));
	g_byte_array_append(code, (const uint8_t *)&operand, size);
}

/* A module's code as the kernel would relocate it, and then conceal it. */
static GByteArray *concealed_module(uint64_t kernel, uint64_t base, uint64_t heap)
{
	GByteArray *code = g_byte_array_new();

	put(code, "\x48\xc7\xc0", -(uint64_t)4096, 4); /* mov $-4096, %rax */
	put(code, "\xb8", 0xdeadbeef, 4); /* mov $0xdeadbeef, %eax */
	put(code, "\xe8", base + 0x100 - (base + code->len + 5), 4); /* call within the module */
	put(code, "\xe8", kernel + 0x1234 - (base + code->len + 5), 4); /* call the kernel */
	put(code, "\x48\xc7\xc7", kernel + 0x1500000, 4); /* mov $variable, %rdi */
	put(code, "\x48\x8b\x04\xc5", kernel + 0x1400000, 4); /* mov table(,%rax,8), %rax */
	put(code, "\x65\x8b\x05", 0x1fbc0 - (base + code->len + 7), 4); /* a per-CPU variable */
	put(code, "\x2d", kernel, 4); /* sub $_text, %eax */
	put(code, "\x48\xc7\xc6", base + 0x200000, 4); /* mov $module_data, %rsi */
	put(code, "\x48\xb8", heap, 8); /* movabs */
	put(code, "\x06\x48\xc7\xc7", kernel,
	    4); /* an address after a byte that is no instruction */
	kernel_conceal(&(struct kernel_layout){ kernel, base, 0x1000 }, 0, code->data, code->len);
	return code;
}

static void kernel_code_reads_the_same_wherever_it_was_loaded(void **state)
{
	g_autoptr(GByteArray) low =
		concealed_module(0xffffffff81000000, 0xffffffffc0123000, 0xffff888012345678);
	g_autoptr(GByteArray) high =
		concealed_module(0xffffffffbce00000, 0xffffffffc0456000, 0xffff9a0087654320);
	g_autoptr(GByteArray) expected = g_byte_array_new();

	assert_memory_equal(low->data, high->data, low->len);
	put(expected, "\x48\xc7\xc0", -(uint64_t)4096, 4);
	put(expected, "\xb8", 0xdeadbeef, 4);
	put(expected, "\xe8", 0x100 - (expected->len + 5), 4);
	put(expected, "\xe8", KERNEL_SEEN_FROM_MODULE + 0x1234 - (expected->len + 5), 4);
	assert_memory_equal(low->data, expected->data, expected->len);
}

static void a_file_that_is_cut_while_open_does_no_harm(void **state)
{
	enum { SIZE = 16 * FILE_MAP_PAGE };
	g_autofree char *own = NULL;
	size_t size;

	assert_true(g_file_get_contents("/proc/self/exe", &own, &size, NULL));

	g_autoptr(elf_file_t) file = elf_file_from_memory(own, size, "own", NULL);
	void *memory =
		mmap(NULL, SIZE + FILE_MAP_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const volatile uint8_t *mapped = file_map_over(memory, file->fd, 1, SIZE);
	const uint8_t *read = elf_file_read(file, 1, 3);

	assert_int_equal(mapped[0], 'E');
	assert_false(elf_file_changed(file));
	assert_int_equal(ftruncate(file->fd, 0), 0);
	assert_true(elf_file_changed(file));
	assert_memory_equal(read, "ELF", 3);
	assert_null(elf_file_read(file, size - 1, 1));
	assert_int_equal(mapped[0] + mapped[SIZE - 1], 0);
	munmap(memory, SIZE + FILE_MAP_PAGE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ranges_agree_with_a_plain_search),
		cmocka_unit_test(paths_are_tidied_but_stay_relative),
		cmocka_unit_test(a_mapping_fits_whole_components_only),
		cmocka_unit_test(a_cold_part_goes_to_the_function_of_its_own_file),
		cmocka_unit_test(kernel_code_reads_the_same_wherever_it_was_loaded),
		cmocka_unit_test(a_file_that_is_cut_while_open_does_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
