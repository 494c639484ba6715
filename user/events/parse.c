/* The syntax of event lists: NAME:MODIFIER:..., PMU/NAME,FIELD=VALUE,.../MODIFIERS, and rCODE. */
#include <linux/perf_event.h>
#include <string.h>

#include "base/text.h"
#include "events/catalogue.h"
#include "events/constraints.h"
#include "events/fields.h"

enum { MOST_EVENTS = 256, LONGEST_EVENT = 512 };

struct parser {
	struct event_catalogue *catalogue;
	struct event event;
	GString *name; /* as reports show it: without what only says how to sample */
	char *given_name;
	bool no_user, no_kernel;
};

static bool is_letters(const char *term)
{
	return *term && !term[strspn(term, "ukp")];
}

static bool is_one_of(const char *term, const char *const *keys)
{
	g_autofree char *key = g_strndup(term, strcspn(term, "= "));

	return g_strv_contains(keys, key);
}

static bool is_setting(const char *term)
{
	static const char *const keys[] = { "sa",      "period", "usr",	 "os",
					    "precise", "pebs",	 "name", NULL };

	return is_letters(term) || is_one_of(term, keys);
}

/* A term with no value means yes. */
static bool read_value(const char *key, const char *text, uint64_t *value, GError **error)
{
	*value = !text || !strcmp(text, "yes");
	return *value || !strcmp(text, "no") ||
	       text_to_number(text, key, 0, UINT64_MAX, value, error);
}

static bool apply_setting(struct parser *parser, const char *key, const char *text, GError **error)
{
	struct event *event = &parser->event;
	uint64_t on;

	if (!strcmp(key, "sa") || !strcmp(key, "period"))
		return text_to_number(text ?: "", "sa=", 1, LONGEST_PERIOD, &event->period, error);
	if (!strcmp(key, "name")) {
		g_free(parser->given_name);
		parser->given_name = g_strdup(text);
		return (text && *text) || fail_usage(error, "name= needs a name");
	}
	if (!read_value(key, text, &on, error))
		return false;
	if (!strcmp(key, "usr"))
		parser->no_user = !on;
	else if (!strcmp(key, "os"))
		parser->no_kernel = !on;
	else if (!is_letters(key))
		event->precise = on ? 2 : 0;
	for (const char *letter = is_letters(key) ? key : ""; *letter; letter++) {
		event->user |= on && *letter == 'u';
		event->kernel |= on && *letter == 'k';
		event->precise += on && *letter == 'p' && event->precise < 3;
	}
	return true;
}

static bool apply_term(struct parser *parser, const char *term, char separator, GError **error)
{
	g_auto(GStrv) sides = g_strsplit(*term ? term : "=", "=", 2);
	const char *key = g_strstrip(sides[0]), *text = sides[1] ? g_strstrip(sides[1]) : NULL;
	uint64_t value;

	if (is_setting(key))
		return apply_setting(parser, key, text, error);
	if (!field_exists(&parser->event, key))
		return fail_usage(
			error,
			"there is no event modifier ':%s'; choose from :u, :k, :p, :sa=PERIOD, and fields such as :cmask=1",
			term);
	if (!g_str_has_suffix(parser->name->str, "/"))
		g_string_append_c(parser->name, separator);
	g_string_append_printf(parser->name, "%s%s%s", key, text ? "=" : "", text ?: "");
	return read_value(key, text, &value, error) && field_set(&parser->event, key, value, error);
}

static bool apply_terms(struct parser *parser, char **terms, char separator, GError **error)
{
	for (; *terms; terms++)
		if (!apply_term(parser, g_strstrip(*terms), separator, error))
			return false;
	return true;
}

static bool look_up(struct parser *parser, const char *name, GError **error)
{
	guint64 code;

	g_string_append(parser->name, name);
	if (*name != 'r' ||
	    !g_ascii_string_to_unsigned(name + (g_str_has_prefix(name, "r0x") ? 3 : 1), 16, 1,
					UINT64_MAX, &code, NULL))
		return event_catalogue_find(parser->catalogue, name, &parser->event, error);
	if (!field_set(&parser->event, "config", code, error))
		return false;
	builtin_find_cause(&parser->event);
	return true;
}

/* libpfm4 writes MODEL::EVENT:MASK:MASK, so the name runs up to the first modifier. */
static bool parse_named(struct parser *parser, const char *text, GError **error)
{
	g_autofree char *plain = event_name_without_keys(text);
	g_auto(GStrv) terms = g_strsplit(plain, ":", -1);
	g_autoptr(GString) name = g_string_new(g_strstrip(terms[0]));
	char **rest = terms + 1;

	for (; *rest && !builtin_first_name(name->str); rest++) {
		/* ANY is a unit mask of many events, and a field only after another. */
		bool is_mask = !strcmp(g_strstrip(*rest), "any") && !strpbrk(name->str, ".");

		if (!is_mask && (is_setting(*rest) || strchr(*rest, '=') ||
				 field_exists(&parser->event, *rest)))
			break;
		g_string_append_printf(name, ":%s", *rest);
	}
	return look_up(parser, name->str, error) && apply_terms(parser, rest, ':', error);
}

/* A bit for each core type that a PMU's name stands for. */
static unsigned types_named(const char *pmu)
{
	unsigned types = 0;

	for (unsigned i = 0; i < processor_here()->type_count; i++)
		if (!strcmp(pmu, "cpu") || !strcmp(pmu, processor_here()->types[i].pmu))
			types |= 1 << i;
	return types;
}

