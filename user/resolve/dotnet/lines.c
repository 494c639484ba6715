/* The lines of a method that .NET compiled while it ran, by the map that EventPipe gave. */
#include "resolve/dotnet/pdb_lines.h"

static struct pdb_lines *open_pdb(struct line_context *context, const struct managed_module *module)
{
	g_autofree char *path = nettrace_text(module->path);
	g_autofree char *recorded = nettrace_text(module->pdb_path);
	struct pdb_request request = { context->root, path, recorded, module->pdb_guid,
				       .search = context->search };

	return pdb_lines_open(&request, &context->strings);
}

static struct pdb_lines *pdb_of(struct line_context *context, const struct managed_method *method)
{
	const struct managed_module *module = nettrace_module(context->trace, method);

	if (!module)
		return NULL;
	if (!context->pdbs)
		context->pdbs =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)pdb_lines_close);
	if (!g_hash_table_contains(context->pdbs, module))
		g_hash_table_insert(context->pdbs, (void *)module, open_pdb(context, module));

	struct pdb_lines *pdb = g_hash_table_lookup(context->pdbs, module);

	context->lacks_pdb |= !pdb;
	return pdb;
}

void lines_from_pdb(struct code_lines *table, struct line_context *context,
		    const struct managed_method *method)
{
	struct pdb_lines *pdb = pdb_of(context, method);
	struct cursor native = span_cursor(method->il_map);
	struct cursor il = cursor_split(&native, method->il_map.size / 2);
	il_map map = { 0 };

	if (!pdb)
		return;
	while (cursor_left(&il))
		il_map_add(&map, cursor_u32(&native), cursor_u32(&il));
	pdb_lines_fill(pdb, method->token, &map, table);
}
