/* What must be shown of each of several sequences to tell it from the others. */
#pragma once

#include "base/name_tree.h"

/* One step of a sequence, and the flag that gets it shown. */
struct trait {
	struct excerpt lead, text;
	bool *needed;
};

typedef ARRAY(struct trait) trait_list;

/* In each list, flags every trait at which another list parts from it. Reorders the lists. */
void forks_mark(trait_list *lists, size_t count);
