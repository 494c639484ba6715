#include "resolve/images.h"

#include "machine/running_kernel.h"
#include "resolve/dotnet/ready_to_run.h"
#include "resolve/elf_image.h"
#include "resolve/kernel_image.h"
#include "resolve/module_file.h"
#include "store/facts.h"

void image_source_init(struct image_source *source, const struct recording *recording,
		       const struct resolve_options *options)
{
	*source = (struct image_source){ recording, options, fact_number(recording, "wall_clock"),
					 running_kernel_new() };
}

void image_source_free(struct image_source *source)
{
	running_kernel_free(source->kernel);
	jit_images_close(&source->jit);
}

static struct image *open_file(const struct image_source *source, uint32_t row, enum reason *reason)
{
	const struct module *module = &source->recording->modules.items[row];
	struct elf_file *file = module_file_find(source, row, reason);
	struct image *image = elf_image_open(source, module, file);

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

static struct image *open_assembly(const struct image_source *source, uint32_t row,
				   enum reason *reason)
{
	const struct module *module = &source->recording->modules.items[row];
	struct pdb_request request = { jit_root_of(source->recording, module),
				       recording_text(source->recording, module->path),
				       .search = &source->options->search };
	uid_t author = 0;
	g_autoptr(GBytes) file = module_file_read(source, row, &author, reason);
	struct image *image = file ? ready_to_run_open(file, request) : NULL;

	if (file)
		*reason = image ? REASON_NO_METHOD : REASON_NOT_ELF;
	if (image)
		image->author = author;
	return image;
}

static struct image *open_jit(const struct image_source *source, uint32_t row, enum reason *reason)
{
	struct image *image = jit_images_take(&source->jit, row, &source->options->search);

	*reason = image ? REASON_PART_UNANNOUNCED : REASON_UNANNOUNCED;
	return image;
}

struct image *image_open(const struct image_source *source, uint32_t row, enum reason *reason)
{
	const struct module *module = &source->recording->modules.items[row];
	const char *path = recording_text(source->recording, module->path);

	switch ((enum module_kind)module->kind) {
	case MODULE_FILE:
	case MODULE_VDSO:
		if (g_str_has_suffix(path, ".dll") && !module->build_id)
			return open_assembly(source, row, reason);
		return open_file(source, row, reason);
	case MODULE_KERNEL:
	case MODULE_KERNEL_MODULE:
	case MODULE_KERNEL_CODE:
		return kernel_image_open(source, module, reason);
	case MODULE_JIT:
		return open_jit(source, row, reason);
	case MODULE_UNKNOWN:
		*reason = reason_of_unknown(source->recording, path);
		return NULL;
	case MODULE_CUT:
		break;
	}
	*reason = REASON_NONE;
	return NULL;
}
