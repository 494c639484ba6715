#include "base/multimap.h"

void fans_add(struct fans *fans, uint64_t key, uint32_t number)
{
	uint32_t head = table_intern_key(&fans->heads, &(struct fan){ key }, sizeof(key));
	uint64_t *first = &fans->heads.items[head].first_link;

	if (!fans->links.count)
		array_resize(&fans->links, 1);
	array_push(&fans->links, (struct fan_link){ number, *first });
	*first = fans->links.count - 1;
}

uint32_t fans_first_link(struct fans *fans, uint64_t key)
{
	uint32_t head = table_find_key(&fans->heads, &key, sizeof(key));

	return head == TABLE_ABSENT ? 0 : fans->heads.items[head].first_link;
}

void fans_free(struct fans *fans)
{
	table_free(&fans->heads);
	array_free(&fans->links);
}
