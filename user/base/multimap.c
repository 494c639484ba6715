#include "base/multimap.h"

void multimap_add(struct multimap *multimap, uint64_t key, uint32_t number)
{
	uint32_t head =
		table_intern_key(&multimap->heads, &(struct multimap_head){ key }, sizeof(key));
	uint64_t *first = &multimap->heads.items[head].first_link;

	if (!multimap->links.count)
		array_resize(&multimap->links, 1);
	array_push(&multimap->links, (struct multimap_link){ number, *first });
	*first = multimap->links.count - 1;
}

uint32_t multimap_first_link(struct multimap *multimap, uint64_t key)
{
	uint32_t head = table_find_key(&multimap->heads, &key, sizeof(key));

	return head == TABLE_ABSENT ? 0 : multimap->heads.items[head].first_link;
}

void multimap_free(struct multimap *multimap)
{
	table_free(&multimap->heads);
	array_free(&multimap->links);
}
