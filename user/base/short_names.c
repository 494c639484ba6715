#include "base/short_names.h"

#include "base/forks.h"

/* In a list that is open anyway, arguments this short say more than an ellipsis. */
enum { SHORT_ARGUMENTS = 12 };

static bool has_needed(const struct name_node *node)
{
	for_each(child, &node->children)
		if (has_needed(child))
			return true;
	return node->needed;
}

static bool begins(struct excerpt excerpt, const char *prefix)
{
	return excerpt.length >= strlen(prefix) && g_str_has_prefix(excerpt.text, prefix);
}

/* Closures, Go's receivers and the like mean little without the scope around them. */
static bool stands_alone(const struct name_node *item, uint32_t n)
{
	const struct name_node *part = &item->children.items[n];
	struct excerpt word = part->text;

	if (word.length)
		return !begins(word, "$_") && !excerpt_is(word, "cold") &&
		       !(begins(word, "func") && g_ascii_isdigit(word.text[4]));
	return *word.text != '{' && (n + 1 == item->children.count || !part[1].in_scope ||
				     g_str_has_prefix(word.text, "<impl "));
}

/* Of the parts from `first` to before `end`, which are one qualified name. */
static uint32_t first_shown(const struct name_node *item, uint32_t first, uint32_t end,
			    unsigned scopes)
{
	const struct name_node *parts = item->children.items;
	uint32_t shown = end - 1;

	for (; shown > first; shown--)
		if (parts[shown].in_scope &&
		    ((stands_alone(item, shown) && !scopes--) ||
		     excerpt_is(parts[shown - 1].text, "(anonymous namespace)")))
			break;
	while (first < shown && !has_needed(&parts[first]))
		first++;
	while (first && part_continues(item, first) && !parts[first].in_scope)
		first--;
	return first;
}

static void append_excerpt(GString *out, struct excerpt excerpt)
{
	g_string_append_len(out, excerpt.text, excerpt.length);
}

static void append_item(GString *out, const struct name_node *item, unsigned scopes);

static void append_arguments(GString *out, const struct name_node *list, bool all)
{
	const struct name_node *items = list->children.items;

	for (uint32_t n = 0, end; n < list->children.count; n = end) {
		size_t length = 0;

		for (end = n; !all && end < list->children.count && !has_needed(&items[end]); end++)
			length += items[end].lead.length + items[end].text.length;
		if (length > SHORT_ARGUMENTS) {
			append_excerpt(out, items[n].lead);
			g_string_append(out, ELLIPSIS);
			continue;
		}
		for (end = MAX(end, n + 1); n < end; n++) {
			append_excerpt(out, items[n].lead);
			append_item(out, &items[n], 0);
		}
	}
}

static void append_list(GString *out, const struct name_node *list, bool is_the_word)
{
	is_the_word |= *list->lead.text == '{';

	bool is_open = is_the_word || has_needed(list);

	if (!is_open && (*list->lead.text == '(' || g_str_has_prefix(list->lead.text, "[abi:")))
		return;
	append_excerpt(out, list->lead);
	/* The brackets of "int[]" and "int[,]" hide nothing. */
	if (is_open || !list->children.count || !list->children.items->text.length)
		append_arguments(out, list, is_the_word);
	else
		g_string_append(out, ELLIPSIS);
	append_excerpt(out, list->text);
}

static void append_item(GString *out, const struct name_node *item, unsigned scopes)
{
	const struct name_node *parts = item->children.items;

	for (uint32_t first = 0, end; first < item->children.count; first = end) {
		for (end = first + 1; end < item->children.count && part_continues(item, end);)
			end++;
		for (uint32_t start = first_shown(item, first, end, scopes), n = start; n < end;
		     n++) {
			append_excerpt(out, parts[n == start ? first : n].lead);
			append_excerpt(out, parts[n].text);
			for_each(list, &parts[n].children)
				append_list(out, list,
					    !parts[n].text.length &&
						    list == parts[n].children.items);
		}
	}
}

static char *spell(const struct name_node *root)
{
	GString *out = g_string_new(NULL);
	const char *full = root->text.text;

	append_item(out, root, 1);
	/* In a name of no known language, what is left may read as something else. */
	if (strcmp(out->str, full) && !name_is_short_for_tree(out->str, root))
		g_string_assign(out, full);
	return g_string_free(out, FALSE);
}

/* One of the different full names. */
struct candidate {
	const char *full;
	char *shown;
};

