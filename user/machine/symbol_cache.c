#include "machine/symbol_cache.h"

#include <xxhash.h>

#include "base/cursor.h"
#include "system/rights.h"

/* A file is a checksum, seeded with the format's version, then entries each followed by a name. */
enum { VERSION = 1 };

struct entry {
	uint32_t address, size, traits;
};

static char *path_of(const char *key)
{
	g_autofree char *directory = rights_cache_directory("kernels");

	return g_build_filename(directory, key, NULL);
}

bool symbol_cache_has(const char *key)
{
	g_autofree char *path = path_of(key);

	return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

void *symbol_cache_load(const char *key, struct symbol_table *table)
{
	g_autofree char *path = path_of(key);
	g_autofree char *bytes = NULL;
	struct entry entry;
	size_t size;

	if (!symbol_cache_has(key) || !g_file_get_contents(path, &bytes, &size, NULL))
		return NULL;

	struct cursor file = cursor_over(bytes, size);
	uint64_t checksum = cursor_u64(&file);

	if (checksum != XXH3_64bits_withSeed(file.at, cursor_left(&file), VERSION))
		return NULL;
	while (cursor_copy(&file, &entry, sizeof(entry)))
		symbol_table_add(table,
				 (struct symbol){ entry.address, entry.size, cursor_string(&file),
						  .traits = entry.traits });
	return g_steal_pointer(&bytes);
}

void symbol_cache_store(const char *key, const struct symbol_table *table)
{
	g_autofree char *path = path_of(key);
	uint64_t checksum = 0;
	g_autoptr(GString) file = g_string_new_len((const char *)&checksum, sizeof(checksum));

	for_each(symbol, &table->symbols) {
		struct entry entry = { symbol->address, symbol->size, symbol->traits };

		g_string_append_len(file, (const char *)&entry, sizeof(entry));
		g_string_append_len(file, symbol->name, (gssize)strlen(symbol->name) + 1);
	}
	checksum = XXH3_64bits_withSeed(file->str + sizeof(checksum), file->len - sizeof(checksum),
					VERSION);
	memcpy(file->str, &checksum, sizeof(checksum));
	g_file_set_contents_full(path, file->str, (gssize)file->len,
				 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
				 0600, NULL);
}
