/* Charges the time spent in other people's code to the call that led there. */
#pragma once

#include "profile/profile.h"

/* Whether any sample or frame is in code that the rule would charge to. */
bool charge_finds_own_code(const struct run *run, const struct charge_rule *rule);

struct charger;

/* NULL if the rule charges nothing. */
struct charger *charger_new(const struct run *run, const struct charge_rule *rule);
void charger_free(struct charger *charger);
typedef struct charger charger_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(charger_t, charger_free)

/* Moves a hit up its stack, inlined frames included, to the one that pays for it, if any does. */
void charger_move(struct charger *charger, struct hit *hit);
