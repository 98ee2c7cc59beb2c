/* Cleaning and resolving paths. */
#include <criterion/criterion.h>

#include "base/path.h"

Test(path, clean)
{
	static const char *const rows[][2] = { { "/", "/" },
					       { "//a//b/", "/a/b" },
					       { "/a/./b/..", "/a" },
					       { "/../..", "/" },
					       { "/a/..b/.c", "/a/..b/.c" } };
	char path[32];

	for (size_t i = 0; i < COUNT(rows); i++) {
		snprintf(path, sizeof(path), "%s", rows[i][0]);
		path_clean(path);
		cr_expect_str_eq(path, rows[i][1]);
	}
}

Test(path, below_goes_by_whole_names)
{
	cr_expect_str_eq(path_below("/a/b", "/a"), "/b");
	cr_expect_str_eq(path_below("/a", "/a"), "");
	cr_expect_str_eq(path_below("/a", "/"), "/a");
	cr_expect_null(path_below("/ab", "/a"));
}

Test(path, resolving_names_each_link_on_the_way)
{
	char dir[] = "/tmp/sbx-unit-XXXXXX", path[64];
	auto_resolved found;

	cr_assert(mkdtemp(dir) && chdir(dir) == 0);
	cr_assert(symlink("second/x", "first") == 0 && symlink("/usr", "second") == 0);
	snprintf(path, sizeof(path), "%s/first", dir);
	cr_expect_eq(path_resolve(path, &found), 0);
	cr_expect_str_eq(found.path, "/usr/x");
	cr_expect_eq(found.status.st_mode, 0);
	cr_expect_eq(strings_count(&found.symlinks), 2);
	cr_expect(strings_hold(&found.symlinks, path));
	cr_assert(unlink("first") == 0 && unlink("second") == 0 && rmdir(dir) == 0);
}
