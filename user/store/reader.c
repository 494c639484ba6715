/* Opens a recording: loads and checks its tables, and finds its samples. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/storage.h"
#include "store/writer.h"

/* A small file cannot ask for much memory: real tables expand a few dozen times at most. */
enum { MOST_EXPANSION = 1024, FREE_EXPANSION = 64 << 20 };

struct reader {
	struct recording *recording;
	struct storage *storage;
	uint64_t allowance; /* the bytes that tables may still take */
	uint64_t first_damage;
	struct side_reader side;
	bool ended, without_code;
};

static bool spend(struct reader *reader, uint64_t bytes)
{
	if (bytes > reader->allowance)
		return false;
	reader->allowance -= bytes;
	return true;
}

static bool load_facts(struct recording *recording, struct cursor payload)
{
	g_autoptr(json_t) facts =
		json_loadb((const char *)payload.at, cursor_left(&payload), 0, NULL);

	if (!json_is_object(facts))
		return false;
	run_info_from_json(&recording->info, facts);
	return true;
}

static bool load_strings(struct reader *reader, uint32_t count, struct cursor payload)
{
	if (!spend(reader, cursor_left(&payload) + count * sizeof(char *)))
		return false;
	while (count-- && !payload.overrun)
		pool_append(&reader->recording->strings, cursor_string(&payload));
	return !payload.overrun;
}

static bool load_rows(struct reader *reader, enum chunk_kind kind, uint32_t count,
		      struct cursor payload)
{
	const struct schema *schema = schema_of(kind);
	struct any_array *array = kind == CHUNK_TOTALS ? (void *)&reader->storage->totals
						       : schema_array(reader->recording, kind);
	size_t needed = (size_t)array->count + count;

	if (!count || !spend(reader, count * schema->row_size))
		return false;
	if (needed > array->capacity)
		array->items = array_grow(array->items, &array->capacity, needed, schema->row_size);

	void *rows = array->items + array->count * schema->row_size;

	if (!columns_decode(schema, payload, rows, count) ||
	    !schema_check_rows(reader->recording, kind, rows, count))
		return false;
	array->count = needed;
	return true;
}

static bool load_chunk(struct reader *reader, const struct chunk *chunk)
{
	struct recording *recording = reader->recording;
	enum chunk_kind kind = chunk->header.kind;
	struct cursor payload;

	if (kind == CHUNK_SAMPLES) {
		/* Nothing refers to samples, so those after a damaged chunk are still good. */
		if (chunk_verify(&reader->storage->file, chunk))
			array_push(&reader->storage->sample_chunks, *chunk);
		else if (!reader->first_damage)
			reader->first_damage = chunk->offset;
		return true;
	}
	if (reader->without_code && (kind == CHUNK_CODE || kind == CHUNK_LINES ||
				     (kind >= CHUNK_BRANCHES && kind <= CHUNK_RANGE_COUNTS)))
		return chunk_verify(&reader->storage->file, chunk);
	if (!chunk_read(&reader->storage->file, chunk, &payload))
		return false;
	switch (kind) {
	case CHUNK_FACTS:
		return load_facts(recording, payload);
	case CHUNK_STRINGS:
		return load_strings(reader, chunk->header.rows, payload);
	case CHUNK_SIDE_BYTES:
		return spend(reader, cursor_left(&payload)) &&
		       side_reader_take_bytes(&reader->side, payload);
	case CHUNK_SIDE_USE:
		return side_reader_take_use(&reader->side, payload);
	case CHUNK_NAMES_END:
		return recording->named = true;
	case CHUNK_END:
		return reader->ended = true;
	default:
		return !schema_of(kind)->fields ||
		       load_rows(reader, kind, chunk->header.rows, payload);
	}
}

static bool check_header(const struct recording *recording, GError **error)
{
	struct chunk_file *file = &recording->storage->file;
	struct file_header header;
	struct stat status;

	if (fstat(file->fd, &status) || !S_ISREG(status.st_mode))
		return fail(error, "%s is not a regular file; name a recording, such as r000.sep",
			    recording->path);
	file->size = status.st_size;
	if (pread(file->fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.magic, FORMAT_MAGIC, sizeof(header.magic)))
		return fail(
			error,
			"%s is neither a recording nor a perf.data: it has no whole header at offset 0",
			recording->path);
	if (header.version != FORMAT_VERSION)
		return fail(
			error,
			"%s has format %u (at offset 8), and this sepctl reads format %d; use a newer one",
			recording->path, header.version, FORMAT_VERSION);
	return true;
}

static void account_for_damage(struct reader *reader)
{
	struct recording *recording = reader->recording;

	if (reader->first_damage)
		note_add(recording, "incomplete",
			 "%s is damaged or cut short at offset %" PRIu64
			 "; only its whole chunks are shown.",
			 recording->path, reader->first_damage);
	else if (!reader->ended)
		note_add(
			recording, "incomplete",
			"%s is unfinished: its collector was killed or is still running, or the file was cut. It shows what had been written.",
			recording->path);
	recording->info.incomplete |= reader->first_damage || !reader->ended;
	reader->storage->has_totals = !recording->info.incomplete && reader->storage->totals.count;
}

static bool load(struct recording *recording, bool without_code, GError **error)
{
	struct chunk_file *file = &recording->storage->file;
	struct reader reader = { .recording = recording,
				 .storage = recording->storage,
				 .allowance = FREE_EXPANSION + file->size * MOST_EXPANSION,
				 .without_code = without_code };
	uint64_t offset = sizeof(struct file_header);

	for (struct chunk chunk; offset < file->size && !reader.ended; offset = chunk_end(&chunk)) {
		if (!chunk_read_header(file, offset, &chunk) || !load_chunk(&reader, &chunk)) {
			reader.first_damage = reader.first_damage ?: offset;
			break;
		}
	}
	file->size = MIN(file->size, offset); /* a rewrite copies nothing from past the damage */
	if (!side_reader_finish(&reader.side, recording))
		note_add(
			recording, "jit",
			"This unfinished recording had no room for all that runtimes announced. Newer JIT code has no names, or those of the code that was at its address before.");
	if (!recording->info.stored)
		return fail(error,
			    "%s is damaged or cut short at offset %" PRIu64
			    ", before anything that can be shown",
			    recording->path, offset);
	if (without_code)
		for_each(body, &recording->names.bodies)
			body->code = body->code_size = body->first_line = body->line_count = 0;
	if (!recording->named || !schema_names_are_sound(recording))
		recording_forget_names(recording);
	account_for_damage(&reader);
	return true;
}

static struct recording *open_file(const char *path, bool without_code, GError **error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0) {
		error_set_from_errno(error, "cannot open %s", path);
		return NULL;
	}

	g_autoptr(recording_t) recording = recording_new();

	recording->path = g_strdup(path);
	recording->storage = storage_new(fd);
	return check_header(recording, error) && load(recording, without_code, error)
		       ? g_steal_pointer(&recording)
		       : NULL;
}

struct recording *recording_open(const char *path, GError **error)
{
	return open_file(path, false, error);
}

/* With the code, a report on a run of Python takes 55% more instructions. */
struct recording *recording_open_without_code(const char *path, GError **error)
{
	struct recording *recording = open_file(path, true, error);

	if (!recording || recording->named)
		return recording;
	/* It will have to be named, and that takes its paths. */
	recording_free(recording);
	return open_file(path, false, error);
}
