#include "machine/installed_module.h"

#include <dlfcn.h>
#include <errno.h>
#include <glib.h>
#include <libkmod.h>
#include <string.h>

/* Linked, it would bring in libcrypto at every start: 4.5 ms for a small report, and not 3.0. */
#define LIBRARY "libkmod.so.2"
#define CALL(name) ((__typeof__(name) *)dlsym(installed_module_prepare(), #name))

void *installed_module_prepare(void)
{
	return dlopen(LIBRARY, RTLD_LAZY);
}

/* NULL if it is not installed. Another kernel's is looked up without this one's configuration. */
static struct kmod_module *find(const char *release, const char *name)
{
	g_autofree char *directory =
		release ? g_build_filename("/lib/modules", release, NULL) : NULL;
	const char *no_configuration[] = { NULL };
	struct kmod_module *module = NULL;
	struct kmod_ctx *context =
		installed_module_prepare()
			? CALL(kmod_new)(directory, release ? no_configuration : NULL)
			: NULL;

	if (!context)
		return NULL;
	CALL(kmod_set_log_fn)(context, NULL, NULL);
	if (!CALL(kmod_module_new_from_name)(context, name, &module) &&
	    !CALL(kmod_module_get_path)(module))
		CALL(kmod_module_unref)(g_steal_pointer(&module));
	CALL(kmod_unref)(context); /* a module holds its context */
	return module;
}

char *installed_module_path(const char *release, const char *name)
{
	struct kmod_module *module = find(release, name);

	if (!module)
		return NULL;

	char *path = g_strdup(CALL(kmod_module_get_path)(module));

	CALL(kmod_module_unref)(module);
	return path;
}

bool installed_module_is_signed(const char *name)
{
	struct kmod_module *module = find(NULL, name);
	struct kmod_list *fields = NULL;
	bool is_signed = false;

	if (!module)
		return false;
	CALL(kmod_module_get_info)(module, &fields);
	for (struct kmod_list *field = fields; field; field = CALL(kmod_list_next)(fields, field))
		is_signed |= !strcmp(CALL(kmod_module_info_get_key)(field), "sig_id");
	CALL(kmod_module_info_free_list)(fields);
	CALL(kmod_module_unref)(module);
	return is_signed;
}

int installed_module_load(const char *name)
{
	struct kmod_module *module = find(NULL, name);

	if (!module)
		return ENOENT;

	int result = CALL(kmod_module_probe_insert_module)(module, 0, NULL, NULL, NULL, NULL);

	CALL(kmod_module_unref)(module);
	return -result;
}
