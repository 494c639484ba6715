
#include "machine/running_kernel.h"
#include "resolve/images.h"

enum { MOST_BYTES = 1 << 20 };

struct kernel_image {
	struct image image;
	struct running_kernel *kernel;
	struct kernel_layout layout; /* its base is 0 unless it is loaded */
	struct symbol_table functions;
	struct symbol_table kernel_functions; /* those that a module calls; read on first use */
	GPtrArray *texts; /* what was read of it */

	struct image *file; /* vmlinux or the .ko, or NULL */
	uint64_t file_base;

	struct code_range whole; /* of MODULE_KERNEL_CODE */
};

static struct kernel_image *self_of(struct image *image)
{
	return (struct kernel_image *)image;
}

static bool address_of(struct image *image, const struct location *location, uint64_t *address)
{
	*address = location->offset;
	return true;
}

static bool location_of(struct image *image, uint64_t address, struct location *location)
{
	location->offset = address;
	return address < self_of(image)->layout.size;
}

static bool range_at(struct image *image, uint64_t address, struct code_range *range)
{
	struct kernel_image *self = self_of(image);

	if (address >= self->layout.size)
		return false;
	if (self->whole.symbol) {
		*range = self->whole;
		return true;
	}
	/* The file knows sizes, and which symbols are mere labels. */
	if (self->file && self->file->ops->range_at(self->file, self->file_base + address, range)) {
		range->address -= self->file_base;
		return true;
	}
	return range_of_symbol(symbol_table_at(&self->functions, address), range);
}

static unsigned related_ranges(struct image *image, const struct code_range *range,
			       struct code_range *related, unsigned most)
{
	struct kernel_image *self = self_of(image);
	struct code_range moved = { .address = self->file_base + range->address };

	if (!self->file)
		return ranges_related_in(&self->functions, range, related, most);

	unsigned count = self->file->ops->related_ranges(self->file, &moved, related, most);

	for (unsigned i = 0; i < count; i++)
		related[i].address -= self->file_base;
	return count;
}

static bool referent_at(struct image *image, uint64_t address, struct code_range *referent)
{
	struct kernel_image *self = self_of(image);
	uint64_t offset = address - KERNEL_SEEN_FROM_MODULE;

	if (!self->layout.kernel || offset >= LARGEST_KERNEL_IMAGE)
		return false;
	if (!self->kernel_functions.symbols.count)
		running_kernel_functions(self->kernel, NULL, self->layout.kernel,
					 &self->kernel_functions);
	if (!range_of_symbol(symbol_table_at(&self->kernel_functions, offset), referent))
		return false;
	referent->address += KERNEL_SEEN_FROM_MODULE;
	return true;
}

/* Never from the file: the kernel patches its text as it starts, and as it runs. */
static const uint8_t *bytes(struct image *image, uint64_t address, uint64_t size)
{
	struct kernel_image *self = self_of(image);

	if (!self->layout.base || address >= self->layout.size || !size || size > MOST_BYTES)
		return NULL;

	g_autofree uint8_t *text = g_malloc(size);

	if (!running_kernel_read(self->kernel, self->layout.base + address, text, size)) {
		image->reasons |= reason_bit(REASON_NO_KERNEL_TEXT);
		return NULL;
	}
	g_ptr_array_add(self->texts, text);
	return g_steal_pointer(&text);
}

static unsigned positions(struct image *image, uint64_t address,
			  struct position found[MOST_INLINE_DEPTH], uint64_t *end)
{
	struct kernel_image *self = self_of(image);

	*end = UINT64_MAX;
	if (!self->file || address >= self->layout.size)
		return 0;

	unsigned count =
		self->file->ops->positions(self->file, self->file_base + address, found, end);

	*end -= self->file_base;
	image->reasons |= self->file->reasons;
	return count;
}

static void conceal(struct image *image, uint64_t address, uint8_t *code, uint64_t size)
{
	kernel_conceal(&self_of(image)->layout, address, code, size);
}

