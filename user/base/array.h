/* Growable arrays of one type. A zeroed array is empty. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY(type)                       \
	struct {                          \
		type *items;              \
		uint32_t count, capacity; \
	}

/* Any ARRAY or TABLE, seen without its type. */
struct __attribute__((may_alias)) any_array {
	char *items;
	uint32_t count, capacity;
};

/* Makes room for `more` items beyond the count. */
#define array_reserve(array, more)                                                        \
	((size_t)(array)->count + (more) > (array)->capacity                              \
		 ? (void)((array)->items = array_grow((array)->items, &(array)->capacity, \
						      (size_t)(array)->count + (more),    \
						      sizeof(*(array)->items)))           \
		 : (void)0)

/* Appends a value, which must not refer to the array itself. */
#define array_push(array, ...) \
	(array_reserve(array, 1), (void)((array)->items[(array)->count++] = (__VA_ARGS__)))

/* Appends `more` items from elsewhere. */
#define array_append(array, from, more)                                                   \
	(array_reserve(array, more),                                                      \
	 memcpy((array)->items + (array)->count, from, (more) * sizeof(*(array)->items)), \
	 (void)((array)->count += (more)))

/* Sets the count; new items are zeroed. */
#define array_resize(array, wanted)                                                            \
	((array)->items = array_set_count((array)->items, &(array)->count, &(array)->capacity, \
					  wanted, sizeof(*(array)->items)))

#define array_sort(array, compare)                                                                \
	((array)->count ? qsort((array)->items, (array)->count, sizeof(*(array)->items), compare) \
			: (void)0)

#define array_last(array) (&(array)->items[(array)->count - 1])

#define array_free(array)                               \
	(g_free((array)->items), (array)->items = NULL, \
	 (void)((array)->count = (array)->capacity = 0))

/* `item` is a pointer. The body must not add to the array. */
#define for_each(item, array)                                    \
	for (__typeof__(*(array)->items) *item = (array)->items; \
	     item && item < (array)->items + (array)->count; item++)

/* -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

void *array_grow(void *items, uint32_t *capacity, size_t needed, size_t item_size);
void *array_set_count(void *items, uint32_t *count, uint32_t *capacity, size_t wanted,
		      size_t item_size);
