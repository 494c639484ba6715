#include "reduce/stacks/site.h"

#include <unistd.h>

#include "base/clock.h"
#include "elf/frame_bounds.h"
#include "unwind/frame_scan.h"

/* A JIT reuses its addresses, so its code is looked at again this often. */
#define JIT_RECHECK (100 * MILLISECOND)

struct module_code {
	bool tried, is_go, is_32_bit;
	struct elf_file *file;
	struct cfi *cfi;
	uint64_t entry;
	struct ranges functions; /* read when first wanted */
	bool has_read_functions;
	bool is_assembly; /* .NET's precompiled code, which is scanned as JIT code is */
	int fd;
};

struct jit_site {
	uint64_t checked;
	uint8_t code[16];
	struct jit_cover cover;
};

/* A location as an address in something that code can be read from. */
struct code_address {
	struct code_source code;
	uint64_t address;
	const struct module_code *module; /* NULL in JIT code and in assemblies */
};

static const struct cfi_rule no_rule = { .kind = CFI_NONE }, outermost = { .kind = CFI_OUTERMOST },
			     signal_return = { .kind = CFI_SIGNAL },
			     unusable = { .kind = CFI_UNUSABLE };

static const struct cfi_rule just_called = {
	.kind = CFI_CALLED,
	.save_count = 1,
	.base = CFI_SP,
	.offset = 8,
	.saves = { { .offset = -8, .target = CFI_IP, .base = CFI_CFA, .in_memory = true } },
};

void sites_init(struct sites *sites, struct locator *locator)
{
	*sites = (struct sites){ .recording = locator->recording,
				 .locator = locator,
				 .peek = locator->modules->live ? peek_new() : NULL,
				 .scanned_rules = g_ptr_array_new_with_free_func(g_free) };
	array_resize(&sites->jit_sites, 1);
}

void sites_free(struct sites *sites)
{
	for_each(module, &sites->modules) {
		cfi_close(module->cfi);
		ranges_free(&module->functions);
		elf_file_close(module->file);
	}
	array_free(&sites->modules);
	array_free(&sites->by_location);
	array_free(&sites->jit_sites);
	g_ptr_array_unref(sites->scanned_rules);
	peek_free(sites->peek);
}

uint32_t sites_locate(struct sites *sites, uint64_t address, uint16_t flags)
{
	const struct mapping *mapping =
		space_find(&sites->program->space, address - !!(flags & LOCATION_RETURN));

	if (!mapping || !mapping->executable || is_kernel_address(address))
		return 0;
	if (!sites->is_copy)
		return locate_code(sites->locator, sites->program, address, flags);

	struct location location = mapping_location(mapping, address, flags);
	uint32_t row = mapping->jit || mapping->unopened
			       ? TABLE_ABSENT
			       : table_find_shared(&sites->recording->locations, location);

	sites->fell_short |= row == TABLE_ABSENT;
	return row == TABLE_ABSENT ? 0 : row;
}

/* That of a 32-bit process, through which all its system calls go. */
static struct elf_file *peek_at_vdso(const struct sites *sites, uint32_t row)
{
	uint8_t bytes[32 << 10];

	for_each(mapping, &sites->program->space.mappings) {
		if (mapping->module != row || !sites->peek)
			continue;

		size_t size = peek_code(sites->peek, sites->pid, sites->time, mapping->start, bytes,
					MIN(mapping->end - mapping->start, sizeof(bytes)));

		return size ? elf_file_from_memory(bytes, size, "[vdso]", NULL) : NULL;
	}
	return NULL;
}

static const struct module_code *module_code(struct sites *sites, uint32_t row)
{
	if (row >= sites->modules.count)
		array_resize(&sites->modules, row + 1);

	struct module_code *module = &sites->modules.items[row];
	const struct module *recorded = &sites->recording->modules.items[row];
	const char *path = recording_text(sites->recording, recorded->path);
	GElf_Ehdr header;
	GElf_Shdr section;

	if (module->tried)
		return module;
	module->tried = true;
	module->fd = module_set_file(sites->locator->modules, row);
	if (recorded->kind == MODULE_VDSO)
		module->file =
			module_set_open_vdso(sites->locator->modules, path,
					     recording_text(sites->recording, recorded->build_id));
	else if (!strcmp(path, "[vdso]"))
		module->file = peek_at_vdso(sites, row);
	else if (recorded->kind == MODULE_FILE && module->fd >= 0)
		module->file = elf_file_from_fd(module->fd, path, NULL);
	if (module->file) {
		module->cfi = cfi_open(module->file);
		module->is_go = elf_file_section(module->file, ".go.buildinfo", &section);
		module->entry = gelf_getehdr(module->file->elf, &header) ? header.e_entry : 0;
		module->is_32_bit = gelf_getclass(module->file->elf) == ELFCLASS32;
	} else if (g_str_has_suffix(path, ".dll")) {
		module->is_assembly = module->fd >= 0;
	} else {
		/* What has no file is read from a process, and the next may still be there. */
		module->tried = recorded->kind != MODULE_UNKNOWN;
	}
	return module;
}

