#include "resolve/kernel_image.h"

#include "binary/kernel_conceal.h"
#include "binary/running_kernel.h"
#include "resolve/elf_image.h"
#include "resolve/module_file.h"

enum { MODULE_ROOM = 1 << 25, MOST_BYTES = 1 << 20 };

struct kernel_image {
	struct image image;
	struct running_kernel *kernel;
	const struct symbol_table *symbols; /* NULL unless it is loaded, as `layout` says */
	struct kernel_layout layout;
	GPtrArray *texts; /* what was read of it */

	struct image *file; /* vmlinux or the .ko, or NULL */
	uint64_t file_base;

	struct extent whole; /* of MODULE_KERNEL_CODE */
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

static bool find_loaded(const struct kernel_image *self, uint64_t base, uint64_t offset,
			struct extent *extent)
{
	const struct symbol *symbol = symbol_table_at(self->symbols, base + offset);

	if (!symbol || symbol->address < base)
		return false;
	*extent = extent_of_symbol(symbol);
	extent->address -= base;
	return true;
}

static bool extent_at(struct image *image, uint64_t address, struct extent *extent)
{
	struct kernel_image *self = self_of(image);

	if (address >= self->layout.size)
		return false;
	if (self->whole.symbol) {
		*extent = self->whole;
		return true;
	}
	/* The file knows sizes, and which symbols are mere labels. */
	if (self->file &&
	    self->file->ops->extent_at(self->file, self->file_base + address, extent)) {
		extent->address -= self->file_base;
		return true;
	}
	return self->symbols && find_loaded(self, self->layout.base, address, extent);
}

static unsigned related_extents(struct image *image, const struct extent *extent,
				struct extent *related, unsigned most)
{
	struct kernel_image *self = self_of(image);
	uint64_t base = self->file ? self->file_base : self->layout.base;
	struct extent moved = { base + extent->address };
	unsigned count = 0, kept = 0;

	if (self->file)
		count = self->file->ops->related_extents(self->file, &moved, related, most);
	else if (self->symbols)
		count = extents_related_in(self->symbols, &moved, related, most);
	for (unsigned i = 0; i < count; i++) {
		related[i].address -= base;
		if (related[i].address < self->layout.size)
			related[kept++] = related[i];
	}
	return kept;
}

static bool referent_at(struct image *image, uint64_t address, struct extent *referent)
{
	struct kernel_image *self = self_of(image);
	uint64_t offset = address - KERNEL_SEEN_FROM_MODULE;

	if (!self->symbols || offset >= LARGEST_KERNEL_IMAGE ||
	    !find_loaded(self, self->layout.kernel, offset, referent))
		return false;
	referent->address += KERNEL_SEEN_FROM_MODULE;
	return true;
}

/* Never from the file: the kernel patches its text as it starts, and as it runs. */
static const uint8_t *bytes(struct image *image, uint64_t address, uint64_t size)
{
	struct kernel_image *self = self_of(image);

	if (!self->symbols || address >= self->layout.size || !size || size > MOST_BYTES)
		return NULL;

	g_autofree uint8_t *text = g_malloc(size);

	if (!running_kernel_read(self->kernel, self->layout.base + address, text, size)) {
		image->lacks |= lack_bit(LACK_KERNEL_TEXT);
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
	image->lacks |= self->file->lacks;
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
	g_ptr_array_unref(self->texts);
	g_free(self);
}

static const struct image_ops kernel_ops = {
	.address_of = address_of,
	.location_of = location_of,
	.extent_at = extent_at,
	.related_extents = related_extents,
	.bytes = bytes,
	.positions = positions,
	.referent_at = referent_at,
	.conceal = conceal,
	.close = close_image,
};

/*
 * A BPF program's name holds a hash of its instructions, but one loaded twice is not told apart.
 * The recorded name may be cut short.
 */
static uint64_t find_program(struct running_kernel *kernel, const char *name)
{
	uint64_t address = 0;

	for_each(symbol, &running_kernel_symbols(kernel)->symbols) {
		if (!g_str_has_prefix(symbol->name, name))
			continue;
		if (address)
			return 0;
		address = symbol->address;
	}
	return address;
}

static uint64_t find_module(const struct image_source *source, const struct module *module)
{
	g_autofree char *name = kernel_module_name(recording_text(source->recording, module->path));
	g_autofree char *loaded = running_kernel_build_id(name);

	/* Without a build id to compare, it may have been rebuilt and loaded again. */
	if (module->build_id ? strcmp(loaded, recording_text(source->recording, module->build_id))
			     : *loaded)
		return 0;
	return running_kernel_base(source->kernel, name);
}

/* Returns why it cannot be found in the running kernel, if it cannot. */
static enum lack find_running(struct kernel_image *self, const struct image_source *source,
			      const struct module *module)
{
	struct kernel_layout *layout = &self->layout;

	if (!module_kernel_is_running(source))
		return LACK_SAME_KERNEL;
	layout->kernel = running_kernel_base(self->kernel, NULL);
	if (!layout->kernel)
		return LACK_KERNEL_ADDRESSES;
	layout->base = self->whole.symbol ? find_program(self->kernel, self->whole.symbol)
		       : module->kind == MODULE_KERNEL ? layout->kernel
						       : find_module(source, module);
	if (!layout->base)
		return LACK_KERNEL_MODULE;
	if (module->kind == MODULE_KERNEL)
		layout->size = kernel_image_room(layout->kernel);
	self->symbols = running_kernel_symbols(self->kernel);
	return LACK_NONE;
}

static void open_file(struct kernel_image *self, const struct image_source *source,
		      const struct module *module)
{
	self->file = elf_image_open(source, module, module_file_find_kernel(source, module));
	if (self->file && module->kind == MODULE_KERNEL &&
	    !elf_image_symbol_address(self->file, "_stext", &self->file_base)) {
		self->file->ops->close(self->file);
		self->file = NULL;
	}
	if (self->file)
		self->image.built = self->file->built;
	if (source->options->parts & RESOLVE_LINES)
		self->image.lacks |= lack_bit(LACK_KERNEL_DWARF);
}

struct image *kernel_image_open(const struct image_source *source, const struct module *module,
				enum lack *lack)
{
	struct kernel_image *self = g_new(struct kernel_image, 1);

	*self = (struct kernel_image){ { &kernel_ops },
				       source->kernel,
				       .texts = g_ptr_array_new_with_free_func(g_free) };
	self->layout.size = module->kind == MODULE_KERNEL ? LARGEST_KERNEL_IMAGE : MODULE_ROOM;
	if (module->kind == MODULE_KERNEL_CODE) {
		self->layout.size = MIN(module->size ?: MOST_BYTES, MOST_BYTES);
		self->whole = (struct extent){ 0, self->layout.size,
					       recording_text(source->recording, module->path),
					       .is_entry = true };
	} else {
		open_file(self, source, module);
	}
	*lack = find_running(self, source, module);
	if (*lack && !self->file && !self->whole.symbol) {
		close_image(&self->image);
		return NULL;
	}
	*lack = LACK_KERNEL_SYMBOL;
	return &self->image;
}
