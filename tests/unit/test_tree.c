/* Removing and copying hostile trees, as an ordinary user, to whom modes matter. */
#include <criterion/criterion.h>
#include <seccomp.h>
#include <sys/resource.h>
#include <sys/xattr.h>

#include "base/copy.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/tree.h"

enum { NOBODY = 65534 };

static char scratch[] = "/tmp/sbx-unit-XXXXXX";

static void enter(void)
{
	cr_assert(geteuid() != 0 || (setegid(NOBODY) == 0 && seteuid(NOBODY) == 0));
	cr_assert(mkdtemp(scratch) && chdir(scratch) == 0 && mkdir("tree", 0700) == 0);
}

static void leave(void)
{
	tree_remove(AT_FDCWD, scratch);
}

TestSuite(tree, .init = enter, .fini = leave);

static void make_file(const char *path, mode_t mode)
{
	auto_fd file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);

	cr_assert(write(file, "text", 4) == 4 && fchmod(file, mode) == 0);
}

/* All zero if it is not there. */
static struct stat status_of(const char *path)
{
	struct stat status = { 0 };

	lstat(path, &status);
	return status;
}

static void make_chain(int depth, mode_t mode)
{
	int dir = open("tree", O_RDONLY);

	while (depth-- > 0) {
		auto_fd parent = dir;

		cr_assert(mkdirat(parent, "d", 0700) == 0);
		dir = openat(parent, "d", O_RDONLY);
		cr_assert(symlinkat(scratch, parent, "out") == 0 && fchmod(parent, mode) == 0);
	}
	close(dir);
}

static int error_of_copy(void)
{
	struct sbx_error err;

	return copy_tree(AT_FDCWD, "tree", AT_FDCWD, "copy", COPY_EXACT, &err) < 0 ? err.code : 0;
}

Test(tree, links_that_lead_out_are_not_followed)
{
	char text[16] = "";

	cr_assert(mkdir("outside", 0700) == 0);
	make_file("outside/file", 0400);
	cr_assert(chmod("outside", 0500) == 0 && symlink("../outside", "tree/directory") == 0);
	cr_assert(symlink("../outside/file", "tree/file") == 0 && symlink("outside", "top") == 0);
	cr_assert_eq(error_of_copy(), 0);
	cr_expect(readlink("copy/directory", text, sizeof(text) - 1) > 0);
	cr_expect_str_eq(text, "../outside");
	cr_expect(tree_remove(AT_FDCWD, "tree") == 0 && tree_remove(AT_FDCWD, "top") == 0);
	cr_expect(!status_of("tree").st_mode && !status_of("top").st_mode);
	cr_expect_eq(status_of("outside").st_mode, S_IFDIR | 0500);
	cr_expect_eq(status_of("outside/file").st_mode, S_IFREG | 0400);
}

Test(tree, what_has_mode_000_is_removed)
{
	cr_assert(mkdir("tree/shut", 0700) == 0);
	make_file("tree/shut/file", 0);
	cr_assert(chmod("tree/shut", 0) == 0 && chmod("tree", 0) == 0);
	cr_expect_eq(tree_remove(AT_FDCWD, "tree"), 0);
	cr_expect_eq(status_of("tree").st_mode, 0);
	cr_expect_eq(tree_remove(AT_FDCWD, "tree"), 0);
}

Test(tree, thousands_of_levels_are_removed_with_few_descriptors)
{
	make_chain(3000, 0);
	cr_assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }) == 0);
	cr_expect_eq(tree_remove(AT_FDCWD, "tree"), 0);
	cr_expect_eq(status_of("tree").st_mode, 0);
}

Test(tree, a_name_that_removal_wants_for_itself_is_no_obstacle)
{
	make_chain(40, 0700);
	cr_assert(rename("tree/d", "tree/deep-1") == 0 && mkdir("tree/deep-2", 0) == 0);
	cr_expect_eq(tree_remove(AT_FDCWD, "tree"), 0);
	cr_expect_eq(status_of("tree").st_mode, 0);
}

Test(tree, a_copy_of_thousands_of_levels_is_refused)
{
	struct rlimit files;

	cr_assert(getrlimit(RLIMIT_NOFILE, &files) == 0);
	files.rlim_cur = files.rlim_max;
	cr_assert(setrlimit(RLIMIT_NOFILE, &files) == 0);
	make_chain(2000, 0700);
	cr_expect(error_of_copy() == ELOOP);
}

