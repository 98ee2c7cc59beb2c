/* File operations. */
#include "library.h"

static int put(struct sbx_sandbox *box, const char *path, const char *text)
{
	return sbx_file_write(box, path, text, strlen(text), 0, &error);
}

static bool says(struct sbx_sandbox *box, const char *path, const char *wanted)
{
	size_t size;
	char *text = sbx_file_read(box, path, 4096, &size, &error);
	bool same = text && size == strlen(wanted) && !strcmp(text, wanted);

	free(text);
	return same;
}

static uint32_t mode_of(struct sbx_sandbox *box, const char *path)
{
	struct sbx_entry entry;

	return sbx_file_stat(box, path, &entry, &error) < 0 ? 0 : entry.mode;
}

static int stop_at_first(__attribute__((unused)) const struct sbx_entry *entry, void *count)
{
	++*(int *)count;
	return 7;
}

static int tally(const struct sbx_entry *entry, void *seen)
{
	if (!strcmp(entry->name, "file") && S_ISREG(entry->mode) && entry->size == 3)
		*(int *)seen += 1;
	else if (!strcmp(entry->name, "link") && entry->link && !strcmp(entry->link, "file"))
		*(int *)seen += 10;
	else if (!strcmp(entry->name, "sub") && S_ISDIR(entry->mode) && !entry->link)
		*(int *)seen += 100;
	else
		*(int *)seen += 1000;
	return 0;
}

CASE(files_are_shared_with_commands)
{
	CHECK(put(box, "a/b/file", "one") == 0 && put(box, "/tmp/empty", "") == 0);
	CHECK(prints(box, "cat a/b/file /tmp/empty; printf two >>a/b/file", "one"));
	CHECK(says(box, "a/b/file", "onetwo") && says(box, "/tmp/empty", ""));
	CHECK(holds(sbx_file_read(box, "a/b/file", 6, NULL, &error), "onetwo"));
	FAILS(!sbx_file_read(box, "a/b/file", 5, NULL, &error), EFBIG);
	FAILS(!says(box, "absent", ""), ENOENT);
	FAILS(!says(box, "a", ""), EISDIR);
	FAILS(put(box, "a", "") < 0, EISDIR);
	FAILS(put(box, "a/b/file/below", "") < 0, ENOTDIR);
	FAILS(put(box, "", "") < 0, ENOENT);
}

CASE(a_mode_is_set_or_kept_and_is_never_set_id)
{
	const char script[] = "#!/bin/sh\necho ran";

	CHECK(put(box, "tool", "") == 0 && mode_of(box, "tool") == (S_IFREG | 0644));
	CHECK(sbx_file_write(box, "tool", "", 0, 06750, &error) == 0);
	CHECK(put(box, "tool", script) == 0 && mode_of(box, "tool") == (S_IFREG | 0750));
	CHECK(prints(box, "./tool", "ran\n"));
}

CASE(a_write_is_atomic)
{
	static char block[256 << 10];
	struct sbx_command *reader;

	memset(block, 'a', sizeof(block));
	CHECK(sbx_file_write(box, "file", block, sizeof(block), 0, &error) == 0);
	reader = start(box, shell("echo ready; until [ -e stop ]; do tr -s ab <file; "
				  "wc -c <file; done | grep -v '^[ab]262144$'"));
	await_output(reader, "ready\n");
	for (int round = 0; round < 200; round++) {
		memset(block, 'a' + round % 2, sizeof(block));
		CHECK(sbx_file_write(box, "file", block, sizeof(block), 0, &error) == 0);
	}
	CHECK(put(box, "stop", "") == 0 && gave(finish(reader), 1, "ready\n"));
	CHECK(prints(box, "ls -A", "file\nstop\n"));
}

CASE(a_folder_is_listed)
{
	struct sbx_entry entry;
	int seen = 0, count = 0;

	CHECK(sbx_file_make_folder(box, "top/sub", &error) == 0);
	CHECK(sbx_file_make_folder(box, "top/sub/", &error) == 0);
	CHECK(put(box, "top/file", "abc") == 0 && prints(box, "touch -d @12.5 top/file", ""));
	CHECK(sbx_file_make_link(box, "top/link", "file", &error) == 0);
	CHECK(sbx_file_list(box, "top", tally, &seen, &error) == 0 && seen == 111);
	CHECK(sbx_file_list(box, "top", stop_at_first, &count, &error) == 7 && count == 1);
	CHECK(sbx_file_stat(box, "top/file", &entry, &error) == 0);
	CHECK(entry.size == 3 && entry.modified_ns == 12500000000);
	CHECK(S_ISLNK(mode_of(box, "top/link")));
	FAILS(sbx_file_list(box, "top/file", tally, &seen, &error) < 0, ENOTDIR);
	FAILS(sbx_file_make_folder(box, "top/file", &error) < 0, EEXIST);
}

CASE(files_move_also_between_mounts)
{
	CHECK(sbx_file_write(box, "a/file", "text", 4, 0700, &error) == 0);
	CHECK(sbx_file_move(box, "a", "b", &error) == 0);
	CHECK(sbx_file_move(box, "b/file", "/tmp/file", &error) == 0);
	CHECK(says(box, "/tmp/file", "text") && mode_of(box, "/tmp/file") == (S_IFREG | 0700));
	CHECK(!mode_of(box, "b/file") && !mode_of(box, "a"));
	FAILS(sbx_file_move(box, "b", "/tmp/b", &error) < 0, EXDEV);
	FAILS(sbx_file_move(box, "absent", "c", &error) < 0, ENOENT);
}

