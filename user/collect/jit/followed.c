#include "collect/jit/followed.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "system/file.h"
#include "system/host.h"

/* A file's time may lag the clock by a scheduler tick. */
#define FILE_TIME_LAG (10 * MILLISECOND)

enum { MOST_COPIED_BYTES = 1 << 20, MENTION_BYTES = 4096 };

/* With no contents. */
static struct file_copy examine(int fd, uint64_t *size)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	*size = status.st_size;

	uint64_t modified = timespec_ns(status.st_mtim), now = clock_now();
	int64_t age = clock_read(CLOCK_REALTIME) - modified - FILE_TIME_LAG;

	return (struct file_copy){ .modified = modified,
				   .written_by = now - CLAMP(age, 0, (int64_t)now) };
}

bool followed_find(struct followed *file, int directory, const char *name, uid_t owner,
		   uint64_t since)
{
	if (file->name)
		return true;

	int fd = guarded_open(directory, name, owner);
	uint64_t size;

	file->refused = fd < 0 && (errno == EPERM || errno == EACCES);
	if (fd >= 0 && examine(fd, &size).written_by < since)
		file_close(&fd);
	if (fd >= 0)
		*file = (struct followed){ .name = g_strdup(name),
					   .directory = fcntl(directory, F_DUPFD_CLOEXEC, 0),
					   .fd = fd };
	return fd >= 0;
}

bool followed_mentions(const struct followed *file, const char *text)
{
	g_autoptr(GBytes) start = file->name ? guarded_read(file->fd, MENTION_BYTES) : NULL;

	return start &&
	       memmem(g_bytes_get_data(start, NULL), g_bytes_get_size(start), text, strlen(text));
}

void followed_adopt(struct followed *file)
{
	if (!file->name || file->is_ours)
		return;
	guarded_remove(file->directory, file->name, file->fd);
	file->is_ours = true;
}

void followed_remove_remade(const struct followed *file, uid_t owner)
{
	AUTO_CLOSE int fd =
		file->name && file->is_ours ? guarded_open(file->directory, file->name, owner) : -1;

	if (fd >= 0)
		guarded_remove(file->directory, file->name, fd);
}

/* The times are read after the contents, so that they cover them. */
static struct file_copy take_copy(int fd)
{
	GBytes *contents = guarded_read(fd, MOST_SIDE_FILE_BYTES);
	uint64_t size;
	struct file_copy copy = examine(fd, &size);

	copy.contents = contents;
	return copy;
}

void followed_refresh(struct followed *file)
{
	uint64_t size;

	if (!file->name || file->is_ours ||
	    examine(file->fd, &size).modified == file->copies[0].modified || !size ||
	    size > MOST_COPIED_BYTES)
		return;
	g_bytes_unref(file->copies[KEPT_COPIES - 1].contents);
	memmove(file->copies + 1, file->copies, (KEPT_COPIES - 1) * sizeof(*file->copies));
	file->copies[0] = take_copy(file->fd);
}

uint64_t followed_size(const struct followed *file)
{
	uint64_t size;

	examine(file->fd, &size);
	return MIN(size, MOST_SIDE_FILE_BYTES);
}

/* A file that is being truncated is empty a moment before its time changes. */
static bool is_of_time(struct file_copy copy, uint64_t time)
{
	return copy.contents && g_bytes_get_size(copy.contents) && copy.written_by <= time;
}

struct file_copy followed_contents(struct followed *file, uint64_t time)
{
	if (!file->name)
		return (struct file_copy){ 0 };
	/* A build may run thousands of runtimes, so ours are left to the page cache. */
	if (file->is_ours) {
		g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(file->fd, FALSE, NULL);

		return (struct file_copy){ .contents = mapped ? g_mapped_file_get_bytes(mapped)
							      : NULL };
	}

	struct file_copy latest = take_copy(file->fd);

	if (is_of_time(latest, time))
		return latest;
	g_bytes_unref(latest.contents);
	for (size_t i = 0; i < G_N_ELEMENTS(file->copies); i++) {
		struct file_copy copy = file->copies[i];

		if (is_of_time(copy, time)) {
			g_bytes_ref(copy.contents);
			return copy;
		}
	}
	return (struct file_copy){ 0 };
}

void followed_close(struct followed *file)
{
	if (!file->name)
		return;
	g_clear_pointer(&file->name, g_free);
	file_close(&file->directory);
	file_close(&file->fd);
	for (size_t i = 0; i < G_N_ELEMENTS(file->copies); i++)
		g_bytes_unref(file->copies[i].contents);
}