/* The most telling first: scopes from the innermost, then what is in brackets. */
static void list_traits(trait_list *traits, struct name_node *item)
{
	struct name_node *parts = item->children.items;

	for (uint32_t n = item->children.count; n--;)
		array_push(traits, (struct trait){ parts[n].in_scope ? (struct excerpt){ 0 }
								     : parts[n].lead,
						   parts[n].text, &parts[n].needed });
	array_push(traits, (struct trait){ .lead = { ",", 1 }, .needed = &item->needed });
	for (uint32_t n = item->children.count; n--;) {
		for_each(list, &parts[n].children) {
			array_push(traits,
				   (struct trait){ .lead = list->lead, .needed = &list->needed });
			for_each(argument, &list->children)
				list_traits(traits, argument);
			array_push(traits,
				   (struct trait){ .lead = list->text, .needed = &list->needed });
		}
	}
}

static void show_differences(struct candidate **names, size_t count)
{
	g_autofree struct name_node *trees = g_new(struct name_node, count);
	g_autofree trait_list *traits = g_new0(trait_list, count);

	for (size_t n = 0; n < count; n++) {
		trees[n] = name_tree_parse(names[n]->full);
		list_traits(&traits[n], &trees[n]);
	}
	forks_mark(traits, count);
	for (size_t n = 0; n < count; n++) {
		g_free(names[n]->shown);
		names[n]->shown = spell(&trees[n]);
		name_tree_free(&trees[n]);
		array_free(&traits[n]);
	}
}

static void show_in_full(struct candidate **names, size_t count)
{
	for (size_t n = 0; n < count; n++) {
		g_free(names[n]->shown);
		names[n]->shown = g_strdup(names[n]->full);
	}
}

static int by_shown(const void *a, const void *b)
{
	return strcmp((*(struct candidate *const *)a)->shown,
		      (*(struct candidate *const *)b)->shown);
}

/* Gives `lengthen` each set of names that look the same. False if there is none. */
static bool lengthen_alike(struct candidate **names, size_t count,
			   void (*lengthen)(struct candidate **, size_t))
{
	bool found = false;

	qsort(names, count, sizeof(*names), by_shown);
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && !by_shown(&names[first], &names[end]);)
			end++;
		if (end - first > 1)
			lengthen(names + first, end - first);
		found |= end - first > 1;
	}
	return found;
}

static int by_ending(const void *left, const void *right)
{
	const char *a = **(const char *const *const *)left,
		   *b = **(const char *const *const *)right;
	size_t i = strlen(a), j = strlen(b);

	while (i && j && a[i - 1] == b[j - 1])
		i--, j--;
	return COMPARE(i ? (guchar)a[i - 1] : 0, j ? (guchar)b[j - 1] : 0);
}

/* The whole components at the end of `path` that it takes to tell it from `other`. */
static const char *ending_against(const char *path, const char *other)
{
	size_t i = strlen(path), j = strlen(other);

	while (i && j && path[i - 1] == other[j - 1])
		i--, j--;
	for (i -= i && path[i] == '/'; i && path[i - 1] != '/';)
		i--;
	/* "a/x" is not told from "/b/a/x" by less than all of it, but "/b/a/x" must say more. */
	if (i && !j && !strcmp(path + i, other))
		for (i--; i && path[i - 1] != '/';)
			i--;
	return path + i;
}

const char **short_paths(const char *const *paths, size_t count)
{
	const char **endings = g_new(const char *, count + 1);
	g_autofree const char *const **sorted = g_new(const char *const *, count + 1);

	for (size_t n = 0; n < count; n++)
		sorted[n] = &paths[n];
	qsort(sorted, count, sizeof(*sorted), by_ending);
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && !strcmp(*sorted[first], *sorted[end]);)
			end++;
		for (size_t n = first; n < end; n++)
			endings[sorted[n] - paths] =
				MIN(ending_against(*sorted[n], first ? *sorted[first - 1] : ""),
				    ending_against(*sorted[n], end < count ? *sorted[end] : ""));
	}
	return endings;
}

/* A function, with no NULL in it, and its position among those given. */
struct entry {
	struct full_name is;
	size_t position;
	const struct candidate *name;
};

static int by_identity(const void *left, const void *right)
{
	const struct full_name *a = left, *b = right;

	return (a->name == b->name ? 0 : strcmp(a->name, b->name)) ?: strcmp(a->module, b->module) ?:
		       strcmp(a->file, b->file) ?: COMPARE(a->line, b->line);
}

