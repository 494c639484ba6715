#include "resolve/jit/announcement.h"

enum { MOST_NAME_BYTES = 8192 };

bool announce(struct announcements *all, struct announcement code, uint64_t size)
{
	if (!size || size > UINT32_MAX || code.address > JIT_ADDRESS_LIMIT - size ||
	    !code.name.size)
		return false;
	code.size = size;
	code.order = all->code.count;
	code.name.size = MIN(code.name.size, MOST_NAME_BYTES);
	code.is_reserve = span_begins(code.name, "stub ReportStubBlock");
	array_push(&all->code, code);
	return true;
}

void announcements_free(struct announcements *all)
{
	array_free(&all->code);
	array_free(&all->functions);
}
