#include "profile/charge.h"

#include "profile/filter.h"
#include "profile/frames.h"
#include "store/runtimes.h"

const char *const charge_names[] = { "none", "own", "managed", NULL };

/* Time goes to the nearest frame of the highest rank on its stack. */
enum rank { RANK_SYSTEM, RANK_RUNTIME, RANK_OWN };

struct charger {
	const struct run *run;
	const struct recording *recording;
	uint8_t *module_ranks;
	bool *is_stub; /* by function: a PLT stub is in the caller's module, but is the call */
	ARRAY(uint32_t) payers; /* for each call, the one in its stack that ranks highest */
};

/* Libraries that are the system's by where they lie, or wherever a package manager put them. */
static char *const system_libraries[] = {
	"/lib/*.so*",	    "/lib64/*.so*",   "/usr/lib/*.so*", "/usr/lib64/*.so*",
	"/usr/lib32/*.so*", "ld-linux*.so*",  "ld-musl*.so*",	"libc.so*",
	"libm.so*",	    "libpthread.so*", "libgcc_s.so*",	"libstdc++.so*",
	"libc++*.so*",	    "libgomp.so*",    "libstd-*.so",	NULL
};

static bool matches(char *const *patterns, const char *path)
{
	return patterns &&
	       (patterns_match(patterns, path) || patterns_match(patterns, basename(path)));
}

static enum rank rank_of(const struct charge_rule *rule, enum module_kind kind, const char *path)
{
	if (kind == MODULE_CUT || matches(rule->system, path))
		return RANK_SYSTEM;
	if (kind == MODULE_JIT || matches(rule->own, path))
		return RANK_OWN;
	if (rule->to == CHARGE_MANAGED)
		return g_str_has_suffix(path, ".dll") ? RANK_OWN : RANK_SYSTEM;
	for_each_runtime(id)
		if (matches(runtimes[id].framework, path))
			return RANK_RUNTIME;
	return kind != MODULE_FILE || matches(system_libraries, path) ? RANK_SYSTEM : RANK_OWN;
}

struct charger *charger_new(const struct run *run, const struct charge_rule *rule)
{
	if (rule->to == CHARGE_NOWHERE)
		return NULL;

	const struct recording *recording = run->recording;
	struct charger *charger = g_new(struct charger, 1);

	*charger = (struct charger){ .run = run,
				     .recording = recording,
				     .module_ranks = g_malloc(recording->modules.count) };
	for (uint32_t row = 0; row < recording->modules.count; row++) {
		const struct module *module = &recording->modules.items[row];

		charger->module_ranks[row] =
			rank_of(rule, module->kind, recording_text(recording, module->path));
	}
	charger->is_stub = g_new(bool, recording->names.functions.count);
	for (uint32_t row = 0; row < recording->names.functions.count; row++)
		charger->is_stub[row] = g_str_has_suffix(
			recording_text(recording, recording->names.functions.items[row].name),
			"@plt");
	array_push(&charger->payers, 0);
	return charger;
}

void charger_free(struct charger *charger)
{
	g_free(charger->module_ranks);
	g_free(charger->is_stub);
	array_free(&charger->payers);
	g_free(charger);
}

static enum rank location_rank(const struct charger *charger, uint32_t location)
{
	const struct names *names = &charger->recording->names;
	const struct place *place = &names->places.items[location];

	if (charger->is_stub[names->scopes.items[place->scope].function])
		return RANK_SYSTEM;
	return charger->module_ranks[place->module];
}

bool charge_finds_own_code(const struct run *run, const struct charge_rule *rule)
{
	const struct recording *recording = run->recording;
	g_autoptr(charger_t) charger = charger_new(run, rule);

	for (uint32_t row = 1; charger && row < recording->locations.count; row++)
		if (!(recording->locations.items[row].flags & LOCATION_DATA) &&
		    location_rank(charger, row) == RANK_OWN)
			return true;
	return false;
}

void charger_move(struct charger *charger, uint32_t *location, uint32_t *stack)
{
	const struct run *run = charger->run;

	for (uint32_t row = charger->payers.count; row <= *stack; row++) {
		uint32_t outer = charger->payers.items[run_call(run, row)->caller];
		bool outranked = location_rank(charger, run_call(run, outer)->location) >
				 location_rank(charger, run_call(run, row)->location);

		array_push(&charger->payers, outranked ? outer : row);
	}

	const struct call *payer = run_call(run, charger->payers.items[*stack]);

	if (location_rank(charger, payer->location) > location_rank(charger, *location)) {
		*location = payer->location;
		*stack = payer->caller;
	}
}
