/* The workspace may be hostile, and the host may be changing it. */
#include "store/changes/start.h"

#include "base/fd.h"
#include "base/path.h"
#include "git/index.h"
#include "git/refs.h"
#include "store/changes/bases.h"

enum { SHA1_BYTES = 20 };

static void add_loose(const char *name, struct buffer value, void *lines)
{
	if (!text_after(value.data, "ref: "))
		buffer_printf(lines, "%.*s L%s\n", (int)strcspn(value.data, "\n"), value.data,
			      name);
}

/* The loose ones first, as git reads them. */
int start_note_refs(const struct registry_entry *entry, const struct buffer *gitdirs)
{
	auto_fd workspace =
		path_open_direct(AT_FDCWD, entry->record.workspace, O_PATH | O_DIRECTORY);
	auto_buffer lines = { 0 };
	char path[PATH_MAX];

	buffer_printf(&lines, "# the refs at the start\n");
	for_each_string(gitdir, gitdirs) {
		print_into(path, "%s/refs", gitdir);
		refs_walk_loose(workspace, path, add_loose, &lines);
		print_into(path, "%s/packed-refs", gitdir);

		auto_packed_refs packed =
			packed_refs_parse(file_load(workspace, path, GITINDEX_MAX_BYTES));

		for_each_item(struct packed_ref, ref, &packed.refs)
			buffer_printf(&lines, "%s P%s/%s\n", ref->id, gitdir, ref->name);
	}
	return lines.failed ? -1 : file_create(entry->dir, STORE_REFS, lines.data, 0600);
}

struct scan {
	const struct record *record;
	struct layer bases;
	const char *prefix;
	int workspace;
	int64_t index_ns;
};

/* git's own test, but a file that is not older than the index could have changed unseen. */
static void check_file(const char *tracked, const struct gitindex_stamp *stamp, void *context)
{
	const struct scan *scan = context;
	const char *path = text_after(tracked, scan->prefix);
	char marked[PATH_MAX + 1];
	struct stat status;

	if (!path)
		return;

	bool exists = fstatat(scan->workspace, path, &status, AT_SYMLINK_NOFOLLOW) == 0;

	if (exists && (uint32_t)status.st_size == stamp->size &&
	    NANOSECONDS(status.st_ctim) == stamp->ctime_ns &&
	    NANOSECONDS(status.st_mtim) == stamp->mtime_ns && stamp->ctime_ns < scan->index_ns)
		return;
	print_into(marked, "/%s", path);
	bases_keep_unchanged(scan->record, scan->bases, scan->workspace, marked);
}

void start_note_files(const struct registry_entry *entry, int index, const char *prefix)
{
	const struct record *record = &entry->record;
	auto_fd workspace = path_open_direct(AT_FDCWD, record->workspace, O_PATH | O_DIRECTORY);
	auto_fd own = open(fd_path(index), O_RDONLY | O_CLOEXEC);
	auto_buffer bytes = { 0 };
	struct stat status;

	if (fstat(own, &status) < 0 || !S_ISREG(status.st_mode) ||
	    status.st_size > GITINDEX_MAX_BYTES ||
	    fd_read_into(own, (size_t)status.st_size, &bytes) < 0)
		return;

	auto_gitindex parsed = gitindex_parse(bytes, SHA1_BYTES);
	struct scan scan = { record,
			     { entry->dir, STORE_BASES, record->workspace },
			     prefix,
			     workspace,
			     NANOSECONDS(status.st_mtim) };

	if (!gitindex_is_harmless(&parsed) || parsed.split)
		return;
	gitindex_walk_files(&parsed, check_file, &scan);

	auto_fd draft = fd_create(entry->dir, STORE_INDEX ".draft", 0600);

	if (draft >= 0 && fd_write_all(draft, bytes.data, bytes.size) == 0)
		renameat(entry->dir, STORE_INDEX ".draft", entry->dir, STORE_INDEX);
}
