#include "profile/own.h"

#include <string.h>

#include "base/name.h"
#include "profile/identity.h"
#include "profile/libraries.h"

/* What --own and --system say. */
enum choice { UNCHOSEN, CHOSEN_OWN, CHOSEN_SYSTEM };

struct own_module {
	bool is_known;
	enum rank rank;
	enum choice choice;
	bool is_uniform; /* all its code has its rank, whatever the sources and names */
	struct landmarks landmarks;
	/* It has functions that are the user's by their source, or a JIT's methods. */
	bool has_own_source, has_methods;
};

struct own_code {
	const struct recording *recording;
	const struct charge_rule *rule;
	struct own_module *modules;
	uint32_t *files; /* of each function: where it is declared or, failing that, a line of it is
			  */
	uint8_t *ranks; /* of each function, plus one; 0 until it is decided */
	TABLE(struct ranked_source) sources;
	bool sources_are_surveyed;
};

struct ranked_source {
	uint32_t module, file; /* the key */
	uint32_t rank;
};

/* A pattern names a path, its last part, or a directory above it. */
static bool names_path(const char *pattern, const char *path)
{
	g_autofree char *below = g_build_path("/", pattern, "*", NULL);

	return *path && *pattern &&
	       (name_matches(pattern, path) || name_matches(pattern, basename(path)) ||
		name_matches(below, path));
}

/* A bare word is more likely a module or a directory than the last part of some function's name. */
static bool names_function(const char *pattern, const struct recording *recording, uint32_t row)
{
	struct full_name function = function_full_name(recording, row);

	return row && function_fit(pattern, &function) >=
			      (strpbrk(pattern, ":.<(@#") ? NAME_FITS_UNQUALIFIED : NAME_FITS);
}

static size_t longest_match(const struct own_code *own, char *const *patterns, const char *path,
			    uint32_t function)
{
	size_t longest = 0;

	for (; patterns && *patterns; patterns++)
		if (names_path(*patterns, path) ||
		    names_function(*patterns, own->recording, function))
			longest = MAX(longest, strlen(*patterns));
	return longest;
}

/* The longer pattern is the exception to the shorter. */
static enum choice choice_of(const struct own_code *code, const char *path, uint32_t function)
{
	size_t own = longest_match(code, code->rule->own, path, function);
	size_t system = longest_match(code, code->rule->system, path, function);

	return own > system ? CHOSEN_OWN : system ? CHOSEN_SYSTEM : UNCHOSEN;
}

static const struct own_module *module_at(struct own_code *own, uint32_t row)
{
	struct own_module *module = &own->modules[row];

	if (module->is_known)
		return module;

	enum module_kind kind = own->recording->modules.items[row].kind;
	const char *path = recording_text(own->recording, own->recording->modules.items[row].path);

	module->is_known = true;
	module->choice = kind == MODULE_CUT ? CHOSEN_SYSTEM : choice_of(own, path, 0);
	module->is_uniform = own->rule->to == CHARGE_MANAGED ||
			     (module->choice == CHOSEN_OWN && module_is_language_library(path));
	if (module->choice)
		module->rank = module->choice == CHOSEN_OWN ? RANK_OWN : RANK_SYSTEM;
	else if (own->rule->to == CHARGE_MANAGED)
		module->rank = kind == MODULE_JIT || kind == MODULE_INTERPRETED ||
					       g_str_has_suffix(path, ".dll")
				       ? RANK_OWN
				       : RANK_SYSTEM;
	else
		module->rank = rank_of_module(kind, path);
	return module;
}

/* "package.Class.method(int)", as against the names of a JIT's stubs and interpreter. */
static bool is_method(const char *name)
{
	return g_str_has_suffix(name, ")") && name[strcspn(name, ". (")] == '.';
}

struct own_code *own_code_new(const struct recording *recording, const struct charge_rule *rule)
{
	const struct names *names = &recording->names;
	struct own_code *own = g_new(struct own_code, 1);

	*own = (struct own_code){ .recording = recording,
				  .rule = rule,
				  .modules = g_new0(struct own_module, recording->modules.count),
				  .files = g_new0(uint32_t, names->functions.count),
				  .ranks = g_malloc0(names->functions.count) };
	for_each(scope, &names->scopes)
		own->files[scope->function] = own->files[scope->function] ?: scope->file;
	for (uint32_t row = 1; row < names->functions.count; row++) {
		const struct function *function = &names->functions.items[row];
		struct own_module *module = &own->modules[function->module];
		const char *name = recording_text(recording, function->name);

		own->files[row] = function->file ?: own->files[row];
		if (recording->modules.items[function->module].kind == MODULE_JIT)
			module->has_methods |= own->files[row] || is_method(name);
		else
			landmarks_add(&module->landmarks, name,
				      recording_text(recording, own->files[row]));
	}
	return own;
}

