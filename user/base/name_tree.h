/* The structure of a function's name in C++, Rust, Go, Java, C# or Python: scopes and brackets. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "base/text.h"

struct excerpt {
	const char *text;
	uint32_t length;
};

static inline bool excerpt_is(struct excerpt excerpt, const char *text)
{
	return excerpt.length == strlen(text) && !memcmp(excerpt.text, text, excerpt.length);
}

static inline int excerpt_compare(struct excerpt a, struct excerpt b)
{
	return COMPARE(a.length, b.length) ?: a.length ? memcmp(a.text, b.text, a.length) : 0;
}

/*
 * Three levels alternate. An item, such as the whole name or one argument, has parts. A part, such
 * as "::vector<int>", has lists. A list has items.
 */
struct name_node {
	struct excerpt lead; /* an item's comma; a part's "::", space or "*"; a list's bracket */
	struct excerpt text; /* all of an item; a part's word; a list's closing bracket */
	ARRAY(struct name_node) children;
	bool in_scope; /* a part whose lead makes it a member of the part before */
	bool needed; /* for whoever shortens it */
};

/* The tree points into `name`. What has no such structure becomes one word. */
struct name_node name_tree_parse(const char *name);
void name_tree_free(struct name_node *node);
typedef struct name_node name_tree;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(name_tree, name_tree_free)

/* Whether a part goes on from the one before, as in "a::b", or "b__0" in C#'s "<Main>b__0". */
static inline bool part_continues(const struct name_node *item, uint32_t part)
{
	return part &&
	       (item->children.items[part].in_scope || !item->children.items[part].lead.length);
}