static void close_image(struct image *image)
{
	struct kernel_image *self = self_of(image);

	if (self->file)
		self->file->ops->close(self->file);
	symbol_table_free(&self->functions);
	symbol_table_free(&self->kernel_functions);
	g_ptr_array_unref(self->texts);
	g_free(self);
}

static const struct image_ops kernel_ops = {
	.address_of = address_of,
	.location_of = location_of,
	.range_at = range_at,
	.related_ranges = related_ranges,
	.bytes = bytes,
	.positions = positions,
	.referent_at = referent_at,
	.conceal = conceal,
	.close = close_image,
};

static void find_module(struct kernel_image *self, const struct image_context *context,
			const struct module *module)
{
	g_autofree char *name =
		kernel_module_name(recording_text(context->recording, module->path));
	g_autofree char *loaded = running_kernel_build_id(name);

	/* It may have been rebuilt and loaded again since. */
	if (strcmp(loaded, recording_text(context->recording, module->build_id)) != 0)
		return;
	self->layout.base = running_kernel_base(name);
	if (self->layout.base)
		running_kernel_functions(self->kernel, name, self->layout.base, &self->functions);
	if (self->functions.ranges.list.count)
		self->layout.size = ranges_reach(&self->functions.ranges, UINT64_MAX);
}

/* Returns why it cannot be found in the running kernel, if it cannot. */
static enum reason find_running(struct kernel_image *self, const struct image_context *context,
				const struct module *module)
{
	struct kernel_layout *layout = &self->layout;

	if (!module_kernel_is_running(context))
		return REASON_OTHER_KERNEL;
	layout->kernel = running_kernel_base(NULL);
	if (!layout->kernel)
		return REASON_KERNEL_HIDDEN;
	if (module->kind == MODULE_KERNEL) {
		layout->base = layout->kernel;
		layout->size = kernel_image_room(layout->kernel);
		running_kernel_functions(self->kernel, NULL, layout->base, &self->functions);
	} else if (module->kind == MODULE_KERNEL_MODULE) {
		find_module(self, context, module);
	} else if (context->wants_code) {
		/* Its name holds a hash of its instructions. */
		layout->base = running_kernel_program(self->kernel, self->whole.symbol);
	}
	return layout->base ? REASON_NONE : REASON_NO_KERNEL_MODULE;
}

static void open_file(struct kernel_image *self, const struct image_context *context,
		      const struct module *module)
{
	self->file = elf_image_open(context, module, module_file_find_kernel(context, module));
	if (self->file && module->kind == MODULE_KERNEL &&
	    !elf_image_symbol_address(self->file, "_stext", &self->file_base)) {
		self->file->ops->close(self->file);
		self->file = NULL;
	}
	if (self->file) {
		self->image.built = self->file->built;
		self->image.was_served = self->file->was_served;
		self->image.author = self->file->author;
	}
	if (context->wants_lines &&
	    !(self->file && self->file->reasons & reason_bit(REASON_PARTIAL_DWARF)))
		self->image.reasons |= reason_bit(REASON_NO_KERNEL_DWARF);
}

struct image *kernel_image_open(const struct image_context *context, const struct module *module,
				enum reason *reason)
{
	struct kernel_image *self = g_new(struct kernel_image, 1);

	*self = (struct kernel_image){ .image = { .ops = &kernel_ops },
				       .kernel = context->kernel,
				       .texts = g_ptr_array_new_with_free_func(g_free) };
	self->layout.size = LARGEST_KERNEL_IMAGE;
	if (module->kind == MODULE_KERNEL_CODE) {
		self->layout.size = MIN(module->size ?: MOST_BYTES, MOST_BYTES);
		self->whole = (struct code_range){ .size = self->layout.size,
						   .symbol = recording_text(context->recording,
									    module->path),
						   .is_entry = true };
	} else {
		open_file(self, context, module);
	}
	*reason = find_running(self, context, module);
	if (*reason && !self->file && !self->whole.symbol) {
		close_image(&self->image);
		return NULL;
	}
	*reason = REASON_NO_KERNEL_SYMBOL;
	return &self->image;
}
