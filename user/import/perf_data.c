#include "import/perf_data.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/plan.h"
#include "import/import.h"
#include "machine/jit_files.h"
#include "reduce/tasks.h"
#include "store/writer.h"
#include "system/file.h"

#define MAGIC "PERFILE2"
#define BIG_ENDIAN_MAGIC "2ELIFREP"
enum { PIPE_HEADER_SIZE = 16, FEATURE_BITS = 256 };

/* `perf record --threads` and `--kcore` write a directory, with the header in this file. */
static char *header_path(const char *path)
{
	return g_file_test(path, G_FILE_TEST_IS_DIR) ? g_build_filename(path, "data", NULL)
						     : g_strdup(path);
}

bool perf_data_detect(const char *path)
{
	char magic[sizeof(MAGIC)] = "";
	struct stat status;

	if (!strcmp(path, "-") || (!stat(path, &status) && S_ISFIFO(status.st_mode)))
		return true;

	g_autofree char *header = header_path(path);
	AUTO_CLOSE int fd = open(header, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return pread(fd, magic, strlen(MAGIC), 0) > 0 &&
	       (!strcmp(magic, MAGIC) || !strcmp(magic, BIG_ENDIAN_MAGIC));
}

static struct cursor section(struct cursor file, struct cursor *description)
{
	cursor_seek(&file, cursor_u64(description));
	return cursor_split(&file, cursor_u64(description));
}

static bool import_features(struct perf_import *import, struct cursor file, struct cursor flags,
			    uint64_t offset)
{
	struct cursor descriptions = file;
	bool whole = true;
	uint64_t bits = 0;

	cursor_seek(&descriptions, offset);
	for (unsigned feature = 0; feature < FEATURE_BITS; feature++, bits >>= 1) {
		bits = feature % 64 ? bits : cursor_u64(&flags);
		if (!(bits & 1))
			continue;

		struct cursor bytes = section(file, &descriptions);

		whole &= !bytes.overrun && !descriptions.overrun;
		perf_import_feature(import, feature, bytes);
	}
	return whole;
}

/* Finds the records. Clears *whole if the file ends early, or perf never finished it. */
static bool import_header(struct perf_import *import, struct cursor file, struct cursor *records,
			  bool *whole)
{
	const char *magic = cursor_take(&file, strlen(MAGIC));

	if (magic && !memcmp(magic, BIG_ENDIAN_MAGIC, strlen(MAGIC)))
		import->other_architecture = "a big-endian machine";
	if (!magic || memcmp(magic, MAGIC, strlen(MAGIC)))
		return false;
	if (cursor_u64(&file) == PIPE_HEADER_SIZE) {
		*records = file;
		return true;
	}

	uint64_t entry_size = cursor_u64(&file);
	struct cursor entries = section(file, &file);
	uint64_t offset = cursor_u64(&file), size = cursor_u64(&file);

	cursor_take(&file, 2 * sizeof(uint64_t));
	while (cursor_left(&entries)) {
		struct cursor attributes =
			cursor_split(&entries, entry_size - 2 * sizeof(uint64_t));

		if (!perf_import_event(import, attributes, section(file, &entries)))
			return false;
	}
	*records = file;
	cursor_seek(records, offset);
	*whole = size && size <= cursor_left(records);
	if (*whole) {
		records->end = records->at + size;
		*whole = import_features(import, file, file, offset + size);
	}
	return import->events.count && !file.overrun;
}

static bool add_part(struct perf_import *import, const char *path, int fd, GError **error)
{
	GMappedFile *file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, NULL);

	if (!file)
		return fail_errno(error, "cannot read %s", path);
	array_push(&import->parts,
		   (struct perf_part){ .path = g_strdup(path),
				       .file = file,
				       .records = cursor_over(g_mapped_file_get_contents(file),
							      g_mapped_file_get_length(file)) });
	return true;
}

/* The samples are in data.0, data.1 and so on, beside the header. */
static bool add_other_parts(struct perf_import *import, GError **error)
{
	g_autofree char *directory = g_path_get_dirname(import->parts.items[0].path);
	g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
	guint64 count = 1, number;

	for (const char *name; listing && (name = g_dir_read_name(listing));)
		if (g_str_has_prefix(name, "data.") &&
		    g_ascii_string_to_unsigned(name + strlen("data."), 10, 0, UINT16_MAX, &number,
					       NULL))
			count = MAX(count, number + 1);
	for (unsigned i = 0; i < count; i++) {
		g_autofree char *path = g_strdup_printf("%s/data.%u", directory, i);
		AUTO_CLOSE int fd = file_open_regular(path);

		if (fd < 0 && errno == ENOENT)
			return fail(
				error,
				"%s is missing; `perf record --threads` keeps samples there, so copy its whole directory",
				path);
		if (!add_part(import, path, fd, error))
			return false;
	}
	return true;
}

static bool check_architecture(const struct perf_import *import, GError **error)
{
	return !import->other_architecture ||
	       fail(error, "%s was recorded on %s, and sepctl reads only x86; use `perf report`",
		    import->recording->path, import->other_architecture);
}

