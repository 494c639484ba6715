#include "store/run_info.h"

#include <string.h>

enum type { NUMBER, FLAG, TEXT, CHOICE, DOCUMENT, OBJECT, LIST };

/* One key of a JSON object, and the member of a struct that holds it. A NULL key ends a table. */
struct member {
	const char *key;
	size_t offset, size;
	enum type type;
	const char *const *choices; /* a CHOICE's words, by value */
	const struct member *inner; /* an OBJECT's table, or what describes a LIST's item */
	/* Whether a new recording states it even if it is 0. */
	bool (*is_stated)(const struct run_info *info);
};

static bool always(const struct run_info *info)
{
	return true;
}

static bool if_collected(const struct run_info *info)
{
	return *info->version;
}

static bool if_sampled(const struct run_info *info)
{
	return info->cpus.count || info->imported;
}

static bool if_driver(const struct run_info *info)
{
	return info->counted.count;
}

static bool if_stacks_failed(const struct run_info *info)
{
	return info->cut_stacks || info->gapped_stacks || info->source == RUN_HEAP;
}

static bool if_waits(const struct run_info *info)
{
	return info->has_waits;
}

static bool if_migrations(const struct run_info *info)
{
	return info->conditions.has_migrations;
}

#define MEMBER(owner, name, ...)                                                  \
	{                                                                         \
		.key = #name, .offset = offsetof(struct owner, name),             \
		.size = sizeof(((struct owner *)NULL)->name), .type = __VA_ARGS__ \
	}
#define TABLE_OF(...) ((const struct member[]){ __VA_ARGS__, { 0 } })
#define LIST_OF(item, ...)                                \
	LIST, .inner = &(const struct member)             \
	{                                                 \
		.size = sizeof(item), .type = __VA_ARGS__ \
	}
#define ROWS(item, ...) LIST_OF(struct item, OBJECT, .inner = TABLE_OF(__VA_ARGS__))
#define STATED(owner, name) MEMBER(owner, name, NUMBER, .is_stated = always)
#define FACT(...) MEMBER(run_info, __VA_ARGS__)

static const char *const sources[] = { "", "driver", "perf", "timer", "heap", NULL };
static const char *const architectures[] = { "x86-64", NULL };
static const char *const stack_modes[] = { "", "auto", "fp", "dwarf", "lbr", NULL };
static const char *const harnesses[] = { "",	      "Google Benchmark", "Go",
					 "Criterion", "pytest-benchmark", "JMH",
					 NULL };

static const struct member conditions[] = {
	MEMBER(run_conditions, cpus,
	       ROWS(cpu_load, STATED(cpu_load, cpu), STATED(cpu_load, busy),
		    STATED(cpu_load, stolen),
		    MEMBER(cpu_load, siblings, LIST_OF(uint64_t, NUMBER), .is_stated = always)),
	       .is_stated = always),
	MEMBER(run_conditions, settings, DOCUMENT),
	STATED(run_conditions, watched),
	STATED(run_conditions, collector_time),
	MEMBER(run_conditions, elapsed, NUMBER),
	MEMBER(run_conditions, command_time, NUMBER),
	MEMBER(run_conditions, migrations, NUMBER, .is_stated = if_migrations),
	MEMBER(run_conditions, kilohertz, NUMBER),
	{ 0 }
};

