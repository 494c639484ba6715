#include "resolve/module_file.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "elf/compression.h"
#include "elf/debug_file.h"
#include "elf/file.h"
#include "elf/search.h"
#include "machine/fingerprint.h"
#include "machine/installed_module.h"
#include "machine/running_kernel.h"
#include "resolve/sources.h"
#include "system/file.h"
#include "system/host.h"

static const char *text_of(const struct image_context *context, uint32_t string)
{
	return recording_text(context->recording, string);
}

static enum reason check_identity(const struct image_context *context, const struct module *module,
				  struct elf_file *file)
{
	if (module->build_id) {
		if (!copy_is_of_build(file, text_of(context, module->build_id)))
			return REASON_OTHER_BUILD;
		return fingerprint_has_layout(module, file) ? REASON_NONE : REASON_OTHER_LAYOUT;
	}
	if (!module->size)
		return REASON_NO_IDENTITY;
	return !*file->build_id && fingerprint_has_contents(module, text_of(context, module->path),
							    file->fd)
		       ? REASON_NONE
		       : REASON_FILE_CHANGED;
}

/* Takes the file, and gives it back if it is the module's. */
static struct elf_file *if_same(const struct image_context *context, const struct module *module,
				struct elf_file *file, enum reason *reason)
{
	if (file && (*reason = check_identity(context, module, file)))
		g_clear_pointer(&file, elf_file_close);
	return file;
}

static struct elf_file *find_elsewhere(const struct image_context *context,
				       const struct module *module)
{
	const struct search_paths *search = context->search;
	const char *build_id = text_of(context, module->build_id);
	const char *path = text_of(context, module->path);
	g_autoptr(GPtrArray) candidates =
		copies_by_id(search, path, build_id, module->kind == MODULE_VDSO);
	struct elf_file *file = NULL;
	enum reason ignored;

	for (unsigned i = 0; !file && i < candidates->len; i++)
		file = if_same(context, module, elf_file_open(candidates->pdata[i], NULL),
			       &ignored);

	g_autofree char *fetched =
		file || !debuginfod_may_ask(search, path)
			? NULL
			: debuginfod_fetch(DEBUGINFOD_EXECUTABLE, build_id, NULL);

	return fetched ? if_same(context, module, elf_file_open(fetched, NULL), &ignored) : file;
}

static enum reason reason_of_errno(void)
{
	return errno == EACCES			    ? REASON_UNREADABLE
	       : errno == EMFILE || errno == ENFILE ? REASON_TOO_MANY_FILES
						    : REASON_FILE_GONE;
}

static struct elf_file *find_in_place(const struct image_context *context, uint32_t row,
				      enum reason *reason)
{
	const struct module *module = &context->recording->modules.items[row];
	const char *path = text_of(context, module->path);
	int held = context->module_files ? context->module_files[row] : -1;
	struct elf_file *file = NULL;

	*reason = module->build_id ? REASON_OTHER_BUILD : REASON_NOT_ELF;
	if (held >= 0)
		file = if_same(context, module, elf_file_from_fd(held, path, NULL), reason);
	if (file)
		return file;

	int fd = file_open_regular(path);

	if (fd < 0 && held < 0)
		*reason = reason_of_errno();
	return fd < 0 ? NULL
		      : if_same(context, module, elf_file_begin(fd, true, path, NULL), reason);
}

static struct elf_file *find_vdso(const struct image_context *context, const struct module *module,
				  enum reason *reason)
{
	struct elf_file *file = elf_file_vdso();

	if (module->build_id)
		file = if_same(context, module, file, reason);
	else if (!module_kernel_is_running(context))
		g_clear_pointer(&file, elf_file_close);
	*reason = REASON_OTHER_VDSO;
	return file;
}

struct elf_file *module_file_find(const struct image_context *context, uint32_t row,
				  enum reason *reason)
{
	const struct module *module = &context->recording->modules.items[row];
	struct elf_file *file = module->kind == MODULE_VDSO ? find_vdso(context, module, reason)
							    : find_in_place(context, row, reason);

	return file ?: find_elsewhere(context, module);
}

