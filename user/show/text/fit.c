#include "show/text/fit.h"

#include "base/forks.h"
#include "base/name_tree.h"
#include "base/short_names.h"
#include "base/text.h"

static unsigned character_width(const char *at)
{
	gunichar character = g_utf8_get_char(at);

	return g_unichar_iszerowidth(character) ? 0 : 1 + g_unichar_iswide(character);
}

/* Where the characters that fit end. */
static const char *end_within(const char *text, unsigned room)
{
	for (; *text && character_width(text) <= room; text = g_utf8_next_char(text))
		room -= character_width(text);
	return text;
}

/* How good a place it is for a new line to begin; 0 within a word or a number. */
static int break_quality(const char *at)
{
	if (at[-1] == ';' || *at == '@' || (*at == ' ' && at[-1] != ' '))
		return 2 + g_str_has_prefix(at, "  ");
	return (at[-1] == ':' && at[-2] == ':') || strchr("/<(", at[-1]) || *at == '+' ||
	       (at[-1] == '.' && !g_ascii_isdigit(*at));
}

size_t fit_line_length(const char *text, unsigned room)
{
	const char *end = end_within(text, room), *first = text + fit_indent_length(text) + 2;
	const char *best = NULL;

	if (!*end)
		return end - text;
	/* A space is worth going back for, but not by more than half a line. */
	for (const char *at = end; at >= first && (!best || at > text + (end - text) / 2); at--)
		if (break_quality(at) > (best ? break_quality(best) : 0))
			best = at;
	return (best ?: MAX(end, g_utf8_next_char(text))) - text;
}

char *fit_wrapped(const char *text, unsigned room)
{
	GString *out = g_string_new(NULL);

	for (unsigned indent = 0; *text; indent = room > 8 ? 2 : 0) {
		size_t length = room ? fit_line_length(text, room - indent) : strlen(text);

		g_string_append_printf(out, "%s%*s%.*s", out->len ? "\n" : "", indent, "",
				       (int)length, text);
		text += length + strspn(text + length, " ");
	}
	return g_string_free(out, FALSE);
}

size_t fit_indent_length(const char *text)
{
	const char *at = text;

	while (*at == ' ' || (g_utf8_get_char(at) >= 0x2500 && g_utf8_get_char(at) < 0x2580))
		at = g_utf8_next_char(at);
	return at - text;
}

char *fit_beginning(const char *text, unsigned room)
{
	if (text_width(text) <= room)
		return g_strdup(text);
	return g_strdup_printf("%.*s" ELLIPSIS, (int)(end_within(text, MAX(room, 1) - 1) - text),
			       text);
}

static char *with_ending(const char *text, const char *ending)
{
	return g_strdup_printf("%.*s" ELLIPSIS "%s", (int)fit_indent_length(text), text, ending);
}

char *fit_ending(const char *text, unsigned room)
{
	const char *ending = text + fit_indent_length(text);
	unsigned width = text_width(text);

	if (width <= room)
		return g_strdup(text);
	for (width++; *ending && width > room; ending = g_utf8_next_char(ending))
		width -= character_width(ending);
	return with_ending(text, ending);
}

char *fit_both_ends(const char *text, unsigned room)
{
	const char *middle = end_within(text, room / 2);
	g_autofree char *ending = fit_ending(middle, room - room / 2);

	return text_width(text) <= room
		       ? g_strdup(text)
		       : g_strdup_printf("%.*s%s", (int)(middle - text), text, ending);
}

char *fit_name(const char *name, unsigned room)
{
	g_autofree char *plain = g_strndup(name, strcspn(name, "@"));
	g_auto(name_tree) tree = name_tree_parse(plain);
	struct excerpt word = { plain, 0 };

	for_each(part, &tree.children)
		if (part->text.length && (part->in_scope || !word.length))
			word = part->text;

	const char *method = name + (word.text - plain);
	g_autofree char *kept =
		g_strdup_printf("%s%.*s", method > name ? ELLIPSIS : "", (int)word.length, method);

	if (text_width(method) + (method > name) <= room)
		return fit_ending(name, room);
	if (text_width(kept) >= room)
		return fit_both_ends(method, room);

	g_autofree char *ending = fit_ending(method + word.length, room - text_width(kept));

	return g_strconcat(kept, ending, NULL);
}

char *fit_source(const char *text, unsigned room)
{
	g_autofree char *place = g_strndup(text, (strstr(text, "  ") ?: strchr(text, '\0')) - text);

	return text_width(place) + 4 > room ? g_steal_pointer(&place) : fit_beginning(text, room);
}

