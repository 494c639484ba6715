/* Which running processes a collection follows, and the news that they have all ended. */
#pragma once

#include "collect/source.h"

typedef ARRAY(int) target_watches;

/* Sets the collection's rights, `system_wide` and `processes`, and tells the reducer of them. */
bool targets_choose(struct collection *collection, target_watches *watches, GError **error);

/* Only adds a descriptor for each process of -p or -t, which becomes readable when that ends. */
bool targets_watch(const struct plan *plan, target_watches *watches, GError **error);
/* The descriptor of one that has not ended, or -1. */
int targets_living(const target_watches *watches);
/* Whether processes or threads were named, and none of them is left. */
bool targets_have_ended(const struct plan *plan, const target_watches *watches);
void targets_free(target_watches *watches);
