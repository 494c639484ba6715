#include "collect/heap/launches.h"

#include "base/text.h"
#include "store/facts.h"

void heap_launches_count(heap_launches *launches, const char name[16], int change)
{
	struct launched key = { 0 };

	memccpy(key.name, name, '\0', sizeof(key.name) - 1);

	uint32_t row = table_intern_key(launches, &key, sizeof(key.name));

	launches->items[row].awaited += change;
}

void heap_launches_note(const heap_launches *launches, struct recording *recording)
{
	brief_list missing = { 0 };

	for_each(program, launches)
		if (program->awaited > 0 && *program->name)
			brief_list_add(&missing, program->name);

	g_autofree char *names = brief_list_finish(&missing);

	if (names)
		note_add(
			recording, "source",
			"Allocations are missing: %s did not load the heap library. Static, setuid, "
			"32-bit and musl programs cannot, so what they start is missing too. Nor can one "
			"that is started under a seccomp filter, as another user, or in another root "
			"directory or namespace.",
			names);
}
