#include "store/side_file.h"

#include <fcntl.h>

#include "system/file.h"

void side_files_add(side_file_list *list, const struct side_file *file)
{
	if (!file->contents)
		return;
	array_push(list, *file);
	g_bytes_ref(file->contents);
	array_last(list)->root =
		file->kind == SIDE_NETTRACE ? fcntl(file->root, F_DUPFD_CLOEXEC, 0) : -1;
}

void side_files_free(side_file_list *list)
{
	for_each(file, list) {
		g_bytes_unref(file->contents);
		file_close(&file->root);
	}
	array_free(list);
}