Test(tree, a_copy_keeps_modes_times_hard_links_and_holes)
{
	const struct timespec times[] = { { 1, 0 }, { 2, 3 } };

	cr_assert(mkdir("tree/sub", 0700) == 0 && mkfifo("tree/pipe", 0600) == 0);
	make_file("tree/sub/file", 0751);
	make_file("tree/holes", 0600);
	cr_assert(link("tree/sub/file", "tree/again") == 0 && chmod("tree/sub", 0500) == 0);
	cr_assert(truncate("tree/holes", 1L << 32) == 0);
	cr_assert(utimensat(AT_FDCWD, "tree/again", times, 0) == 0);
	cr_assert_eq(error_of_copy(), 0);

	struct stat file = status_of("copy/sub/file"), holes = status_of("copy/holes");
	auto_free char *text = file_read(AT_FDCWD, "copy/again", 16);

	cr_expect_str_eq(text, "text");
	cr_expect(file.st_mode == (S_IFREG | 0751) && file.st_mtim.tv_sec == 2);
	cr_expect(file.st_nlink == 2 && file.st_ino == status_of("copy/again").st_ino);
	cr_expect_neq(file.st_ino, status_of("tree/again").st_ino);
	cr_expect(holes.st_size == 1L << 32 && holes.st_blocks < 4096);
	cr_expect_eq(status_of("copy/sub").st_mode, S_IFDIR | 0500);
	cr_expect(S_ISFIFO(status_of("copy/pipe").st_mode));
}

/* On a tmpfs, since ext4 has only one block for a file's attributes. */
Test(tree, a_copy_keeps_many_and_large_attributes)
{
	char dir[] = "/dev/shm/sbx-unit-XXXXXX", name[256], value[5000] = "";
	bool able = true;

	cr_assert(mkdtemp(dir) && chdir(dir) == 0 && mkdir("tree", 0700) == 0);
	for (int i = 0; i < 20; i++) {
		snprintf(name, sizeof(name), "user.%0240d", i);
		able = able && setxattr("tree", name, value, sizeof(value), 0) == 0;
	}
	cr_expect_eq(error_of_copy(), 0);
	cr_expect(!able || getxattr("copy", name, NULL, 0) == sizeof(value));
	cr_expect_eq(listxattr("copy", NULL, 0), listxattr("tree", NULL, 0));
	tree_remove(AT_FDCWD, dir);
	if (!able)
		cr_skip_test("a tmpfs has user attributes only from Linux 6.6");
}

/* The error of a copy during which one call always gives EIO, or 0. */
static int error_of_copy_without(int call)
{
	pid_t child = fork();

	if (child == 0) {
		scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

		if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(EIO), call, 0) || seccomp_load(filter))
			_exit(255);
		_exit(error_of_copy());
	}
	return WEXITSTATUS(process_reap(child));
}

Test(tree, a_copy_fails_if_a_dir_cannot_be_listed)
{
	make_file("tree/file", 0600);
	cr_expect_eq(error_of_copy_without(SCMP_SYS(getdents64)), EIO);
}

Test(tree, a_copy_fails_if_the_data_between_holes_cannot_be_found)
{
	make_file("tree/holes", 0600);
	cr_assert(truncate("tree/holes", 1 << 30) == 0);
	cr_expect_eq(error_of_copy_without(SCMP_SYS(lseek)), EIO);
}

Test(tree, a_copy_fails_if_an_attribute_cannot_be_read)
{
	if (setxattr("tree", "user.overlay.opaque", "y", 1, 0) < 0)
		cr_skip_test("/tmp has no user attributes");
	cr_expect_eq(error_of_copy_without(SCMP_SYS(fgetxattr)), EIO);
}

Test(tree, dirs_are_made_with_their_parents)
{
	make_file("file", 0600);
	cr_expect(tree_make_dirs("a/b/c", 0700) == 0 && tree_make_dirs("a/b", 0700) == 0);
	cr_expect_eq(status_of("a/b/c").st_mode, S_IFDIR | 0700);
	cr_expect(tree_make_dirs("file/a", 0700) < 0 && errno == ENOTDIR);
}
