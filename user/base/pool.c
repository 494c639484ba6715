#include "base/pool.h"

void pool_init(struct pool *pool)
{
	*pool = (struct pool){ .storage = g_string_chunk_new(1 << 16) };
	pool_append(pool, "");
}

void pool_free(struct pool *pool)
{
	array_free(&pool->texts);
	g_clear_pointer(&pool->storage, g_string_chunk_free);
	g_clear_pointer(&pool->numbers, g_hash_table_unref);
}

static void remember(struct pool *pool, uint32_t number)
{
	g_hash_table_insert(pool->numbers, (char *)pool_text(pool, number),
			    GUINT_TO_POINTER(number));
}

void pool_append(struct pool *pool, const char *text)
{
	array_push(&pool->texts, g_string_chunk_insert(pool->storage, text));
	if (pool->numbers)
		remember(pool, pool->texts.count - 1);
}

uint32_t pool_intern(struct pool *pool, const char *text)
{
	if (!text || !*text)
		return 0;
	/* Made at once, the index adds 16% to the instructions of a report on Python. */
	if (!pool->numbers) {
		pool->numbers = g_hash_table_new(g_str_hash, g_str_equal);
		for (uint32_t i = 1; i < pool->texts.count; i++)
			remember(pool, i);
	}

	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(pool->numbers, text));

	if (number)
		return number;
	pool_append(pool, text);
	return pool->texts.count - 1;
}