static bool account_for_trace(const struct perf_import *import, GError **error)
{
	static const char remedy[] =
		"`perf inject --itrace=i100us --strip -i FILE -o NEW` turns it into samples";
	struct recording *recording = import->recording;

	if (!import->has_trace)
		return true;
	if (!reducer_kept(import->reducer))
		return fail(error, "%s holds a hardware trace, which sepctl does not decode; %s",
			    recording->path, remedy);
	recording->info.incomplete = true;
	note_add(recording, "incomplete", "The hardware trace in %s is left out; %s.",
		 recording->path, remedy);
	return true;
}

static bool import_file(struct perf_import *import, GError **error)
{
	struct recording *recording = import->recording;
	struct perf_part *first = import->parts.items;
	bool whole = true,
	     has_header = import_header(import, first->records, &first->records, &whole);

	if (!check_architecture(import, error))
		return false;
	if (!has_header)
		return fail(
			error,
			"%s is not a whole perf.data: its header, at offset 0, is damaged or cut short",
			recording->path);
	first->damaged = !whole;

	/* A perf that was killed has not yet said that there are more files. */
	g_autofree char *second = g_strconcat(first->path, ".0", NULL);
	bool has_more = whole ? import->is_directory
			      : !strcmp(basename(second), "data.0") &&
					g_file_test(second, G_FILE_TEST_EXISTS);

	if (has_more && !add_other_parts(import, error))
		return false;
	perf_import_records(import);
	recording->info.origin = import->first_time;
	recording->info.duration = import->last_time - import->first_time;
	return check_architecture(import, error) && account_for_trace(import, error);
}

/* A pipe is read to its end first, so that there is one way to parse. */
static int open_seekable(const char *path)
{
	AUTO_CLOSE int source =
		strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
	char buffer[1 << 16];

	if (source < 0 || lseek(source, 0, SEEK_CUR) >= 0)
		return g_steal_fd(&source);

	AUTO_CLOSE int copy = memfd_create("perf.data", MFD_CLOEXEC);

	for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(source, buffer, sizeof(buffer))));)
		if (size < 0 || !file_write(copy, buffer, size))
			return -1;
	return g_steal_fd(&copy);
}

static void read_times(struct perf_import *import, int fd)
{
	struct statx status = { 0 };

	statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_MTIME, &status);
	import->ended = status.stx_mtime.tv_sec * SECOND + status.stx_mtime.tv_nsec;
	import->began = status.stx_mask & STATX_BTIME
				? status.stx_btime.tv_sec * SECOND + status.stx_btime.tv_nsec
				: UINT64_MAX;
	import->began = MIN(import->began, import->ended);
	machine_set_date(import->recording, import->began);
	reducer_begin_at(import->reducer, 0, import->began);
}

static void import_free(struct perf_import *import)
{
	for_each(event, &import->events)
		g_free(event->name);
	array_free(&import->events);
	g_hash_table_unref(import->events_by_id);
	g_hash_table_unref(import->build_ids);
	perf_decoded_free(&import->decoded);
	table_free(&import->counts);
	for_each(part, &import->parts) {
		g_free(part->path);
		g_mapped_file_unref(part->file);
		ZSTD_freeDCtx(part->expander);
		array_free(&part->expanded);
	}
	array_free(&import->parts);
	reducer_free(import->reducer);
}

/* Gives the unwinder the jitdumps that are still to be found. */
static void find_jitdump(void *context, const struct record *record, struct program *program)
{
	const struct perf_import *import = context;
	const struct run_info *run = &import->recording->info;
	uint32_t pid;

	if (record->type != RECORD_MAP || !record->name || !is_jitdump_path(record->name, &pid) ||
	    pid != record->pid)
		return;

	AUTO_CLOSE int fd = jit_file_open(run, import->search, record->name);

	if (fd >= 0)
		program->jit_frames = jit_frames_open(fd, !run->other_clock, program->jit_frames);
}

struct recording *perf_data_read(const char *path, unsigned keep, const struct search_paths *search,
				 perf_data_namer *name, void *context, GError **error)
{
	MANY_FILES;
	g_autofree char *header = header_path(path);
	g_autoptr(recording_t) recording = recording_new();
	struct perf_import import = {
		.recording = recording,
		.reducer = reducer_new(recording, 0, false),
		.events_by_id = g_hash_table_new(NULL, NULL),
		.build_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						   (GDestroyNotify)g_bytes_unref),
		.search = search,
		.keeps_stacks = keep & PERF_DATA_STACKS,
	};
	AUTO_CLOSE int fd = open_seekable(header);

	reducer_keep_paths(import.reducer, LONGEST_PATH);

	bool read = add_part(&import, header, fd, error);

	recording->info.imported = true;
	reducer_search(import.reducer, search);
	reducer_observe(import.reducer, find_jitdump, &import);
	read_times(&import, fd);
	recording->info.source = RUN_PERF;
	read = read &&
	       writer_begin_in_memory(recording, path,
				      keep & PERF_DATA_TIMES ? KEEP_SAMPLES : KEEP_TOTALS, error) &&
	       import_file(&import, error);

	g_autofree int *files = reducer_module_files(import.reducer);

	read = read && name(context, recording, files, error) && writer_finish(recording, error);
	import_free(&import);
	return read ? g_steal_pointer(&recording) : NULL;
}
