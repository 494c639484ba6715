/* The JIT image against a plain search, its survival of damaged files, and runtimes' names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include "formats/jitdump.h"
#include "resolve/dotnet/method_name.h"
#include "resolve/jit/jit_image.h"

enum { BASE = 0x10000, SPACE = 600, LONGEST = 60, MOST_LOADS = 40 };

struct load {
	uint64_t address, size, time;
	char name[64];
};

static void append_record(GByteArray *dump, uint32_t type, uint64_t time, GByteArray *payload)
{
	struct jitdump_record head = { type, sizeof(head) + payload->len, time };

	g_byte_array_append(dump, (const uint8_t *)&head, sizeof(head));
	g_byte_array_append(dump, payload->data, payload->len);
	g_byte_array_unref(payload);
}

static GByteArray *bytes_of(const void *bytes, size_t size)
{
	return g_byte_array_append(g_byte_array_new(), bytes, size);
}

/* Its code is its time over and over, and so is its line. */
static void append_load(GByteArray *dump, const struct load *load, bool as_frames)
{
	struct jitdump_load head = { .address = load->address, .size = load->size };
	uint64_t lines[] = { load->address, 1, load->address, load->time, 'f' };
	uint32_t frames[] = { load->size, 2, 0, load->time, 0, 1 };
	GByteArray *payload = bytes_of(&head, sizeof(head));

	if (as_frames)
		append_record(dump, JITDUMP_FRAMES, load->time, bytes_of(frames, sizeof(frames)));
	else
		append_record(dump, JITDUMP_LINES, load->time, bytes_of(lines, sizeof(lines)));
	g_byte_array_append(payload, (const uint8_t *)load->name, strlen(load->name) + 1);
	for (uint64_t i = 0; i < load->size; i++)
		g_byte_array_append(payload, &(uint8_t){ load->time }, 1);
	append_record(dump, JITDUMP_LOAD, load->time, payload);
}

static GByteArray *random_dump(GRand *chance, struct load *loads, unsigned count,
			       const char *const *names)
{
	struct jitdump_header header = { JITDUMP_MAGIC, JITDUMP_VERSION, sizeof(header) };
	GByteArray *dump = bytes_of(&header, sizeof(header));

	append_record(dump, JITDUMP_FUNCTION, 1, bytes_of("inlined\0f", sizeof("inlined\0f")));
	for (unsigned i = 0; i < count; i++) {
		loads[i] = (struct load){ BASE + g_rand_int_range(chance, 0, SPACE),
					  g_rand_int_range(chance, 1, LONGEST), 2 * (i + 1) };
		g_snprintf(loads[i].name, sizeof(loads[i].name), "%s%u", names[i % 3], i);
		append_load(dump, &loads[i], i % 5 == 0);
	}
	return dump;
}

static struct jit_image *open_dump(GBytes *contents)
{
	struct jit_image *jit = jit_image_new();

	catalogue_add(&jit->catalogue,
		      &(struct side_file){
			      .kind = SIDE_JITDUMP, .contents = contents, .until = UINT64_MAX },
		      true);
	jit_image_seal(jit);
	return jit;
}

static const struct load *load_at(const struct load *loads, unsigned count, uint64_t address,
				  uint64_t time)
{
	const struct load *found = NULL;

	for (const struct load *load = loads; load < loads + count; load++)
		if (address - load->address < load->size && (!found || load->time <= time))
			found = load;
	return found;
}

static void check_code(struct image *image, struct location location, const struct load *load)
{
	struct position positions[MOST_INLINE_DEPTH];
	struct location back = { 0 };
	struct code_range range;
	uint64_t address, end;

	assert_true(image->ops->address_of(image, &location, &address));
	assert_true(image->ops->location_of(image, address, &back));
	assert_memory_equal(&back, &location, sizeof(back));
	assert_true(image->ops->range_at(image, address, &range));
	assert_string_equal(range.function, load->name);
	assert_int_equal(range.address & ~image->tag_bits, load->address);
	/* Every byte of the range is its own, whatever else has been there. */
	for (address = range.address; address < range.address + load->size; address++) {
		assert_int_equal(*image->ops->bytes(image, address, 1), load->time);
		assert_true(image->ops->positions(image, address, positions, &end));
		assert_int_equal(positions[0].line, load->time);
	}
}

