#include "profile/charge.h"

#include "profile/own.h"

const char *const charge_names[] = { "none", "own", "managed", NULL };

/* Time goes to the nearest frame of the highest rank on its stack. */
struct charger {
	const struct run *run;
	struct own_code *own;
	uint8_t *ranks; /* of each location, plus one; 0 until it is known */
	ARRAY(uint32_t) payers; /* for each call, the one in its stack that ranks highest */
};

struct charger *charger_new(const struct run *run, const struct charge_rule *rule)
{
	if (rule->to == CHARGE_NOWHERE)
		return NULL;

	struct charger *charger = g_new(struct charger, 1);

	*charger = (struct charger){ .run = run,
				     .own = own_code_new(run->recording, rule),
				     .ranks = g_malloc0(run->recording->locations.count) };
	array_push(&charger->payers, 0);
	return charger;
}

void charger_free(struct charger *charger)
{
	own_code_free(charger->own);
	g_free(charger->ranks);
	array_free(&charger->payers);
	g_free(charger);
}

static struct own_part part_at(const struct charger *charger, uint32_t location)
{
	const struct place *place = &charger->run->recording->names.places.items[location];

	return own_part_of(charger->own, place->scope, place->module);
}

static enum rank location_rank(const struct charger *charger, uint32_t location)
{
	if (!charger->ranks[location])
		charger->ranks[location] = 1 + part_at(charger, location).rank;
	return charger->ranks[location] - 1;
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

void charger_move(struct charger *charger, struct hit *hit)
{
	const struct run *run = charger->run;

	for (uint32_t row = charger->payers.count; row <= hit->sample.stack; row++) {
		uint32_t outer = charger->payers.items[run_call(run, row)->caller];
		bool outranked = location_rank(charger, run_call(run, outer)->location) >
				 location_rank(charger, run_call(run, row)->location);

		array_push(&charger->payers, outranked ? outer : row);
	}

	const struct call *payer = run_call(run, charger->payers.items[hit->sample.stack]);

	if (location_rank(charger, payer->location) > location_rank(charger, hit->location)) {
		hit->location = payer->location;
		hit->sample.stack = payer->caller;
	}

	struct own_part part = part_at(charger, hit->location);

	hit->charged_scope = part.scope;
	hit->charged_function = part.function;
}
