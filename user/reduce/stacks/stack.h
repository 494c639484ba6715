/* Stores the callers of samples, each stack once, and accounts for those that are cut. */
#pragma once

#include "reduce/stacks/scout.h"

struct stack_store;

struct stack_store *stack_store_new(struct locator *locator);
void stack_store_free(struct stack_store *store);
/* For when the recording's rows have been renumbered. */
void stack_store_forget_rows(struct stack_store *store);

/* The row of `calls` for a sample's callers. `scouted` may be NULL, or out of date. */
uint32_t stack_store_add(struct stack_store *store, struct program *program,
			 const struct record *record, const struct scouted_stack *scouted);
const struct sites *stack_store_sites(const struct stack_store *store);

/* How much of its copy the stack that was added last needed; UINT32_MAX for more than it had. */
uint32_t stack_store_bytes_needed(const struct stack_store *store);

/* The location that stands at the root of a stack that is cut. */
uint32_t stack_store_cut_marker(struct stack_store *store);

/* Writes any calls that a sample's branch records stand for. `sample` is its stored form. */
void stack_store_estimate_calls(struct stack_store *store, struct program *program,
				const struct record *record, struct sample sample);

/* Brings info.cut_stacks and info.gapped_stacks, and the notes on them, up to date. */
void stack_store_account(struct stack_store *store);
