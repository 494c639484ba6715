#include "resolve/images.h"

#include "resolve/dotnet/ready_to_run.h"

static struct image *open_file(const struct image_context *context, uint32_t row,
			       enum reason *reason)
{
	const struct module *module = &context->recording->modules.items[row];
	struct elf_file *file = module_file_find(context, row, reason);
	struct image *image = elf_image_open(context, module, file);

	if (image && file)
		*reason = module->kind == MODULE_VDSO			 ? REASON_NO_VDSO_SYMBOL
			  : image->reasons & reason_bit(REASON_STRIPPED) ? REASON_STRIPPED
									 : REASON_NO_SYMBOL;
	return image;
}

/* Why a kernel address was not kept as an offset. */
static enum reason kernel_reason(const struct recording *recording)
{
	for_each(module, &recording->modules)
		if (module->kind == MODULE_KERNEL)
			return REASON_NO_KERNEL_SYMBOL;
	return REASON_KERNEL_HIDDEN;
}

/* Format 1 has one kind for all of these, and only the names in brackets tell them apart. */
static enum reason reason_of_unknown(const struct recording *recording, const char *path)
{
	if (g_str_has_prefix(path, "[kernel"))
		return kernel_reason(recording);
	if (!strcmp(path, "[guest]"))
		return REASON_GUEST;
	if (g_strv_contains((const char *[]){ "[vdso]", "[uprobes]", "[vsyscall]", NULL }, path))
		return REASON_KERNEL_PAGE;
	return REASON_NO_MAPPING;
}

static struct image *open_assembly(const struct image_context *context, uint32_t row,
				   enum reason *reason)
{
	const struct module *module = &context->recording->modules.items[row];
	struct pdb_request request = { .root = jit_root_of(context->recording, module),
				       .assembly_path =
					       recording_text(context->recording, module->path),
				       .search = context->search };
	uid_t author = 0;
	g_autoptr(GBytes) file = module_file_read(context, row, &author, reason);
	struct image *image = file ? ready_to_run_open(file, request) : NULL;

	if (file)
		*reason = image ? REASON_NO_METHOD : REASON_NOT_ELF;
	if (image)
		image->author = author;
	return image;
}

struct image *image_open(const struct image_context *context, const jit_images *jit, uint32_t row,
			 enum reason *reason)
{
	const struct module *module = &context->recording->modules.items[row];
	const char *path = recording_text(context->recording, module->path);
	struct image *image;

	switch ((enum module_kind)module->kind) {
	case MODULE_FILE:
	case MODULE_VDSO:
		if (g_str_has_suffix(path, ".dll") && !module->build_id)
			return open_assembly(context, row, reason);
		return open_file(context, row, reason);
	case MODULE_KERNEL:
	case MODULE_KERNEL_MODULE:
	case MODULE_KERNEL_CODE:
		return kernel_image_open(context, module, reason);
	case MODULE_JIT:
		image = jit_images_take(jit, row, context->search);
		*reason = image ? REASON_PART_UNANNOUNCED : REASON_UNANNOUNCED;
		return image;
	case MODULE_INTERPRETED:
	case MODULE_UNKNOWN:
		*reason = reason_of_unknown(context->recording, path);
		return NULL;
	case MODULE_CUT:
		break;
	}
	*reason = REASON_NONE;
	return NULL;
}