CASE(a_tree_is_removed_without_following_links)
{
	CHECK(prints(
		box,
		"mkdir -p kept /tmp/tree/a/b; echo >kept/file; ln -s $PWD/kept /tmp/tree/link; "
		"ln -s kept link; cd /tmp/tree/a/b; touch {1..5000}",
		""));
	FAILS(sbx_file_remove(box, "/tmp/tree", false, &error) < 0, ENOTEMPTY);
	CHECK(sbx_file_remove(box, "/tmp/tree", true, &error) == 0 && !mode_of(box, "/tmp/tree"));
	CHECK(sbx_file_remove(box, "link/", true, &error) == 0 && !mode_of(box, "link"));
	FAILS(sbx_file_remove(box, ".", true, &error) < 0, EINVAL);
	FAILS(sbx_file_remove(box, "kept/..", true, &error) < 0, EINVAL);
	FAILS(sbx_file_remove(box, "absent", true, &error) < 0, ENOENT);
	CHECK(says(box, "kept/file", "\n"));
}

CASE(nothing_changes_a_read_only_workspace)
{
	struct sbx_sandbox *viewer = create_with(LIST("workspace.mode", "ro"));

	CHECK(put(box, "file", "old") == 0 && says(viewer, "file", "old"));
	FAILS(put(viewer, "file", "new") < 0, EROFS);
	FAILS(sbx_file_make_folder(viewer, "new", &error) < 0, EROFS);
	FAILS(sbx_file_make_link(viewer, "new", "file", &error) < 0, EROFS);
	FAILS(sbx_file_move(viewer, "file", "new", &error) < 0, EROFS);
	FAILS(sbx_file_remove(viewer, "file", true, &error) < 0, EROFS);

	int fd = sbx_file_open(viewer, "file", &error);

	CHECK(fd >= 0 && (fcntl(fd, F_GETFD) & FD_CLOEXEC) && write(fd, "x", 1) < 0);
	CHECK(prints(box, "ls -A; cat file", "file\nold"));
	close(fd);
	sbx_sandbox_free(viewer);
}

CASE(no_operation_follows_a_link_out_of_the_sandbox)
{
	const char *const *paths = LIST("out/canary", "../private/canary", "inside/canary");
	int count = 0;

	CHECK(mkdir("../private", 0755) == 0 && close(creat("../private/canary", 0644)) == 0);
	CHECK(prints(box, "ln -s ../private out; mkdir real; touch real/canary; ln -s real inside",
		     ""));
	for (int i = 0; paths[i]; i++) {
		bool fair = i == 2;

		CHECK((mode_of(box, paths[i]) != 0) == fair && says(box, paths[i], "") == fair);
		CHECK((sbx_file_move(box, paths[i], "moved", &error) == 0) == fair);
		CHECK(!fair || put(box, paths[i], "") == 0);
		CHECK((sbx_file_remove(box, paths[i], true, &error) == 0) == fair);
	}
	FAILS(sbx_file_list(box, "out", stop_at_first, &count, &error) < 0, ENOENT);
	CHECK(access("../private/canary", F_OK) == 0);
}

/* It is init that opens files, and no command can reach what init holds open. */
CASE(inits_own_descriptors_are_out_of_reach)
{
	char path[64];
	int count = 0;

	CHECK(sbx_file_list(box, "/", stop_at_first, &count, &error) == 7);
	FAILS(sbx_file_list(box, "/proc/self/fd", stop_at_first, &count, &error) < 0, EACCES);
	for (int fd = 0; fd < 64; fd++) {
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		CHECK(sbx_file_open(box, path, &error) < 0);
		CHECK(sbx_file_list(box, path, stop_at_first, &count, &error) < 0);
		snprintf(path, sizeof(path), "/proc/self/fd/%d/new", fd);
		CHECK(put(box, path, "") < 0);
	}
}

CASE(a_large_file_takes_constant_memory)
{
	const off_t size = getenv("SBX_TEST_ALL") ? (2LL << 30) + 1 : 96 << 20;
	int source = open("../source", O_RDWR | O_CREAT, 0600);
	int back = open("../back", O_RDWR | O_CREAT, 0600);
	struct rusage before, after;
	char last = 0;

	CHECK(pwrite(source, "z", 1, size - 1) == 1 && getrusage(RUSAGE_SELF, &before) == 0);
	CHECK(sbx_file_upload(box, "large", source, 0, &error) == 0);
	CHECK(sbx_file_download(box, "large", back, &error) == 0);
	CHECK(lseek(back, 0, SEEK_END) == size && pread(back, &last, 1, size - 1) == 1);
	CHECK(last == 'z' && getrusage(RUSAGE_SELF, &after) == 0);
	CHECK(after.ru_maxrss - before.ru_maxrss < 16 << 10);
	close(source);
	close(back);
}

CASE(a_download_to_a_closed_pipe_is_an_error_and_no_signal)
{
	int ends[2];

	CHECK(put(box, "file", "text") == 0 && pipe(ends) == 0);
	CHECK(sbx_file_download(box, "file", ends[1], &error) == 0);
	close(ends[0]);
	FAILS(sbx_file_download(box, "file", ends[1], &error) < 0, EPIPE);
	close(ends[1]);
}