GBytes *module_file_read(const struct image_context *context, uint32_t row, uid_t *author,
			 enum reason *reason)
{
	const struct module *module = &context->recording->modules.items[row];
	int held = context->module_files ? context->module_files[row] : -1;
	const char *path = text_of(context, module->path);
	AUTO_CLOSE int fd = held >= 0 ? dup(held) : file_open_regular(path);

	*reason = fd < 0	 ? reason_of_errno()
		  : module->size ? REASON_FILE_CHANGED
				 : REASON_NO_IDENTITY;

	g_autoptr(GBytes) contents = guarded_read(fd, module->size);

	if (!contents || !fingerprint_has_contents(module, path, fd))
		return NULL;
	*author = author_of_file(fd);
	return g_steal_pointer(&contents);
}

bool module_kernel_is_running(const struct image_context *context)
{
	const struct recording *recording = context->recording;
	g_autofree char *running = running_kernel_build_id(NULL);
	g_autofree char *boot = file_text("/proc/sys/kernel/random/boot_id");
	struct utsname system;

	for_each(module, &recording->modules)
		if (module->kind == MODULE_KERNEL && module->build_id && *running)
			return !strcmp(text_of(context, module->build_id), running);
	if (*recording->info.boot_id)
		return !g_strcmp0(recording->info.boot_id, boot);

	/* Rebuilt kernels share a release, so this one must have been running at the time. */
	uint64_t booted = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME);

	return !uname(&system) && !strcmp(recording->info.kernel, system.release) &&
	       !strcmp(recording->info.host, system.nodename) &&
	       booted <= recording->info.wall_clock;
}

static void add_vmlinux(GPtrArray *candidates, const char *release)
{
	static const char *const places[][2] = {
		{ SYSTEM_DEBUG_DIRECTORY "/boot/vmlinux-", "" },
		{ SYSTEM_DEBUG_DIRECTORY "/lib/modules/", "/vmlinux" },
		{ "/boot/vmlinux-", "" },
		{ "/lib/modules/", "/build/vmlinux" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
		g_ptr_array_add(candidates, g_strconcat(places[i][0], release, places[i][1], NULL));
}

static void add_installed_module(GPtrArray *candidates, const char *release, const char *name)
{
	char *installed = installed_module_path(release, name);

	if (installed)
		g_ptr_array_add(candidates, installed);

	/* The kernel turns a file name's dashes into underscores. */
	char *file = g_strconcat(name, ".ko", NULL);

	g_ptr_array_add(candidates, file);
	g_ptr_array_add(candidates, g_strdelimit(g_strdup(file), "_", '-'));
}

static struct elf_file *open_kernel_file(const char *path, const char *build_id)
{
	g_autoptr(elf_file_t) file = elf_file_open(path, NULL);
	g_autofree char *packed = NULL;
	size_t size;

	if (!file && strstr(path, ".ko.") && g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
	    g_file_get_contents(path, &packed, &size, NULL))
		file = elf_file_unpack(packed, size, path);
	if (!file || strcmp(file->build_id, build_id))
		return NULL;
	relocatable_lay_out(file);
	return g_steal_pointer(&file);
}

struct elf_file *module_file_find_kernel(const struct image_context *context,
					 const struct module *module)
{
	const struct search_paths *search = context->search;
	const char *release = context->recording->info.kernel;
	const char *build_id = text_of(context, module->build_id);
	g_autofree char *name = kernel_module_name(text_of(context, module->path));
	g_autoptr(GPtrArray) candidates = candidates_new();
	struct elf_file *file = NULL;

	if (!*build_id)
		return NULL;
	if (module->kind == MODULE_KERNEL)
		add_vmlinux(candidates, release);
	else
		add_installed_module(candidates, release, name);
	for (unsigned i = 0, usual = candidates->len; i < usual; i++)
		candidates_add_moved(candidates, candidates->pdata[i], search->binaries,
				     search->mappings);
	for (unsigned i = 0; !file && i < candidates->len; i++)
		file = open_kernel_file(candidates->pdata[i], build_id);
	return file;
}
