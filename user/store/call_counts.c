#include "store/call_counts.h"

#include <glib.h>
#include <string.h>

bool counts_all_branches(const char *event)
{
	static const char *const names[] = { "branches", "branch-instructions",
					     "br_inst_retired.all_branches", "ex_ret_brn" };
	size_t length = strcspn(event, ":");

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (strlen(names[i]) == length && !g_ascii_strncasecmp(event, names[i], length))
			return true;
	return false;
}
