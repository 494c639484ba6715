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

static struct image *open_file(const struct image_source *source, uint32_t row, enum lack *lack)
{
	const struct module *module = &source->recording->modules.items[row];
	struct elf_file *file = module_file_find(source, row, lack);
	struct image *image = elf_image_open(source, module, file);

	if (image && file)
		*lack = module->kind == MODULE_VDSO		? LACK_VDSO_SYMBOL
			: image->lacks & lack_bit(LACK_SYMBOLS) ? LACK_SYMBOLS
								: LACK_COVER;
	return image;
}

/* Why a kernel address was not kept as an offset. */
static enum lack kernel_lack(const struct recording *recording)
{
	for_each(module, &recording->modules)
		if (module->kind == MODULE_KERNEL)
			return LACK_KERNEL_SYMBOL;
	return LACK_KERNEL_ADDRESSES;
}

static enum lack lack_of_unknown(const struct recording *recording, const char *path)
{
	if (g_str_has_prefix(path, "[kernel"))
		return kernel_lack(recording);
	if (!strcmp(path, "[guest]"))
		return LACK_GUEST;
	if (g_strv_contains((const char *[]){ "[vdso]", "[uprobes]", "[vsyscall]", NULL }, path))
		return LACK_KERNEL_PAGE;
	return LACK_MAPPING;
}

static struct image *open_assembly(const struct image_source *source, uint32_t row, enum lack *lack)
{
	const struct module *module = &source->recording->modules.items[row];
	struct pdb_request request = { jit_root_of(source->recording, module),
				       recording_text(source->recording, module->path),
				       .search = &source->options->search };
	uid_t author = 0;
	g_autoptr(GBytes) file = module_file_read(source, row, &author, lack);
	struct image *image = file ? ready_to_run_open(file, request) : NULL;

	if (file)
		*lack = image ? LACK_METHOD : LACK_ELF;
	if (image)
		image->author = author;
	return image;
}

static struct image *open_jit(const struct image_source *source, uint32_t row, enum lack *lack)
{
	struct image *image = jit_images_take(&source->jit, row, &source->options->search);

	*lack = image ? LACK_JIT_COVER : LACK_ANNOUNCEMENT;
	return image;
}

struct image *image_open(const struct image_source *source, uint32_t row, enum lack *lack)
{
	const struct module *module = &source->recording->modules.items[row];
	const char *path = recording_text(source->recording, module->path);

	switch ((enum module_kind)module->kind) {
	case MODULE_FILE:
	case MODULE_VDSO:
		if (g_str_has_suffix(path, ".dll") && !module->build_id)
			return open_assembly(source, row, lack);
		return open_file(source, row, lack);
	case MODULE_KERNEL:
	case MODULE_KERNEL_MODULE:
	case MODULE_KERNEL_CODE:
		return kernel_image_open(source, module, lack);
	case MODULE_JIT:
		return open_jit(source, row, lack);
	case MODULE_UNKNOWN:
		*lack = lack_of_unknown(source->recording, path);
		return NULL;
	case MODULE_CUT:
		break;
	}
	*lack = LACK_NONE;
	return NULL;
}
