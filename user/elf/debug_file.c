#include "elf/debug_file.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <libdeflate.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "system/file.h"
#include "system/progress.h"

bool elf_file_has_dwarf(struct elf_file *file)
{
	GElf_Shdr header;

	return elf_file_section(file, ".debug_info", &header) ||
	       elf_file_section(file, ".zdebug_info", &header);
}

static void add_by_id(GPtrArray *candidates, const char *build_id,
		      const struct search_paths *search)
{
	for (char **directory = search->binaries; directory && *directory; directory++) {
		g_autofree char *below = g_build_filename(*directory, SYSTEM_DEBUG_DIRECTORY, NULL);

		candidates_add_by_id(candidates, *directory, build_id, ".debug");
		candidates_add_by_id(candidates, below, build_id, ".debug");
	}
	candidates_add_by_id(candidates, SYSTEM_DEBUG_DIRECTORY, build_id, ".debug");
}

/* The places in which gdb looks for a linked file. */
static void add_beside(GPtrArray *candidates, const char *binary, const char *name)
{
	g_autofree char *directory = g_path_get_dirname(binary);

	g_ptr_array_add(candidates, g_build_filename(directory, name, NULL));
	g_ptr_array_add(candidates, g_build_filename(directory, ".debug", name, NULL));
	g_ptr_array_add(candidates,
			g_build_filename(SYSTEM_DEBUG_DIRECTORY, directory, name, NULL));
}

static bool has_checksum(struct elf_file *file, uint32_t checksum)
{
	const uint8_t *bytes = elf_file_read(file, 0, file->stamp.size);

	return bytes && libdeflate_crc32(0, bytes, file->stamp.size) == checksum;
}

struct wanted {
	const char *build_id;
	const char *link; /* NULL if there is none */
	uint32_t checksum;
	struct elf_file *symbols_only; /* the best so far, if it has no DWARF */
	bool refused;
};

static struct elf_file *try_debug_file(struct wanted *wanted, const char *path)
{
	g_autoptr(elf_file_t) file = elf_file_open(path, NULL);
	g_autofree char *name = g_path_get_basename(path);
	GElf_Shdr header;

	if (!file)
		return NULL;
	if (*wanted->build_id && *file->build_id
		    ? strcmp(wanted->build_id, file->build_id)
		    : !wanted->link || !has_checksum(file, wanted->checksum)) {
		wanted->refused |= elf_file_has_dwarf(file) &&
				   (!g_strcmp0(name, wanted->link) || strstr(path, "/.build-id/"));
		return NULL;
	}
	if (elf_file_has_dwarf(file))
		return g_steal_pointer(&file);
	if (!wanted->symbols_only && elf_file_section(file, ".symtab", &header))
		wanted->symbols_only = g_steal_pointer(&file);
	return NULL;
}

struct elf_file *debug_file_find(struct elf_file *file, const char *path, const char *build_id,
				 const struct search_paths *search, bool *refused)
{
	g_autoptr(GPtrArray) candidates = candidates_new();
	g_autofree char *usual = g_strconcat(path, ".debug", NULL);
	g_autofree char *directory = g_path_get_dirname(path);
	struct wanted wanted = { .build_id = build_id };
	struct elf_file *found = NULL;

	wanted.link = file ? dwelf_elf_gnu_debuglink(file->elf, &wanted.checksum) : NULL;
	add_by_id(candidates, build_id, search);
	if (wanted.link) {
		g_autofree char *linked = g_build_filename(directory, wanted.link, NULL);

		add_beside(candidates, path, wanted.link);
		if (strcmp(file->path, path))
			add_beside(candidates, file->path, wanted.link);
		candidates_add_moved(candidates, linked, search->binaries, search->mappings);
	}
	/* A copy of the binary from before it was stripped serves as well. */
	candidates_add_moved(candidates, path, search->binaries, search->mappings);
	candidates_add_moved(candidates, usual, search->binaries, search->mappings);
	g_ptr_array_add(candidates, g_strdup(usual));
	g_ptr_array_add(candidates, g_build_filename(SYSTEM_DEBUG_DIRECTORY, path, NULL));
	for (unsigned i = 0; !found && i < candidates->len; i++)
		found = try_debug_file(&wanted, candidates->pdata[i]);

	g_autofree char *fetched =
		found || !debuginfod_may_ask(search, path)
			? NULL
			: debuginfod_fetch(DEBUGINFOD_DEBUG_FILE, build_id, NULL);

	if (fetched && (found = try_debug_file(&wanted, fetched)))
		found->was_served = true;
	*refused = !found && wanted.refused;
	if (!found)
		return wanted.symbols_only;
	elf_file_close(wanted.symbols_only);
	return found;
}

