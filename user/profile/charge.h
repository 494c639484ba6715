/* Charges the time spent in other people's code to the call that led there. */
#pragma once

#include "store/recording.h"

enum charge_to {
	CHARGE_NOWHERE,
	CHARGE_OWN, /* the nearest caller outside the system's libraries and language runtimes */
	CHARGE_MANAGED, /* the nearest caller that a runtime compiled or loaded */
};

/* The names of the choices, NULL-ended. */
extern const char *const charge_names[];

struct charge_rule {
	enum charge_to to;
	/* NULL, or NULL-ended patterns of modules that are the user's or not, wherever they lie. */
	char **own, **system;
};

/* Whether any sample or frame is in code that the rule would charge to. */
bool charge_finds_own_code(const struct recording *recording, const struct charge_rule *rule);

struct charger;

/* NULL if the rule charges nothing. */
struct charger *charger_new(const struct recording *recording, const struct charge_rule *rule);
void charger_free(struct charger *charger);
typedef struct charger charger_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(charger_t, charger_free)

/* Moves a location up its stack to the call that pays for it. With no such call it stays. */
void charger_move(struct charger *charger, uint32_t *location, uint32_t *stack);
