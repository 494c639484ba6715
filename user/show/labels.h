/* What the functions and modules of one table are called: add them all, and then ask. */
#pragma once

#include "base/name.h"
#include "profile/keys.h"

struct labels;

/* See short_names. */
struct labels *labels_new(bool full_names, bool modules_are_shown);
void labels_free(struct labels *labels);
typedef struct labels labels_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(labels_t, labels_free)

/* `key` is any address that stands for the function. Its texts are borrowed, but for the name. */
void labels_add(struct labels *labels, const void *key, struct full_name function);
/* The same for a value of a key such as `function`, which is its own key. */
void labels_add_value(struct labels *labels, const struct dictionary *dictionary,
		      const struct value *function);
/* A module's key is its path's address. */
void labels_add_module(struct labels *labels, const char *path);

/* NULL for a key that was not added. */
const char *label_of(struct labels *labels, const void *key);