static const struct member facts[] = {
	FACT(date, TEXT),
	FACT(wall_clock, NUMBER),
	FACT(source, CHOICE, .choices = sources),
	FACT(architecture, CHOICE, .choices = architectures, .is_stated = always),
	FACT(other_clock, FLAG),
	FACT(ibs, FLAG),
	FACT(version, TEXT),
	FACT(host, TEXT),
	FACT(kernel, TEXT),
	FACT(boot_id, TEXT),
	FACT(cpu, TEXT),
	FACT(command, TEXT, .is_stated = if_collected),
	FACT(frequency, NUMBER, .is_stated = if_collected),
	FACT(stacks, CHOICE, .choices = stack_modes),
	FACT(preset, TEXT),
	FACT(heap_sample_bytes, NUMBER),
	FACT(deepest_stack, NUMBER),
	FACT(no_cpu, FLAG),
	FACT(no_time, FLAG),
	FACT(no_tid, FLAG),
	FACT(cores, ROWS(run_cores, MEMBER(run_cores, name, TEXT),
			 MEMBER(run_cores, cpus, LIST_OF(uint64_t, NUMBER), .is_stated = always),
			 MEMBER(run_cores, lacking, LIST_OF(char *, TEXT), .is_stated = always))),
	FACT(cut_stacks, NUMBER, .is_stated = if_stacks_failed),
	FACT(gapped_stacks, NUMBER, .is_stated = if_stacks_failed),
	FACT(cpus, ROWS(cpu_tally, STATED(cpu_tally, cpu), STATED(cpu_tally, taken),
			STATED(cpu_tally, kept), STATED(cpu_tally, lost))),
	FACT(lost, NUMBER, .is_stated = if_sampled),
	FACT(lost_remedy, TEXT),
	FACT(lost_calls, NUMBER),
	FACT(lost_switches, NUMBER, .is_stated = if_waits),
	FACT(lost_wait_stacks, NUMBER, .is_stated = if_waits),
	FACT(throttled, NUMBER, .is_stated = if_sampled),
	FACT(throttled_time, NUMBER, .is_stated = if_driver),
	FACT(filtered, NUMBER, .is_stated = if_driver),
	FACT(gaps, ROWS(throttle_gap, STATED(throttle_gap, cpu), STATED(throttle_gap, start),
			STATED(throttle_gap, end))),
	FACT(counted,
	     ROWS(counted_event, MEMBER(counted_event, event, TEXT), STATED(counted_event, count),
		  STATED(counted_event, running), STATED(counted_event, enabled))),
	FACT(origin, NUMBER),
	FACT(duration, NUMBER, .is_stated = always),
	FACT(paused, NUMBER, .is_stated = if_collected),
	FACT(rolled_off, NUMBER),
	FACT(cpu_time, NUMBER),
	FACT(sampled_time, NUMBER),
	FACT(incomplete, FLAG),
	FACT(bench, OBJECT,
	     .inner =
		     TABLE_OF(MEMBER(run_bench, id, TEXT), STATED(run_bench, round),
			      MEMBER(run_bench, command, TEXT), MEMBER(run_bench, sequential, FLAG),
			      MEMBER(run_bench, margin, TEXT), MEMBER(run_bench, confidence, TEXT),
			      MEMBER(run_bench, same_work, FLAG))),
	FACT(work, OBJECT,
	     .inner = TABLE_OF(MEMBER(run_work, thousandths, NUMBER),
			       MEMBER(run_work, harness, CHOICE, .choices = harnesses),
			       MEMBER(run_work, mentioned, NUMBER),
			       MEMBER(run_work, mentioned_as, TEXT),
			       MEMBER(run_work, served, FLAG))),
	FACT(conditions, OBJECT, .inner = conditions),
	FACT(skid, DOCUMENT),
	FACT(record_gap, OBJECT,
	     .inner =
		     TABLE_OF(MEMBER(record_gap, measured, FLAG), MEMBER(record_gap, jumps, NUMBER),
			      MEMBER(record_gap, cycles, NUMBER))),
	FACT(debuginfod, TEXT),
	FACT(notes, ROWS(run_note, MEMBER(run_note, topic, TEXT), MEMBER(run_note, text, TEXT))),
	{ 0 }
};

static const struct member whole = { .type = OBJECT, .inner = facts };

#define for_each_member(each, table) for (const struct member *each = (table); each->key; each++)

const char *run_info_text(struct run_info *info, const char *text)
{
	return text && *text ? g_string_chunk_insert_const(info->texts, text) : "";
}

/* Fills what is zeroed at `at`. `json` may be NULL, or of any type. */
static void load(struct run_info *info, const struct member *member, void *at, json_t *json)
{
	const char *text = json_string_value(json);
	struct any_array *list = at;

	switch (member->type) {
	case NUMBER:
		*(uint64_t *)at = json_integer_value(json);
		break;
	case FLAG:
		*(bool *)at = json_integer_value(json);
		break;
	case TEXT:
		*(const char **)at = run_info_text(info, text);
		break;
	case CHOICE:
		for (size_t i = 0; text && member->choices[i] && strcmp(text, member->choices[i]);)
			*(uint32_t *)at = ++i;
		break;
	case DOCUMENT:
		*(json_t **)at = json_is_object(json) ? json_incref(json) : NULL;
		break;
	case OBJECT:
		for_each_member(inner, member->inner)
			load(info, inner, (char *)at + inner->offset,
			     json_object_get(json, inner->key));
		break;
	case LIST:
		list->count = list->capacity = json_array_size(json);
		list->items = g_malloc0_n(list->count, member->inner->size);
		for (uint32_t i = 0; i < list->count; i++)
			load(info, member->inner, list->items + i * member->inner->size,
			     json_array_get(json, i));
	}
}