static size_t read_file_code(void *file, uint64_t address, uint8_t *bytes, size_t size)
{
	const struct segment *segment = elf_file_segment_at(file, address);

	if (!segment || !segment->executable || address - segment->address >= segment->file_size)
		return 0;
	size = MIN(size, segment->file_size - (address - segment->address));

	const uint8_t *code = elf_file_bytes(file, address, size);

	if (code)
		memcpy(bytes, code, size);
	return code ? size : 0;
}

/* All its code is in one section, so file offsets serve as addresses. */
static size_t read_assembly_code(void *fd, uint64_t offset, uint8_t *bytes, size_t size)
{
	ssize_t got = pread(GPOINTER_TO_INT(fd), bytes, size, offset);

	return got > 0 ? got : 0;
}

static size_t read_jit_code(void *context, uint64_t address, uint8_t *bytes, size_t size)
{
	struct sites *sites = context;

	return sites->peek ? peek_code(sites->peek, sites->pid, sites->time, address, bytes, size)
			   : 0;
}

static bool find_code(struct sites *sites, uint32_t row, struct code_address *where)
{
	const struct location *location = &sites->recording->locations.items[row];

	if (sites->recording->modules.items[location->module].kind == MODULE_JIT) {
		*where = (struct code_address){ .code = { .read = read_jit_code, .context = sites },
						.address = location->offset };
		return true;
	}

	const struct module_code *module = module_code(sites, location->module);

	if (module->is_assembly) {
		*where = (struct code_address){ .code = { .read = read_assembly_code,
							  .context = GINT_TO_POINTER(module->fd) },
						.address = location->offset };
		return true;
	}
	*where = (struct code_address){ .code = { .read = read_file_code, .context = module->file },
					.module = module };
	return module->file && elf_file_address_of(module->file, location->offset, &where->address);
}

static bool has_bytes(const struct code_address *where, uint64_t address, const char *wanted,
		      size_t size)
{
	uint8_t bytes[16];

	return where->code.read(where->code.context, address, bytes, size) == size &&
	       !memcmp(bytes, wanted, size);
}

/* The rule for a return address that was planted on a stack rather than pushed by a call. */
static const struct cfi_rule *planted_rule(const struct code_address *where)
{
	/* mov $SYS_rt_sigreturn,%rax; syscall */
	if (has_bytes(where, where->address, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9))
		return &signal_return;
	/* A trampoline's table may begin at its first byte, as in Linux 7's 32-bit vdso. */
	if (where->module && cfi_rule_at(where->module->cfi, where->address)->kind == CFI_SIGNAL)
		return &signal_return;
	/* makecontext's functions return to mov %rbx,%rsp; goroutines to a call after int3, nop. */
	if (has_bytes(where, where->address, "\x48\x89\xdc", 3) ||
	    has_bytes(where, where->address, "\xf3\x0f\x1e\xfa\x48\x89\xdc", 7) ||
	    has_bytes(where, where->address - 2, "\xcc\x90\xe8", 3))
		return &outermost;
	return NULL;
}

static const struct cfi_rule *keep_rule(struct sites *sites, const struct cfi_rule *rule)
{
	struct cfi_rule *kept = g_memdup2(rule, sizeof(*rule));

	g_ptr_array_add(sites->scanned_rules, kept);
	return kept;
}

/* The scan knows only 64-bit code. */
static bool can_scan(const struct sites *sites, const struct code_address *where)
{
	return !(where->module ? where->module->is_32_bit : sites->is_32_bit);
}

/* The dynamic loader's entry point has no table. It calls _dl_start, and then _dl_init. */
static bool is_entry_code(const struct code_address *where, bool is_return)
{
	enum { LOADERS_ENTRY_BYTES = 96 };
	const struct module_code *module = where->module;

	if (!module || !module->entry || where->address - module->entry >= LOADERS_ENTRY_BYTES)
		return false;
	return g_str_has_prefix(basename(module->file->path), "ld-") ||
	       code_runs_into(&where->code, module->entry, where->address - is_return);
}

