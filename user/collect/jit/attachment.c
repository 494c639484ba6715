#include "collect/jit/attachment.h"

#include <sys/eventfd.h>

#include "system/file.h"
#include "system/host.h"
#include "system/rights.h"

struct attached_file {
	enum side_kind kind;
	uint64_t time;
	GByteArray *bytes;
};

static void *converse(void *context)
{
	struct attachment *attachment = context;
	AS_ROOT;

	return (void *)attachment->run(attachment);
}

struct attachment *attachment_begin(attach_function *run, const struct host *host)
{
	struct attachment *attachment = g_new(struct attachment, 1);

	*attachment =
		(struct attachment){ .host = host, .ending = eventfd(0, EFD_CLOEXEC), .run = run };
	pthread_mutex_init(&attachment->lock, NULL);
	if (attachment->ending >= 0)
		attachment->thread = g_thread_try_new("sep-attach", converse, attachment, NULL);
	return attachment;
}

void attachment_ask_to_end(struct attachment *attachment)
{
	eventfd_write(attachment->ending, 1);
}

static struct side_file describe(const struct attachment *attachment,
				 const struct attached_file *file, uint32_t module)
{
	return (struct side_file){ .module = module,
				   .kind = file->kind,
				   .time = file->time,
				   .until = UINT64_MAX,
				   .root = attachment->host->root,
				   .author = attachment->host->user };
}

const char *attachment_end(struct attachment *attachment, uint32_t module, side_file_list *files)
{
	if (!attachment)
		return NULL;
	attachment_ask_to_end(attachment);

	const char *problem = attachment->thread ? g_thread_join(attachment->thread)
						 : "no thread could be started";

	for_each(file, &attachment->files) {
		struct side_file whole = describe(attachment, file, module);

		whole.contents = g_byte_array_free_to_bytes(file->bytes);
		if (files && g_bytes_get_size(whole.contents))
			side_files_add(files, &whole);
		g_bytes_unref(whole.contents);
	}
	array_free(&attachment->files);
	pthread_mutex_destroy(&attachment->lock);
	file_close(&attachment->ending);
	g_free(attachment);
	return problem;
}

void attachment_save(struct attachment *attachment, uint32_t module, uint64_t first_key,
		     const struct side_store *store)
{
	pthread_mutex_lock(&attachment->lock);
	for (uint32_t i = 0; i < attachment->files.count; i++) {
		const struct attached_file *file = &attachment->files.items[i];
		struct side_file use = describe(attachment, file, module);

		if (file->kind == SIDE_MEMORY)
			continue;
		side_store_use(store, first_key + i, &use);
		side_store_bytes(store, first_key + i, file->bytes->data, file->bytes->len);
	}
	pthread_mutex_unlock(&attachment->lock);
}

uint32_t attachment_add_file(struct attachment *attachment, enum side_kind kind, uint64_t time)
{
	pthread_mutex_lock(&attachment->lock);
	array_push(&attachment->files, (struct attached_file){ kind, time, g_byte_array_new() });
	pthread_mutex_unlock(&attachment->lock);
	return attachment->files.count - 1;
}

bool attachment_append(struct attachment *attachment, uint32_t file, const void *bytes, size_t size)
{
	GByteArray *all = attachment->files.items[file].bytes;

	pthread_mutex_lock(&attachment->lock);
	g_byte_array_append(all, bytes, size);
	pthread_mutex_unlock(&attachment->lock);
	return all->len < MOST_SIDE_FILE_BYTES;
}