void own_code_free(struct own_code *own)
{
	g_free(own->modules);
	g_free(own->files);
	g_free(own->ranks);
	table_free(&own->sources);
	g_free(own);
}

static enum rank source_rank(struct own_code *own, uint32_t module, uint32_t file)
{
	struct ranked_source source = { .module = module, .file = file };
	uint32_t count = own->sources.count;
	uint32_t row =
		table_intern_key(&own->sources, &source, offsetof(struct ranked_source, rank));

	if (row == count)
		own->sources.items[row].rank = rank_of_source(&own->modules[module].landmarks,
							      recording_text(own->recording, file));
	return own->sources.items[row].rank;
}

static void survey_sources(struct own_code *own)
{
	const struct names *names = &own->recording->names;

	for (uint32_t row = 1; row < names->functions.count; row++) {
		uint32_t module = names->functions.items[row].module;

		if (own->files[row] && !own->modules[module].has_own_source &&
		    module_at(own, module)->rank == RANK_OWN)
			own->modules[module].has_own_source =
				source_rank(own, module, own->files[row]) == RANK_OWN;
	}
	own->sources_are_surveyed = true;
}

/* Beside code that has its source, code that has none is a stub, or from a static library. */
static enum rank rank_without_source(struct own_code *own, uint32_t row, const char *name)
{
	const struct own_module *module = module_at(own, row);
	const struct module *recorded = &own->recording->modules.items[row];

	if (module->rank != RANK_OWN || module->is_uniform || module->choice)
		return module->rank;
	if (recorded->kind == MODULE_JIT)
		return module->has_methods && !is_method(name) ? RANK_RUNTIME : RANK_OWN;
	if (!own->sources_are_surveyed)
		survey_sources(own);
	return module->has_own_source ? RANK_RUNTIME : RANK_OWN;
}

static enum rank decide(struct own_code *own, uint32_t row)
{
	const struct function *function = &own->recording->names.functions.items[row];
	const struct own_module *module = module_at(own, function->module);
	const char *name = recording_text(own->recording, function->name);
	uint32_t file = own->files[row];
	enum choice choice = choice_of(own, recording_text(own->recording, file), row);

	if (choice)
		return choice == CHOSEN_OWN ? RANK_OWN : RANK_SYSTEM;

	enum rank by_name = rank_of_name(&module->landmarks, name, file);

	if (module->is_uniform || module->rank <= RANK_RUNTIME)
		return by_name == RANK_SYSTEM ? RANK_SYSTEM : module->rank;

	enum rank by_source = file ? source_rank(own, function->module, file)
				   : rank_without_source(own, function->module, name);

	return MIN(MIN(by_name, by_source), module->rank);
}

enum rank own_rank(struct own_code *own, uint32_t scope, uint32_t module)
{
	uint32_t function = own->recording->names.scopes.items[scope].function;

	if (!function)
		return rank_without_source(own, module, "");
	if (!own->ranks[function])
		own->ranks[function] = 1 + decide(own, function);
	return own->ranks[function] - 1;
}

struct own_part own_part_of(struct own_code *own, uint32_t scope, uint32_t module)
{
	const struct scope *scopes = own->recording->names.scopes.items;
	struct own_part part = { own_rank(own, scope, module), scope, scopes[scope].function };

	while ((scope = scopes[scope].inlined_at)) {
		enum rank rank = own_rank(own, scope, module);

		if (rank > part.rank)
			part = (struct own_part){ rank, scope, scopes[scope].function };
		else if (rank == part.rank)
			part.function = scopes[scope].function;
	}
	return part;
}

bool own_pattern_is_used(const struct recording *recording, const char *pattern)
{
	for_each(module, &recording->modules)
		if (names_path(pattern, recording_text(recording, module->path)))
			return true;
	for_each(function, &recording->names.functions)
		if (names_path(pattern, recording_text(recording, function->file)) ||
		    names_function(pattern, recording, function - recording->names.functions.items))
			return true;
	for_each(source, &recording->names.source_files)
		if (names_path(pattern, recording_text(recording, source->path)))
			return true;
	return false;
}
