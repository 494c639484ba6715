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

/* Moves a location up its stack to the call that pays for it. With no such call it stays. */
void charger_move(struct charger *charger, uint32_t *location, uint32_t *stack);
