#include "base/name_tree.h"

enum { DEEPEST = 100 };

static const char opening[] = "<([{", closing[] = ">)]}";

static bool is_in(const char *set, char character)
{
	return character && strchr(set, character);
}

static struct excerpt take(const char **at, size_t length)
{
	*at += length;
	return (struct excerpt){ *at - length, length };
}

static inline bool is_word_character(const char *at)
{
	/* Go's "init.0" and Java's "Main$$Lambda/0x1f" are one word. */
	if (*at == '.' || *at == '/')
		return g_ascii_isdigit(at[1]);
	if (*at == '-')
		return at[1] != '>';
	return g_ascii_isalnum(*at) || *at & 0x80 || is_in("_$~%`'", *at);
}

/* The brackets of "operator<<" and "operator()" open nothing. */
static size_t operator_length(const char *at)
{
	static const char *const signs[] = {
		"()", "[]", " new[]", " delete[]", "<=>", "<<=", ">>=", "->*",
		"<<", ">>", "<=",     ">=",	   "->",  "<",	 ">",	","
	};

	for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
		if (g_str_has_prefix(at, signs[i]))
			return strlen(signs[i]) + g_str_has_prefix(at + strlen(signs[i]), " <");
	return strspn(at, "+-*/%^&|!=");
}

static size_t word_length(const char *word)
{
	const char *at = word;

	if (*at == '(' && g_str_has_prefix(at, "(anonymous") && strchr(at, ')'))
		return strchr(at, ')') + 1 - word;
	while (is_word_character(at))
		if (++at - word == 8 && !memcmp(word, "operator", 8))
			at += operator_length(at);
	return at - word;
}

static size_t lead_length(const char *lead)
{
	const char *at = lead;

	while (*at && !is_word_character(at) && !is_in("<([{>)]},", *at))
		at += *at == '-' ? 2 : 1;
	return at - lead;
}

/* In C++, a method that has a lambda in it keeps its qualifiers: "f() const::{lambda()#1}". */
static size_t closing_length(const char *at)
{
	size_t length = 1 + (g_str_has_prefix(at, ") const") ? strlen(" const") : 0);

	length += strspn(at + length, " &");
	return *at == ')' && g_str_has_prefix(at + length, "::") ? length : 1;
}

static size_t opening_length(const char *at, const struct name_node *part)
{
	/* Rust's "sort::<T>" has arguments, but its "str::<impl str>" is a scope. */
	if (part->text.length && g_str_has_prefix(at, "::<") && !g_str_has_prefix(at, "::<impl "))
		return 3;
	return is_in(opening, *at);
}

static struct name_node *add_child(struct name_node *node, struct excerpt lead)
{
	/* Most have one or two. */
	if (node->children.count == node->children.capacity) {
		node->children.capacity = 2 * MAX(node->children.count, 1);
		node->children.items =
			g_renew(struct name_node, node->children.items, node->children.capacity);
	}
	node->children.items[node->children.count++] = (struct name_node){ .lead = lead };
	return array_last(&node->children);
}

static bool parse_item(struct name_node *item, const char **at, unsigned depth);

static bool parse_list(struct name_node *list, const char **at, unsigned depth)
{
	char end = closing[strchr(opening, (*at)[-1]) - opening];

	for (size_t comma = 0; **at != end; comma = 1 + ((*at)[1] == ' ')) {
		if (depth == DEEPEST ||
		    !parse_item(add_child(list, take(at, comma)), at, depth + 1))
			return false;
		if (**at != ',')
			break;
	}
	if (**at != end)
		return false;
	list->text = take(at, closing_length(*at));
	return true;
}

static bool parse_item(struct name_node *item, const char **at, unsigned depth)
{
	item->text.text = *at;
	while (**at && !is_in(">)]},", **at)) {
		struct name_node *part = add_child(item, take(at, lead_length(*at)));

		part->in_scope = item->children.count > 1 &&
				 (excerpt_is(part->lead, "::") || excerpt_is(part->lead, ".") ||
				  excerpt_is(part->lead, "..") || excerpt_is(part->lead, "/"));
		part->text = take(at, word_length(*at));
		for (size_t length; (length = opening_length(*at, part));)
			if (!parse_list(add_child(part, take(at, length)), at, depth))
				return false;
	}
	item->text.length = *at - item->text.text;
	return true;
}

struct name_node name_tree_parse(const char *name)
{
	struct name_node root = { 0 };
	const char *at = name;

	/* "[libc.so.6]" and "libz.so.1+0x2f10" stand in for names, and their dots are no scopes. */
	if (*name != '[' && !strstr(name, "+0x") && parse_item(&root, &at, 0) && !*at)
		return root;
	name_tree_free(&root);
	root = (struct name_node){ .text = { name, strlen(name) } };
	add_child(&root, (struct excerpt){ name, 0 })->text = root.text;
	return root;
}

void name_tree_free(struct name_node *node)
{
	for_each(child, &node->children)
		name_tree_free(child);
	array_free(&node->children);
}