static void finds_the_code_of_any_address_and_time(void **state)
{
	g_autoptr(GRand) chance = g_rand_new_with_seed(1);
	struct load loads[MOST_LOADS];

	for (unsigned round = 0; round < 200; round++) {
		unsigned count = round % MOST_LOADS;
		g_autoptr(GBytes) dump = g_byte_array_free_to_bytes(
			random_dump(chance, loads, count, (const char *[]){ "a", "b", "c" }));
		struct jit_image *jit = open_dump(dump);

		for (unsigned question = 0; question < 100; question++) {
			uint64_t address = BASE - 5 + g_rand_int_range(chance, 0, SPACE + LONGEST);
			uint64_t time = g_rand_int_range(chance, 0, 2 * MOST_LOADS + 4);
			const struct load *load = load_at(loads, count, address, time);
			struct versions versions = catalogue_versions(&jit->catalogue, address);

			assert_int_equal(!versions.count, !load);
			if (!load)
				continue;

			uint32_t version = catalogue_version_at(&jit->catalogue, versions, time);

			check_code(&jit->image,
				   (struct location){ address,
						      .version = versions.count - 1 - version },
				   load);
		}
		jit->image.ops->close(&jit->image);
	}
}

static void ask_everything(struct image *image, uint64_t offset)
{
	struct position positions[MOST_INLINE_DEPTH];
	struct code_range range;
	uint64_t address, end;

	if (!image->ops->address_of(image, &(struct location){ offset }, &address))
		return;
	assert_true(image->ops->range_at(image, address, &range));
	assert_true(address - range.address < range.size);
	g_free(g_memdup2(image->ops->bytes(image, range.address, range.size), range.size));
	image->ops->positions(image, address, positions, &end);
	assert_true(end > address);
}

static void stays_within_a_damaged_file(void **state)
{
	static const char *const names[] = { "JS:*f /a.js:1:", "JS:^g /b.js:2:",
					     "void [A] B::C(int32[])" };
	g_autoptr(GRand) chance = g_rand_new_with_seed(2);
	struct load loads[MOST_LOADS];

	for (unsigned round = 0; round < 2000; round++) {
		g_autoptr(GByteArray) whole = random_dump(chance, loads, 12, names);

		for (unsigned i = 0; i < round % 20; i++)
			whole->data[g_rand_int_range(chance, 0, whole->len)] = g_rand_int(chance);

		g_autoptr(GBytes) dump = g_bytes_new(whole->data, whole->len - round % 50);
		struct jit_image *jit = open_dump(dump);

		for (uint64_t offset = BASE; offset < BASE + SPACE; offset += 7)
			ask_everything(&jit->image, offset);
		jit->image.ops->close(&jit->image);
	}
}

static void takes_names_apart(void **state)
{
	static const char *const cases[][4] = {
		{ "instance !1 [System.Private.CoreLib] System.Table`2+Part[System.__Canon,System.Int32]::Get(!0&,class [System.Runtime]System.Func`1<uint8>,float64[0...,0...],native int)[OptimizedTier1OSR]",
		  "System.Table`2+Part.Get(!0&, Func<byte>, double[,], nint)",
		  "OptimizedTier1OSR" },
		{ "stub<12> GenerateResolveStub<GenerateResolveStub>",
		  "stub GenerateResolveStub<GenerateResolveStub>" },
		{ "JS:*'get size /my app/a.js:12:3", "get size", "optimized", "/my app/a.js" },
		{ "LazyCompile:~ file:///my%20app/a.mjs:1:1", "(anonymous a.mjs:1:1)",
		  "interpreted", "/my app/a.mjs" },
		{ "JS:o+work /a.js:2", "work", "maglev", "/a.js" },
		{ "JS:^emit node:events:467:44", "emit", "baseline", "node:events" },
		{ "py::Class.method:/a:b.py", "py::Class.method", NULL, "/a:b.py" },
		{ "java.lang.String a.B.c(int[], java.util.Map$Entry)", "a.B.c(int[], Map$Entry)" },
		{ "void space::f(std::vector<int>)", "void space::f(std::vector<int>)" },
		{ "JS:", "JS:" },
	};
	struct pool strings;

	pool_init(&strings);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct jit_name name = jit_name_parse(&strings, cases[i][0]);

		assert_string_equal(name.function, cases[i][1]);
		assert_string_equal(name.tier ?: "", cases[i][2] ?: "");
		assert_string_equal(name.file ?: "", cases[i][3] ?: "");
	}
	pool_free(&strings);

	g_autofree char *from_trace = managed_name(
		"System.Table`2+Part[System.__Canon,System.Int32]", "Get",
		"instance !1  (!0&,class System.Func`1<unsigned int8>,float64[,],int)");

	assert_string_equal(from_trace, cases[0][1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_the_code_of_any_address_and_time),
		cmocka_unit_test(stays_within_a_damaged_file),
		cmocka_unit_test(takes_names_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