const char **fit_path_endings(const char *const *paths, size_t count)
{
	g_auto(GStrv) files = g_new0(char *, count + 1);

	for (size_t n = 0; n < count; n++) {
		const char *path = paths[n] + fit_indent_length(paths[n]),
			   *colon = strrchr(path, ':');

		files[n] = colon && !strchr(colon, '/') ? g_strndup(path, colon - path)
							: g_strdup(path);
	}

	const char **endings = short_paths((const char *const *)files, count);

	for (size_t n = 0; n < count; n++)
		endings[n] = paths[n] + fit_indent_length(paths[n]) + (endings[n] - files[n]);
	return endings;
}

char *fit_path(const char *path, const char *ending, unsigned room)
{
	size_t indent = fit_indent_length(path);

	for (const char *at = path + indent + 1; at < ending; at++)
		if (*at == '/' && indent + 1 + text_width(at) <= room)
			return with_ending(path, at);
	return g_strdup_printf("%.*s%s", (int)indent, path, ending);
}

/* Cargo's hash counts too. */
static const char *version_of(const char *module)
{
	const char *end = strstr(module, ".so") ?: strchr(module, '\0');
	const char *dash = memrchr(module, '-', end - module);

	return dash && strspn(dash + 1, "0123456789abcdef") == 16 ? dash : end;
}

const char **fit_module_versions(const char *const *modules, size_t count)
{
	const char **versions = g_new(const char *, count + 1);
	/* For each stem, its module; NULL once it has several. */
	g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (size_t n = 0; n < count; n++) {
		char *stem = g_strndup(modules[n], version_of(modules[n]) - modules[n]);
		bool shared = g_hash_table_contains(owners, stem) &&
			      g_strcmp0(g_hash_table_lookup(owners, stem), modules[n]);

		g_hash_table_insert(owners, stem, shared ? NULL : (void *)modules[n]);
	}
	for (size_t n = 0; n < count; n++) {
		g_autofree char *stem = g_strndup(modules[n], version_of(modules[n]) - modules[n]);

		versions[n] =
			modules[n] + strlen(g_hash_table_lookup(owners, stem) ? stem : modules[n]);
	}
	return versions;
}

/* From the leaf. Rust's "[u8; 4]" is no two frames. */
static trait_list frames_of(const char *stack)
{
	const char *start = stack + fit_indent_length(stack), *end = strchr(stack, '\0');
	trait_list frames = { 0 };

	for (const char *at = end; at >= start; at--) {
		if (at > start && (at[-1] != ';' || *at == ' '))
			continue;
		array_push(&frames, (struct trait){ .text = { at, end - at } });
		if (at == start)
			break;
		end = at - 1;
	}
	return frames;
}

const char **fit_stack_frames(const char *const *stacks, size_t count, GStringChunk *storage)
{
	const char **flags = g_new(const char *, count + 1);
	g_autofree trait_list *lists = g_new(trait_list, count + 1);

	for (size_t n = 0; n < count; n++) {
		lists[n] = frames_of(stacks[n]);

		g_autofree char *zeros = g_malloc0(lists[n].count);
		char *flag = g_string_chunk_insert_len(storage, zeros, lists[n].count);

		flags[n] = flag;
		for_each(frame, &lists[n])
			frame->needed = (bool *)flag++;
	}
	forks_mark(lists, count);
	for (size_t n = 0; n < count; n++)
		array_free(&lists[n]);
	return flags;
}

/* With the flagged frames, and the `inner` ones nearest the leaf. */
static char *spell_stack(const char *stack, const trait_list *frames, const char *flags,
			 uint32_t inner)
{
	GString *out = g_string_new_len(stack, fit_indent_length(stack));
	unsigned skipped = 0;

	for (uint32_t n = frames->count; n--;) {
		if (n >= inner && !flags[n]) {
			skipped++;
			continue;
		}
		if (skipped)
			g_string_append_printf(out, "[+%u];", skipped);
		g_string_append_len(out, frames->items[n].text.text,
				    frames->items[n].text.length + !!n);
		skipped = 0;
	}
	return g_string_free(out, FALSE);
}

char *fit_stack(const char *stack, const char *flags, unsigned room)
{
	trait_list frames = frames_of(stack);
	char *best = spell_stack(stack, &frames, flags, 1);

	for (uint32_t inner = 2; inner <= frames.count; inner++) {
		g_autofree char *longer = spell_stack(stack, &frames, flags, inner);

		if (text_width(longer) > MAX(room, text_width(best)))
			break;
		g_free(best);
		best = g_steal_pointer(&longer);
	}
	array_free(&frames);
	return best;
}