/* The name and id of the shared file, from GNU's section or from DWARF 5's. */
static char *read_shared_link(struct elf_file *file, const char **name)
{
	GElf_Shdr header;
	Elf_Scn *gnu = elf_file_section(file, ".gnu_debugaltlink", &header);
	Elf_Data *data = elf_rawdata(gnu ?: elf_file_section(file, ".debug_sup", &header), NULL);

	if (!data)
		return NULL;

	struct cursor link = cursor_over(data->d_buf, data->d_size);

	if (!gnu)
		cursor_take(&link, 3); /* the version, and which of the two files this is */
	*name = cursor_string(&link);

	struct cursor id = cursor_split(&link, gnu ? cursor_left(&link) : cursor_varint(&link));

	return build_id_text(id.at, cursor_left(&id));
}

static struct elf_file *try_shared_file(const char *path, const char *id)
{
	g_autoptr(elf_file_t) file = path ? elf_file_open(path, NULL) : NULL;
	const char *name = "";
	g_autofree char *own_id = file ? read_shared_link(file, &name) : NULL;

	if (file && (!strcmp(file->build_id, id) || (!*name && !g_strcmp0(own_id, id))))
		return g_steal_pointer(&file);
	return NULL;
}

struct elf_file *debug_file_find_shared(struct elf_file *debug, const struct search_paths *search,
					bool *wanted)
{
	const char *name;
	g_autofree char *id = read_shared_link(debug, &name);

	*wanted = id;
	if (!id)
		return NULL;

	/* A relative name starts from the real file, not from its link in a build-id tree. */
	g_autofree char *real = realpath(debug->path, NULL);
	g_autofree char *directory = g_path_get_dirname(real ?: debug->path);
	g_autofree char *path = path_resolve(directory, name);
	g_autoptr(GPtrArray) candidates = candidates_new();
	struct elf_file *found = NULL;

	g_ptr_array_add(candidates, g_strdup(path));
	add_by_id(candidates, id, search);
	candidates_add_moved(candidates, path, search->binaries, search->mappings);
	candidates_add_moved(candidates, path, (char *[]){ directory, NULL }, NULL);
	for (unsigned i = 0; !found && i < candidates->len; i++)
		found = try_shared_file(candidates->pdata[i], id);

	bool may_ask = debug->was_served || debuginfod_may_ask(search, debug->path);
	g_autofree char *fetched =
		found || !may_ask ? NULL : debuginfod_fetch(DEBUGINFOD_DEBUG_FILE, id, NULL);

	return found ?: try_shared_file(fetched, id);
}

/* Linking the library would load curl and TLS, and slow the start of every command. */
#define LIBRARY "libdebuginfod.so.1"
#define DEFAULTS "/etc/debuginfod"
#define FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

static int show_progress(debuginfod_client *client, long done, long total)
{
	progress_update("Downloading debug information", MAX(done, 0), MAX(total, 1));
	return 0;
}

/* A login shell joins the files of this directory into DEBUGINFOD_URLS. */
static bool has_server_by_default(const char *servers)
{
	g_autoptr(GDir) directory = g_dir_open(DEFAULTS, 0, NULL);

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		g_autofree char *text =
			g_str_has_suffix(name, ".urls") ? file_text(DEFAULTS "/%s", name) : NULL;
		g_auto(GStrv) urls = g_strsplit_set(text ?: "", " \t\n", -1);

		for (char **url = urls; *url; url++)
			if (**url && strstr(servers, *url))
				return true;
	}
	return false;
}

bool debuginfod_may_ask(const struct search_paths *search, const char *binary)
{
	const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);

	if (!search || !servers || !search->resolving)
		return search && search->debuginfod;
	return search->debuginfod || path_is_packaged(binary) || !has_server_by_default(servers);
}

char *debuginfod_fetch(enum debuginfod_kind kind, const char *build_id, const char *source)
{
	static atomic_bool timed_out; /* once is enough to wait */
	const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
	void *library = servers && *servers && !timed_out && is_hex_id(build_id)
				? dlopen(LIBRARY, RTLD_NOW)
				: NULL;
	debuginfod_client *client = library ? FUNCTION(library, debuginfod_begin)() : NULL;
	char *path = NULL;

	if (!client)
		return NULL;
	FUNCTION(library, debuginfod_set_progressfn)(client, show_progress);

	const unsigned char *id = (const unsigned char *)build_id;
	AUTO_CLOSE int fd = -1;

	if (kind == DEBUGINFOD_DEBUG_FILE)
		fd = FUNCTION(library, debuginfod_find_debuginfo)(client, id, 0, &path);
	else if (kind == DEBUGINFOD_EXECUTABLE)
		fd = FUNCTION(library, debuginfod_find_executable)(client, id, 0, &path);
	else
		fd = FUNCTION(library, debuginfod_find_source)(client, id, 0, source, &path);
	FUNCTION(library, debuginfod_end)(client);
	if (fd == -ETIME)
		timed_out = true;
	return fd >= 0 ? path : NULL;
}
