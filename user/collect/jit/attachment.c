#include "collect/jit/attachment.h"

#include <sys/eventfd.h>

#include "base/file.h"
#include "base/rights.h"

static void *converse(void *context)
{
	struct attachment *attachment = context;
	AS_ROOT;

	return (void *)attachment->run(attachment);
}

struct attachment *attachment_begin(attach_function *run, const struct host *host)
{
	struct attachment *attachment = g_new(struct attachment, 1);

	*attachment = (struct attachment){ host, eventfd(0, EFD_CLOEXEC), .run = run };
	if (attachment->ending >= 0)
		attachment->thread = g_thread_try_new("sep-attach", converse, attachment, NULL);
	return attachment;
}

void attachment_ask_to_end(struct attachment *attachment)
{
	eventfd_write(attachment->ending, 1);
}

const char *attachment_end(struct attachment *attachment, side_file_list *files)
{
	attachment_ask_to_end(attachment);

	const char *problem = attachment->thread ? g_thread_join(attachment->thread)
						 : "no thread could be started";

	*files = attachment->files;
	file_close(&attachment->ending);
	g_free(attachment);
	return problem;
}

void attachment_keep(struct attachment *attachment, enum side_kind kind, GBytes *contents,
		     uint64_t time)
{
	side_files_add(&attachment->files, &(struct side_file){ .kind = kind,
								.contents = contents,
								.time = time,
								.until = UINT64_MAX,
								.root = attachment->host->root });
	g_bytes_unref(contents);
}
