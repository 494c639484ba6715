/* Without openat2, a path must lead where it leads with it: never out of the root. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../programs/as_old_linux.h"
#include "system/file.h"
#include "system/older_linux.h"

enum { ENTRIES = 400, PATHS = 5000 };

static char *random_path(GRand *random)
{
	static const char *const names[] = { "a", "b", "c", "tmp", "..", ".", "" };
	GString *path = g_string_new(NULL);

	for (int left = g_rand_int_range(random, 1, 6); left--;)
		g_string_append_printf(path, left ? "%s/" : "%s",
				       names[g_rand_int_range(random, 0, G_N_ELEMENTS(names))]);
	return g_string_free(path, false);
}

/* The inode that it leads to, or minus the error. */
static int64_t destination(int root, const char *path)
{
	AUTO_CLOSE int fd = open_in_root(root, path);
	struct stat status;

	/* openat2 gives up if anything on the machine is renamed or mounted meanwhile. */
	while (fd < 0 && errno == EAGAIN)
		fd = open_in_root(root, path);
	return fd < 0 || fstat(fd, &status) ? -errno : (int64_t)status.st_ino;
}

static void add_entry(int root, GRand *random)
{
	g_autofree char *parent = random_path(random), *target = random_path(random);
	const char name[] = { (char)g_rand_int_range(random, 'a', 'd'), 0 };
	AUTO_CLOSE int directory = open_in_root(root, parent);
	int kind = g_rand_int_range(random, 0, 5);

	if (kind < 2)
		(void)!symlinkat(target, directory, name);
	else if (kind < 4)
		mkdirat(directory, name, 0700);
	else
		mknodat(directory, name, S_IFREG | 0600, 0);
}

static void paths_lead_to_the_same_places(void **state)
{
	g_autofree char *top = g_dir_make_tmp(NULL, NULL);
	g_autofree char *remove = g_strconcat("rm -rf ", top, NULL);
	g_autoptr(GRand) random = g_rand_new_with_seed(418);
	AUTO_CLOSE int root = open(top, O_PATH);
	static char *paths[PATHS];
	static int64_t expected[PATHS];
	int found = 0;

	mkdirat(root, "a", 0700);
	assert_false(symlinkat("/../tmp/..", root, "a/a") || symlinkat("../../b", root, "a/b") ||
		     symlinkat("/a", root, "b") || symlinkat("tmp", root, "a/tmp"));
	for (int i = 0; i < ENTRIES; i++)
		add_entry(root, random);
	for (int i = 0; i < PATHS; i++) {
		paths[i] = random_path(random);
		expected[i] = destination(root, paths[i]);
		found += expected[i] > 0;
	}
	assert_in_range(found, PATHS / 10, PATHS * 9 / 10);
	assert_true(become_old_linux());
	for (int i = 0; i < PATHS; i++) {
		if (destination(root, paths[i]) != expected[i])
			fail_msg("%s leads elsewhere", paths[i]);
		g_free(paths[i]);
	}
	assert_true(g_spawn_command_line_sync(remove, NULL, NULL, NULL, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(paths_lead_to_the_same_places) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
