#include "resolve/images.h"

#include "dwarf/debug_info.h"
#include "elf/debug_file.h"
#include "elf/file.h"
#include "elf/go_table.h"
#include "elf/symbols.h"
#include "resolve/sources.h"

struct elf_image {
	struct image image;
	const struct search_paths *search;
	const char *path;
	struct elf_file *file, *debug; /* either may be NULL */
	struct elf_symbols *symbols;
	struct elf_file *dwarf; /* whichever of the two has DWARF, if lines are wanted */
	struct debug_info *info; /* read from it on first use */
	struct go_table go; /* where there is no DWARF */
};

static struct elf_image *self_of(struct image *image)
{
	return (struct elf_image *)image;
}

static bool address_of(struct image *image, const struct location *location, uint64_t *address)
{
	struct elf_file *file = self_of(image)->file;

	if (location->flags & LOCATION_DATA) {
		*address = location->offset;
		return true;
	}
	return file && elf_file_address_of(file, location->offset, address);
}

static bool location_of(struct image *image, uint64_t address, struct location *location)
{
	struct elf_file *file = self_of(image)->file;

	return file && elf_file_offset_of(file, address, &location->offset);
}

static bool range_at(struct image *image, uint64_t address, struct code_range *range)
{
	struct symbol symbol;

	return elf_symbols_function_at(self_of(image)->symbols, address, &symbol) &&
	       range_of_symbol(&symbol, range);
}

static unsigned related_ranges(struct image *image, const struct code_range *range,
			       struct code_range *related, unsigned most)
{
	return ranges_related_in(elf_symbols_functions(self_of(image)->symbols), range, related,
				 most);
}

static bool referent_at(struct image *image, uint64_t address, struct code_range *referent)
{
	return range_of_symbol(elf_symbols_data_at(self_of(image)->symbols, address), referent);
}

static const uint8_t *bytes(struct image *image, uint64_t address, uint64_t size)
{
	struct elf_file *file = self_of(image)->file;

	return file ? elf_file_bytes(file, address, size) : NULL;
}

static unsigned positions(struct image *image, uint64_t address,
			  struct position found[MOST_INLINE_DEPTH], uint64_t *end)
{
	struct elf_image *self = self_of(image);

	*end = UINT64_MAX;
	if (!self->dwarf) {
		*found = (struct position){ 0 };
		found->file = go_table_line(&self->go, address, &found->line, end);
		return !!found->file;
	}
	if (!self->info) {
		const char *beside[] = { self->path, self->dwarf->path,
					 self->file ? self->file->path : NULL, NULL };

		self->info = debug_info_open(self->dwarf, beside, self->search);
	}

	unsigned count = debug_info_positions(self->info, address, found, end);
	unsigned problems = debug_info_problems(self->info);

	image->reasons |=
		(problems & DEBUG_INFO_DAMAGED ? reason_bit(REASON_DAMAGED_DWARF) : 0) |
		(problems & DEBUG_INFO_NO_SHARED_FILE ? reason_bit(REASON_NO_SHARED_DWARF) : 0) |
		(problems & DEBUG_INFO_NO_SPLIT_UNIT ? reason_bit(REASON_NO_SPLIT_DWARF) : 0);
	return count;
}

static bool is_stale(struct image *image)
{
	struct elf_image *self = self_of(image);

	return (self->file && elf_file_changed(self->file)) ||
	       (self->debug && elf_file_changed(self->debug));
}

static void close_image(struct image *image)
{
	struct elf_image *self = self_of(image);

	debug_info_close(self->info);
	elf_symbols_free(self->symbols);
	elf_file_close(self->debug);
	elf_file_close(self->file);
	g_free(self);
}

static const struct image_ops elf_ops = {
	.address_of = address_of,
	.location_of = location_of,
	.range_at = range_at,
	.related_ranges = related_ranges,
	.bytes = bytes,
	.positions = positions,
	.referent_at = referent_at,
	.is_stale = is_stale,
	.close = close_image,
};

static bool has_enough(struct elf_file *file, bool lines)
{
	GElf_Shdr header;

	return file && elf_file_section(file, ".symtab", &header) &&
	       (!lines || elf_file_has_dwarf(file));
}

static void choose_dwarf(struct elf_image *self, bool refused)
{
	struct elf_file *file =
		self->debug && elf_file_has_dwarf(self->debug) ? self->debug : self->file;

	if (!file || !elf_file_has_dwarf(file)) {
		if (self->file) {
			self->go = go_table_read(self->file);
			if (self->go.count)
				self->image.author = author_of_file(self->file->fd);
		}
		self->image.reasons |=
			reason_bit(refused ? REASON_OTHER_DEBUG_FILE : REASON_NO_DWARF);
		return;
	}
	self->image.reasons |= reason_bit(REASON_PARTIAL_DWARF);
	self->image.author = author_of_file(file->fd);
	self->image.was_served = file->was_served;
	self->dwarf = file;
}

static enum toolchain toolchain_of(const struct module *module, const char *path,
				   struct elf_file *file)
{
	GElf_Shdr header;
	Elf_Data *comment = elf_rawdata(elf_file_section(file, ".comment", &header), NULL);

	if (module->kind != MODULE_FILE)
		return TOOLCHAIN_KERNEL;
	if (path_is_packaged(path))
		return TOOLCHAIN_PACKAGE;
	if (elf_file_section(file, ".go.buildinfo", &header))
		return TOOLCHAIN_GO;
	if (comment && comment->d_buf &&
	    memmem(comment->d_buf, comment->d_size, "rustc", strlen("rustc")))
		return TOOLCHAIN_RUST;
	return TOOLCHAIN_USUAL;
}

struct image *elf_image_open(const struct image_context *context, const struct module *module,
			     struct elf_file *file)
{
	const char *path = recording_text(context->recording, module->path);
	const char *id =
		file ? file->build_id : recording_text(context->recording, module->build_id);
	const struct search_paths *search = context->search;
	bool lines = context->wants_lines, refused = false;
	struct elf_file *debug =
		has_enough(file, lines) ? NULL : debug_file_find(file, path, id, search, &refused);
	struct elf_file *headers = file ?: debug;
	GElf_Ehdr header;

	if (!headers)
		return NULL;
	if (debug)
		relocatable_lay_out(debug);

	struct elf_image *self = g_new(struct elf_image, 1);

	*self = (struct elf_image){
		.image.ops = &elf_ops, .search = search, .path = path, .file = file, .debug = debug
	};
	self->image.toolchain = toolchain_of(module, path, headers);
	if (lines)
		choose_dwarf(self, refused);
	self->symbols = elf_symbols_read(headers, debug);
	if (module->kind == MODULE_VDSO && !debug)
		elf_symbols_follow_jumps(self->symbols);
	self->image.is_32_bit = gelf_getehdr(headers->elf, &header) && header.e_machine == EM_386;
	/* A copy, or a debug file split off later, is newer than the build. */
	self->image.built = MIN(module->modified ?: UINT64_MAX, headers->stamp.modified);
	if (debug)
		self->image.built = MIN(self->image.built, debug->stamp.modified);
	if (!elf_symbols_are_complete(self->symbols))
		self->image.reasons |= reason_bit(REASON_STRIPPED);
	return &self->image;
}

bool elf_image_symbol_address(struct image *image, const char *name, uint64_t *address)
{
	struct elf_image *self = self_of(image);

	return elf_symbol_address(self->debug ?: self->file, name, address);
}