static bool parse_of_pmu(struct parser *parser, const char *text, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(text, "/", 3);
	g_auto(GStrv) terms = text_split_list(parts[1]);
	g_auto(GStrv) modifiers =
		g_strsplit(parts[2] ? parts[2] + (*parts[2] == ':') : "", ":", -1);
	struct event *event = &parser->event;
	unsigned types = types_named(g_strstrip(parts[0])), all = types_named("cpu");

	if (!parts[2] || !*terms)
		return fail_usage(
			error, "'%s' is unfinished; write PMU/NAME/ or PMU/FIELD=VALUE,.../", text);
	if (!types && !sysfs_use_pmu(parts[0], event))
		return fail_usage(error, "there is no PMU '%s' here; see " PMU_DIRECTORY, parts[0]);

	bool named = !strchr(*terms, '=') && !field_exists(event, *terms);

	g_string_printf(parser->name, "%s/%s", parts[0], named && !types ? *terms : "");
	if (named && !types && !sysfs_find_outside_cores(*terms, event))
		return fail_usage(error,
				  "%s has no event '%s'; `sepctl events %s/` lists its events",
				  parts[0], *terms, parts[0]);
	if (named && types && !look_up(parser, *terms, error))
		return false;
	event->lacking |= types ? all & ~types : 0;
	if (event->lacking == all)
		return fail_usage(error, "%s has no event '%s'; leave out the PMU", parts[0],
				  *terms);
	if (!apply_terms(parser, terms + named, ',', error))
		return false;
	if (!named)
		builtin_find_cause(event);
	g_string_append_c(parser->name, '/');
	return apply_terms(parser, modifiers, ':', error);
}

static bool finish(struct parser *parser, GError **error)
{
	struct event *event = &parser->event;

	if (event->user == event->kernel)
		event->user = event->kernel = true;
	event->user &= !parser->no_user;
	event->kernel &= !parser->no_kernel;
	if (!event->user && !event->kernel)
		return fail_usage(error, "%s would count in neither user nor kernel mode",
				  parser->name->str);
	for (unsigned i = 0; i < processor_here()->type_count; i++) {
		if (event->perf_type != PERF_TYPE_RAW || event_is_lacking(event, i))
			continue;
		if (!event->on[i].code)
			return fail_usage(error,
					  "%s selects no event; give event=", parser->name->str);
		if (!parser->catalogue->counting &&
		    extra_register_of(processor_here()->types[i].design, &event->on[i]) ==
			    EXTRA_LOAD_LATENCY)
			event->precise = event->precise ?: 2;
	}
	event->name = g_strconcat(parser->given_name ?: parser->name->str,
				  !event->kernel ? ":u"
				  : !event->user ? ":k"
						 : "",
				  NULL);
	return true;
}

static bool parse_event(struct event_catalogue *catalogue, event_list *events, const char *text,
			GError **error)
{
	g_autoptr(GString) name = g_string_new(NULL);
	struct parser parser = { .catalogue = catalogue,
				 .event = { .cause = CAUSE_INSTRUCTION,
					    .perf_type = PERF_TYPE_RAW },
				 .name = name };

	if (events->count == MOST_EVENTS)
		return fail_usage(error, "at most %d events can be given", MOST_EVENTS);
	if (strlen(text) > LONGEST_EVENT)
		return fail_usage(error, "an event takes at most %d characters", LONGEST_EVENT);
	if (strpbrk(text, "{}"))
		return fail_usage(error, "events are grouped for you; leave out the braces");

	bool parsed = (strchr(text, '/') ? parse_of_pmu : parse_named)(&parser, text, error) &&
		      finish(&parser, error);

	if (parsed)
		array_push(events, parser.event);
	g_free(parser.given_name);
	return parsed;
}

/* A pattern such as "sched:sched_wak*", perhaps with modifiers, stands for tracepoints. */
static bool parse_item(struct event_catalogue *catalogue, event_list *events, const char *text,
		       GError **error)
{
	const char *colon = strchr(text, ':'),
		   *modifiers = colon ? strchrnul(colon + 1, ':') : text;
	g_autofree char *pattern = g_strndup(text, modifiers - text);
	uint32_t before = events->count;

	for (char **known = strpbrk(pattern, "*?") ? event_catalogue_tracepoints(catalogue) : NULL;
	     known && *known; known++) {
		g_autofree char *name = g_ascii_strdown(*known, -1);
		g_autofree char *whole = g_strconcat(name, modifiers, NULL);

		if (text_matches(pattern, name) && !parse_event(catalogue, events, whole, error))
			return false;
	}
	return events->count > before || parse_event(catalogue, events, text, error);
}

bool event_list_parse_from(struct event_catalogue *catalogue, event_list *events, const char *list,
			   GError **error)
{
	g_autoptr(GString) item = g_string_new(NULL);
	uint32_t before = events->count;
	bool in_slashes = false;

	do {
		in_slashes ^= *list == '/';
		if (*list && (in_slashes || !strchr(",\r\n", *list))) {
			if (!strchr("\"'", *list))
				g_string_append_c(item, g_ascii_tolower(*list));
			continue;
		}
		if (*g_strstrip(item->str) && !parse_item(catalogue, events, item->str, error))
			return false;
		g_string_truncate(item, 0);
	} while (*list++);
	return events->count > before ||
	       fail_usage(error, "the event list is empty; name an event, such as cycles");
}

bool event_list_parse(event_list *events, const char *list, GError **error)
{
	g_auto(event_catalogue_t) catalogue = { 0 };

	return event_list_parse_from(&catalogue, events, list, error);
}
