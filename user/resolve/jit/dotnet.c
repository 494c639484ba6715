/* The methods that .NET compiled while it ran. Lines come by EventPipe's IL maps, from PDBs. */
#include "resolve/dotnet/method_name.h"
#include "resolve/dotnet/pdb.h"
#include "resolve/jit/runtime.h"

/* "instance void [Assembly] Type[Arguments]::Method(parameters)[Tier]" */
static bool parse_method(struct pool *strings, const char *text, struct jit_name *name)
{
	const char *method = strstr(text, "::");
	const char *parameters = method ? strchr(method, '(') : NULL;
	const char *end = strrchr(text, ')');
	const char *type =
		parameters && end > parameters ? g_strrstr_len(text, method - text, "] ") : NULL;
	const char *assembly = type ? g_strrstr_len(text, type - text, " [") : NULL;

	if (!assembly)
		return false;

	g_autofree char *type_name = g_strndup(type + 2, method - type - 2);
	g_autofree char *method_name = g_strndup(method + 2, parameters - method - 2);
	g_autofree char *signature = g_strndup(parameters, end + 1 - parameters);

	name->function = keep_and_free(strings, managed_name(type_name, method_name, signature));
	name->module = keep_and_free(
		strings, g_strdup_printf("%.*s.dll", (int)(type - assembly - 2), assembly + 2));
	if (end[1] == '[')
		name->tier = keep_text(strings, end + 2, strcspn(end + 2, "]"));
	return true;
}

/* "stub<123> What<Kind>": the serial number would make a function of every one. */
static bool parse_stub(struct pool *strings, const char *text, struct jit_name *name)
{
	const char *what = strchr(text, ' ');

	if (!g_str_has_prefix(text, "stub<") || !what)
		return false;
	name->function = keep_and_free(strings, g_strconcat("stub", what, NULL));
	return true;
}

static bool parse(struct pool *strings, const char *text, struct jit_name *name)
{
	return parse_method(strings, text, name) || parse_stub(strings, text, name);
}

void dotnet_name_method(struct line_context *context, const struct announcement *code,
			struct jit_name *name)
{
	const struct managed_module *module = nettrace_module(context->trace, code->method);

	name->runtime = RUNTIME_dotnet;
	if (module)
		name->module = keep_and_free(&context->strings, nettrace_text(module->path));
	if (!code->name_is_utf16)
		return;

	g_autofree char *type = nettrace_text(code->method->type);
	g_autofree char *method = nettrace_text(code->method->name);
	g_autofree char *signature = nettrace_text(code->method->signature);

	name->function = keep_and_free(&context->strings, managed_name(type, method, signature));
	name->tier = nettrace_tier(code->method);
}

static struct pdb_lines *pdb_of(struct line_context *context, const struct managed_method *method)
{
	const struct managed_module *module = nettrace_module(context->trace, method);

	if (!module)
		return NULL;

	GHashTable *pdbs = context->states[RUNTIME_dotnet]; /* by module */

	if (!pdbs)
		pdbs = context->states[RUNTIME_dotnet] =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)pdb_lines_close);
	if (!g_hash_table_contains(pdbs, module)) {
		g_autofree char *path = nettrace_text(module->path);
		g_autofree char *recorded = nettrace_text(module->pdb_path);
		struct pdb_request request = { .root = context->root,
					       .assembly_path = path,
					       .recorded_path = recorded,
					       .guid = module->pdb_guid,
					       .search = context->search };

		g_hash_table_insert(pdbs, (void *)module,
				    pdb_lines_open(&request, &context->strings));
	}

	struct pdb_lines *pdb = g_hash_table_lookup(pdbs, module);

	if (!pdb)
		context->no_lines = REASON_NO_PDB;
	return pdb;
}

static void read_lines(struct code_lines *table, struct line_context *context,
		       const struct announcement *code, const struct jit_name *name)
{
	const struct managed_method *method = code->method;

	if (!method) {
		lines_from_jitdump(table, context, code);
		return;
	}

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

const struct runtime_namer dotnet_namer = { .parse = parse,
					    .read_lines = read_lines,
					    .free_state = (GDestroyNotify)g_hash_table_unref };
