/*
 * The thread pool. All loops share it, nested ones too, so no more threads work than there are CPUs
 * in the affinity mask. Its workers end with the last open loop: none is left to disturb a
 * collection, or to keep a signal mask, a priority or an affinity that the program has changed.
 */
#pragma once

#include <stdint.h>

/*
 * Calls work(context, i) for every i below `count`, and returns when all are done. Items start in
 * order, so put the largest first. The caller does some itself, so it must hold no lock that they
 * take; nor may it be inside AS_ROOT, which new workers would inherit. An item may call this again.
 * So may a forked child, but an item that forks must exec or exit in the child.
 */
void parallel_for(uint32_t count, void (*work)(void *context, uint32_t i), void *context);

/* The most threads that would work at once. */
unsigned parallel_width(void);