/* The end of the sorted entries that share a string of struct full_name with the first. */
static const struct entry *end_of_same(const struct entry *first, const struct entry *end,
				       size_t member)
{
	const char *text = G_STRUCT_MEMBER(const char *, &first->is, member);

	while (first < end && !strcmp(G_STRUCT_MEMBER(const char *, &first->is, member), text))
		first++;
	return first;
}

#define END_OF_SAME(first, end, member) end_of_same(first, end, offsetof(struct full_name, member))

static const char **short_members(const struct entry *first, const struct entry *end, size_t member)
{
	g_autofree const char **paths = g_new(const char *, end - first);

	for (const struct entry *entry = first; entry < end; entry++)
		paths[entry - first] = G_STRUCT_MEMBER(const char *, &entry->is, member);
	return short_paths(paths, end - first);
}

/* For the functions of one name and one module. */
static void name_within_module(GStrv names, const struct entry *first, const struct entry *end,
			       const char *module)
{
	g_autofree const char **files = short_members(first, end, offsetof(struct full_name, file));
	bool several = by_identity(first, end - 1);

	for (const struct entry *entry = first, *file_end; entry < end;) {
		file_end = END_OF_SAME(entry, end, file);
		for (bool overloaded = entry->is.line != file_end[-1].is.line; entry < file_end;
		     entry++) {
			GString *name = g_string_new(entry->name->shown);

			if (*module)
				g_string_append_printf(name, "@%s", module);
			if (several && *entry->is.file)
				g_string_append_printf(name, "@%s", files[entry - first]);
			if (overloaded)
				g_string_append_printf(name, *entry->is.file ? ":%u" : "#%x",
						       entry->is.line);
			names[entry->position] = g_string_free(name, FALSE);
		}
	}
}

static void name_namesakes(GStrv names, const struct entry *first, const struct entry *end,
			   bool modules_are_shown)
{
	g_autofree const char **modules =
		modules_are_shown || !strcmp(first->is.module, end[-1].is.module)
			? NULL
			: short_members(first, end, offsetof(struct full_name, module));

	for (const struct entry *entry = first, *next; entry < end; entry = next) {
		next = END_OF_SAME(entry, end, module);
		name_within_module(names, entry, next, modules ? modules[entry - first] : "");
	}
}

char *short_name(const char *full)
{
	g_auto(name_tree) tree = name_tree_parse(full);

	return spell(&tree);
}

static GStrv distinct_names(const struct full_name *functions, size_t count, bool modules_are_shown,
			    char *(*spell_one)(const char *))
{
	g_autofree struct entry *entries = g_new(struct entry, count + 1);
	g_autofree struct candidate *candidates = g_new0(struct candidate, count + 1);
	g_autofree struct candidate **order = g_new(struct candidate *, count + 1);
	GStrv names = g_new0(char *, count + 1);
	size_t different = 0;

	for (size_t n = 0; n < count; n++)
		entries[n] = (struct entry){ .is = { .name = functions[n].name ?: "",
						     .module = functions[n].module ?: "",
						     .file = functions[n].file ?: "",
						     .line = functions[n].line },
					     .position = n };
	qsort(entries, count, sizeof(*entries), by_identity);
	for (size_t n = 0; n < count; n++) {
		if (!n || strcmp(entries[n].is.name, entries[n - 1].is.name)) {
			order[different] = &candidates[different];
			candidates[different++] =
				(struct candidate){ entries[n].is.name,
						    spell_one(entries[n].is.name) };
		}
		entries[n].name = &candidates[different - 1];
	}
	if (lengthen_alike(order, different, show_differences))
		while (lengthen_alike(order, different, show_in_full))
			;
	for (const struct entry *entry = entries, *next; entry < entries + count; entry = next) {
		next = END_OF_SAME(entry, entries + count, name);
		name_namesakes(names, entry, next, modules_are_shown);
		g_free(entry->name->shown);
	}
	return names;
}

GStrv short_names(const struct full_name *functions, size_t count, bool modules_are_shown)
{
	return distinct_names(functions, count, modules_are_shown, short_name);
}

GStrv long_names(const struct full_name *functions, size_t count, bool modules_are_shown)
{
	return distinct_names(functions, count, modules_are_shown, g_strdup);
}