/* A PLT entry, which lld leaves without a table: jmp *slot(%rip), perhaps after endbr64 or bnd. */
static bool is_stub(const struct code_address *where)
{
	uint64_t at = where->address + 4 * has_bytes(where, where->address, "\xf3\x0f\x1e\xfa", 4);

	return has_bytes(where, at + has_bytes(where, at, "\xf2", 1), "\xff\x25", 2);
}

static struct site scan_site(struct sites *sites, const struct code_address *where, bool is_return)
{
	struct scanned_frame scanned = can_scan(sites, where)
					       ? frame_scan(&where->code, where->address, is_return)
					       : (struct scanned_frame){ 0 };
	struct site site = { .rule = &no_rule, .flags = SITE_SCANNED };

	if (scanned.rule.kind != CFI_NONE) {
		site.rule = keep_rule(sites, &scanned.rule);
		site.flags |= scanned.pops_arguments ? SITE_POPS_ARGUMENTS : 0;
	} else if (is_entry_code(where, is_return)) {
		site.rule = &outermost;
	} else if (where->module && !is_return && can_scan(sites, where) && is_stub(where)) {
		site.rule = &just_called;
	} else if (scanned.unlinks_frame) {
		site.flags |= SITE_KEEPS_FRAME_POINTER;
	}
	return site;
}

/*
 * Go's tables mention neither the frame pointer, which is saved below the return address, nor the
 * runtime's switches of stack. Those callers go on to load the stack pointer, or have no frame and
 * never return, or are found out by their frame pointer when the stack is unwound.
 */
static void correct_go_rule(struct sites *sites, const struct code_address *where, bool is_return,
			    struct site *site)
{
	struct cfi_rule rule = *site->rule;
	bool is_frameless = rule.kind == CFI_CALLED && rule.base == CFI_SP && rule.offset == 8;
	bool has_frame = is_return;
	bool needs_return = is_return ? is_frameless : !is_frameless && rule.kind == CFI_CALLED;
	struct scanned_frame ahead = needs_return && (is_return || !(site->flags & SITE_SCANNED))
					     ? frame_scan(&where->code, where->address, false)
					     : frame_scan_straight(&where->code, where->address);

	if (!is_return && site->flags & SITE_SCANNED)
		ahead.rule = rule;

	if (ahead.loads_stack_pointer || (is_return && is_frameless && !ahead.rule.kind)) {
		site->rule = &unusable;
		return;
	}
	for (unsigned i = 1; i < ahead.rule.save_count; i++)
		has_frame |= ahead.rule.saves[i].target == CFI_BP;
	if (is_frameless || rule.kind != CFI_CALLED)
		return;
	/* The instruction that sets it follows the one that saves it. */
	if (is_return || (has_frame && !code_writes_frame_pointer(&where->code, where->address)))
		site->flags |= SITE_KEEPS_FRAME_POINTER;
	if (site->flags & SITE_SCANNED || rule.save_count != 1)
		return;
	if (has_frame)
		rule.saves[rule.save_count++] = (struct cfi_save){
			.offset = -16, .target = CFI_BP, .base = CFI_CFA, .in_memory = true
		};
	else
		rule.lost |= 1u << CFI_BP;
	site->rule = keep_rule(sites, &rule);
}

static struct site describe(struct sites *sites, const struct code_address *where, bool is_return)
{
	bool no_call = is_return && !code_follows_call(&where->code, where->address);
	struct site site = { .rule = no_call ? planted_rule(where) : NULL };

	if (site.rule)
		return site;
	site.rule = where->module ? cfi_rule_at(where->module->cfi, where->address - is_return)
				  : &no_rule;
	if (site.rule->kind == CFI_NONE)
		site = scan_site(sites, where, is_return);
	else if (!is_return && cfi_in_prologue(where->module->cfi, where->address))
		site.flags |= SITE_IN_PROLOGUE;
	if (no_call && site.rule->kind != CFI_SIGNAL)
		site.flags |= SITE_NO_CALL;
	site.flags |= !where->module ? SITE_GENERATED : where->module->is_go ? SITE_GO : 0;
	if (site.flags & SITE_GO && can_scan(sites, where))
		correct_go_rule(sites, where, is_return, &site);
	if (is_return)
		return site;
	if (has_bytes(where, where->address, "\xc3", 1) ||
	    has_bytes(where, where->address, "\xf3\xc3", 2))
		site.flags |= SITE_RETURNS;
	if (has_bytes(where, where->address - 2, "\x0f\x05", 2))
		site.flags |= SITE_AFTER_SYSTEM_CALL;
	site.call_length = code_call_length(&where->code, where->address);
	return site;
}