static void release(const struct member *member, void *at)
{
	struct any_array *list = at;

	if (member->type == DOCUMENT) {
		json_decref(*(json_t **)at);
	} else if (member->type == OBJECT) {
		for_each_member(inner, member->inner)
			release(inner, (char *)at + inner->offset);
	} else if (member->type == LIST) {
		for (uint32_t i = 0; i < list->count; i++)
			release(member->inner, list->items + i * member->inner->size);
		g_free(list->items);
	}
}

static bool is_empty(const struct member *member, const void *at)
{
	static const uint64_t zero;

	if (member->type == TEXT)
		return !**(const char *const *)at;
	if (member->type == LIST)
		return !((const struct any_array *)at)->count;
	if (member->type != OBJECT)
		return !memcmp(at, &zero, member->size);
	for_each_member(inner, member->inner)
		if (!is_empty(inner, (const char *)at + inner->offset))
			return false;
	return true;
}

/* The value at `at`, laid over what was `stored` for it, so that nothing unknown is lost. */
static json_t *save(const struct run_info *info, const struct member *member, const void *at,
		    json_t *stored)
{
	const struct any_array *list = at;
	json_t *json = NULL;

	switch (member->type) {
	case NUMBER:
		return json_integer(*(const uint64_t *)at);
	case FLAG:
		return json_integer(*(const bool *)at);
	case TEXT:
		return json_text(*(const char *const *)at);
	case CHOICE:
		return json_string(member->choices[*(const uint32_t *)at]) ?: json_incref(stored);
	case DOCUMENT:
		return json_incref(*(json_t *const *)at);
	case OBJECT:
		json = json_is_object(stored) ? json_copy(stored) : json_object();
		for_each_member(inner, member->inner) {
			const char *value = (const char *)at + inner->offset;

			if (!is_empty(inner, value) ||
			    (!info->stored && inner->is_stated && inner->is_stated(info)))
				json_object_set_new(json, inner->key,
						    save(info, inner, value,
							 json_object_get(stored, inner->key)));
		}
		break;
	case LIST:
		json = json_array();
		for (uint32_t i = 0; i < list->count; i++)
			json_array_append_new(json, save(info, member->inner,
							 list->items + i * member->inner->size,
							 json_array_get(stored, i)));
	}
	return json;
}

static void fill(struct run_info *info, json_t *object)
{
	*info = (struct run_info){ .stored = json_copy(object), .texts = g_string_chunk_new(256) };
	load(info, &whole, info, object);
	json_object_del(info->stored, "notes"); /* or those that are withdrawn would come back */
}

void run_info_init(struct run_info *info)
{
	fill(info, NULL);
}

void run_info_free(struct run_info *info)
{
	release(&whole, info);
	json_decref(info->stored);
	g_string_chunk_free(info->texts);
}

void run_info_from_json(struct run_info *info, json_t *object)
{
	run_info_free(info);
	fill(info, object);
	info->conditions.has_migrations =
		json_object_get(json_object_get(object, "conditions"), "migrations");
	/* The first release stored no flag for this, only the note. */
	for_each(note, &info->notes)
		info->incomplete |= !strcmp(note->topic, "incomplete");
}

json_t *run_info_to_json(const struct run_info *info)
{
	return save(info, &whole, info, info->stored);
}

json_t *run_info_to_report(const struct run_info *info)
{
	static const char *const left_out[] = { "notes", "origin", "architecture", "incomplete" };
	json_t *object = run_info_to_json(info);

	for (size_t i = 0; i < G_N_ELEMENTS(left_out); i++)
		json_object_del(object, left_out[i]);
	return object;
}

const char *run_source_name(const struct run_info *info)
{
	return sources[info->source] ?: json_member_text(info->stored, "source");
}

unsigned run_core_type(const struct run_info *info, uint32_t cpu)
{
	for (unsigned type = 0; type < MIN(info->cores.count, 32); type++)
		for_each(listed, &info->cores.items[type].cpus)
			if (*listed == cpu)
				return type;
	return 0;
}

const char *run_core_name(const struct run_info *info, unsigned type)
{
	return type < info->cores.count ? info->cores.items[type].name : "";
}

uint32_t run_cores_lacking(const struct run_info *info, const char *event_type)
{
	uint32_t types = 0;

	for (unsigned type = 0; type < MIN(info->cores.count, 32); type++)
		for_each(name, &info->cores.items[type].lacking)
			types |= (uint32_t)!strcmp(*name, event_type) << type;
	return types;
}