/* The runtime's table outranks the scan, which is still what tells whether arguments are popped. */
static void apply_table(struct sites *sites, const struct jit_cover *cover, struct site *site)
{
	struct cfi_rule rule = jit_cover_rule(cover);

	if (rule.kind != CFI_CALLED && rule.kind != CFI_OUTERMOST)
		return;
	site->rule = keep_rule(sites, &rule);
	site->flags &= ~SITE_NO_CODE;
}

static void describe_jit(struct sites *sites, const struct code_address *where, bool is_return,
			 struct site *site)
{
	uint32_t row = site->jit ?: sites->jit_sites.count;

	if (!site->jit)
		array_resize(&sites->jit_sites, row + 1);

	struct jit_site *known = &sites->jit_sites.items[row];
	bool is_new = !site->rule;

	if (sites->program->jit_frames)
		is_new |= jit_frames_cover(sites->program->jit_frames, where->address - is_return,
					   sites->time, &known->cover);
	if (!is_new && sites->time < known->checked + JIT_RECHECK)
		return;

	struct jit_site now = { .checked = sites->time, .cover = known->cover };
	bool readable = read_jit_code(sites, where->address, now.code, sizeof(now.code));

	if (is_new || (readable && memcmp(now.code, known->code, sizeof(now.code)))) {
		*site = readable ? describe(sites, where, is_return)
				 : (struct site){ .rule = &no_rule,
						  .flags = SITE_SCANNED | SITE_NO_CODE |
							   SITE_GENERATED };
		apply_table(sites, &now.cover, site);
	}
	site->jit = row;
	*known = now;
}

struct site sites_work_out(struct sites *sites, uint32_t row)
{
	const struct location *location = &sites->recording->locations.items[row];
	const struct site no_file = { .rule = &no_rule, .flags = SITE_NO_FILE };
	bool is_return = location->flags & LOCATION_RETURN;
	struct code_address where;

	if (sites->is_copy) {
		sites->fell_short = true;
		return no_file;
	}
	if (row >= sites->by_location.count)
		array_resize(&sites->by_location, sites->recording->locations.count);

	struct site *site = &sites->by_location.items[row];

	if (!find_code(sites, row, &where)) {
		if (!where.module->tried)
			return no_file;
		*site = no_file;
	} else if (where.code.read != read_jit_code) {
		*site = describe(sites, &where, is_return);
	} else {
		describe_jit(sites, &where, is_return, site);
	}
	return *site;
}

bool sites_ends_thread(struct sites *sites, uint32_t location)
{
	struct site site = sites_at(sites, location);
	struct code_address where;

	if (!(site.flags & SITE_END_KNOWN) && sites->is_copy) {
		sites->fell_short = true;
	} else if (!(site.flags & SITE_END_KNOWN)) {
		if (find_code(sites, location, &where) && where.module && can_scan(sites, &where) &&
		    frame_scan_ends_thread(&where.code, where.address))
			site.flags |= SITE_ENDS_THREAD;
		sites->by_location.items[location].flags = site.flags | SITE_END_KNOWN;
	}
	return site.flags & SITE_ENDS_THREAD;
}

/* The bounds of the function at a location, if an unwind table gives them. */
static const struct range *function_at(struct sites *sites, uint32_t row)
{
	const struct location *location = &sites->recording->locations.items[row];
	struct code_address where;

	if (!find_code(sites, row, &where) || !where.module)
		return NULL;

	struct module_code *module = &sites->modules.items[location->module];

	if (!module->has_read_functions)
		frame_bounds_read(module->file, &module->functions);
	module->has_read_functions = true;
	return ranges_find(&module->functions,
			   where.address - !!(location->flags & LOCATION_RETURN));
}

bool sites_left_function(struct sites *sites, uint32_t entry, uint32_t location)
{
	const struct range *entered = function_at(sites, entry),
			   *now = function_at(sites, location);
	struct code_address where;

	return entered && now && entered != now && find_code(sites, entry, &where) &&
	       !is_stub(&where);
}

size_t sites_read_code(struct sites *sites, uint32_t location, uint8_t *bytes, size_t size)
{
	struct code_address where;

	if (!find_code(sites, location, &where))
		return 0;
	return where.code.read(where.code.context, where.address, bytes, size);
}
