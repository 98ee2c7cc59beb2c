/* Prints changes as a patch that `git apply` takes. libgit2 finds the hunks. */
#include "store/changes/changes.h"

#include <git2.h>

#include "base/path.h"
#include "store/changes/conflicts.h"

enum { MAX_FILE_BYTES = 256 << 20 };

struct side {
	const char *bytes;
	size_t size;
	unsigned mode; /* as git has it; 0 for nothing */
};

struct counts {
	size_t files, added, removed;
};

static unsigned git_mode(mode_t mode)
{
	return S_ISLNK(mode) ? 0120000 : !S_ISREG(mode) ? 0 : mode & S_IXUSR ? 0100755 : 0100644;
}

/* Quoted as git does, which also makes it safe to show. */
static void print_name(const char *before, const char *prefix, const char *path, const char *after)
{
	bool odd = false;

	for (const unsigned char *at = (const void *)path; *at; at++)
		odd |= *at <= ' ' || *at > '~' || *at == '"' || *at == '\\';
	printf("%s%s%s", before, odd ? "\"" : "", prefix);
	for (const unsigned char *at = (const void *)path; *at; at++)
		if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
			printf("\\%03o", *at);
		else
			putchar(*at);
	printf("%s%s", odd ? "\"" : "", after);
}

static bool has_control_characters(const struct side *side)
{
	for (size_t i = 0; i < side->size; i++) {
		unsigned char byte = (unsigned char)side->bytes[i],
			      next = (unsigned char)side->bytes[i + 1];

		if ((byte < ' ' && !strchr("\t\n\f", byte ? byte : 1) &&
		     !(byte == '\r' && next == '\n')) ||
		    (byte == 0xc2 && next >= 0x80 && next < 0xa0))
			return true;
	}
	return false;
}

/* Escapes control characters on a terminal. Anywhere else, the bytes must be exact. */
static void print_body(const char *text, size_t size)
{
	if (!isatty(STDOUT_FILENO)) {
		fwrite(text, 1, size, stdout);
		return;
	}
	for (size_t at = 0, length; at < size; at += length) {
		length = text_character_length(text + at, size - at, &(uint32_t){ 0 });
		length += !length;
		if (text[at] == '\n' || text[at] == '\t') {
			putchar(text[at]);
			continue;
		}
		char escaped[20];

		text_escape(escaped, sizeof(escaped), text + at, length);
		fputs(escaped, stdout);
	}
}

static void print_header(const char *path, const struct side *old, const struct side *new)
{
	print_name("diff --git ", "a/", path, " ");
	print_name("", "b/", path, "\n");
	if (!old->mode || !new->mode)
		printf("%s file mode %06o\n", old->mode ? "deleted" : "new", old->mode | new->mode);
	else if (old->mode != new->mode)
		printf("old mode %06o\nnew mode %06o\n", old->mode, new->mode);
}

static void print_index(const struct side *old, const struct side *new)
{
	const struct side *sides[] = { old, new };

	for (int i = 0; i < 2; i++) {
		git_oid id = { 0 };

		if (sides[i]->mode)
			git_odb_hash(&id, sides[i]->bytes, sides[i]->size, GIT_OBJECT_BLOB);
		printf("%s%s", i ? ".." : "index ", git_oid_tostr_s(&id));
	}
	if (old->mode == new->mode)
		printf(" %06o", old->mode);
	putchar('\n');
}

static int print_counts(const char *path, git_patch *patch, struct counts *total)
{
	size_t added = 0, removed = 0;

	git_patch_line_stats(NULL, &added, &removed, patch);
	if (git_patch_get_delta(patch)->flags & GIT_DIFF_FLAG_BINARY)
		printf("%15s ", "binary");
	else
		printf("%7s %7s ", text_of("+%zu", added).text, text_of("-%zu", removed).text);
	print_name("", "", path, "\n");
	*total =
		(struct counts){ total->files + 1, total->added + added, total->removed + removed };
	git_patch_free(patch);
	return 0;
}

/* With `total`, it prints only the counts. */
static int print_file(const char *path, const struct side *old, const struct side *new,
		      struct counts *total, struct sbx_error *err)
{
	git_diff_options options = GIT_DIFF_OPTIONS_INIT;
	CLEANUP(git_buf_dispose) git_buf text = { 0 };
	bool same = old->size == new->size &&
		    (!old->size || !memcmp(old->bytes, new->bytes, old->size));
	bool hostile = !isatty(STDOUT_FILENO) &&
		       (has_control_characters(old) || has_control_characters(new));
	git_patch *patch = NULL;

	if (same && old->mode == new->mode)
		return 0;
	options.flags = total ? 0 : GIT_DIFF_SHOW_BINARY | (hostile ? GIT_DIFF_FORCE_BINARY : 0);
	if (!total)
		print_header(path, old, new);
	if (same && !total)
		return 0;

	int status = git_patch_from_buffers(&patch, old->bytes ? old->bytes : "", old->size, "f",
					    new->bytes ? new->bytes : "", new->size, "f", &options);

	if (total && status == 0)
		return print_counts(path, patch, total);
	status = status || git_patch_to_buf(&text, patch);
	git_patch_free(patch);

	const char *hunks = status ? NULL : strstr(text.ptr, "\n@@ ");
	const char *body = hunks || status ? hunks : strstr(text.ptr, "\nGIT binary patch");

	if (!body)
		return fail(err, EIO, "cannot make a patch of %s", path);
	print_index(old, new);
	if (hunks) {
		print_name("--- ", old->mode ? "a/" : "", old->mode ? path : "/dev/null", "\n");
		print_name("+++ ", new->mode ? "b/" : "", new->mode ? path : "/dev/null", "\n");
	}
	print_body(body + 1, text.size - (size_t)(body + 1 - text.ptr));
	return 0;
}

static struct side side_of(struct buffer bytes, mode_t mode)
{
	return bytes.data ? (struct side){ bytes.data, bytes.size, git_mode(mode) }
			  : (struct side){ 0 };
}

/*
 * Where the host's edit merges, the patch leads from the host's file to the merge. Where it does
 * not, the patch starts from the base, or from nothing if that is not known. So it never undoes the
 * host.
 */
static int print_change(struct changes *changes, const struct change *change, struct counts *total,
			struct sbx_error *err)
{
	mode_t before = change->before.st_mode, after = change->after.st_mode;
	bool from_base = change->conflict && !change->in_gitdir;
	struct base base =
		from_base ? conflicts_find_base(changes, change->path) : (struct base){ 0 };
	bool has_old = git_mode(before) && !from_base,
	     has_new = git_mode(after) && !change->contents.data;
	auto_buffer ours = has_old ? changes_read(changes->host, change->path, MAX_FILE_BYTES)
				   : (struct buffer){ 0 };
	auto_buffer theirs = has_new && (ours.data || !has_old)
				     ? changes_read(changes->upper, change->path, MAX_FILE_BYTES)
				     : (struct buffer){ 0 };
	struct side old = from_base ? side_of(base.bytes, base.mode) : side_of(ours, before);
	struct side new = side_of(has_new ? theirs : change->contents, after);
	const struct side none = { 0 };

	if ((has_old && !ours.data) || (has_new && !theirs.data))
		return errno == EFBIG ? fail(err, EFBIG,
					     "%s is too large; a patch takes files of up to 256M",
					     change->path)
				      : fail_errno(err, "read %s", change->path);
	/* To git, a file that becomes a symlink is removed and added. */
	if (old.mode && new.mode && ((old.mode ^ new.mode) & S_IFMT))
		return print_file(change->path, &old, &none, total, err) < 0
			       ? -1
			       : print_file(change->path, &none, &new, total, err);
	return print_file(change->path, &old, &new, total, err);
}

/* git refuses a patch that reaches into a .git directory, so it has only what was named there. */
int changes_print_patch(struct changes *changes, bool counts_only, struct sbx_error *err)
{
	struct counts total = { 0 };
	int status = 0;

	if (git_libgit2_init() < 0)
		return fail(err, EIO, "cannot set up libgit2");
	for_each_change(change, changes) {
		bool in_git = change->in_gitdir || !strcasecmp(path_name(change->path), ".git") ||
			      strcasestr(change->path, "/.git/") ||
			      !strncasecmp(change->path, ".git/", 5);

		if (status == 0 && change->chosen && (!in_git || change->withheld))
			status = print_change(changes, change, counts_only ? &total : NULL, err);
	}
	if (counts_only && status == 0)
		printf("%7s %7s in %zu %s\n", text_of("+%zu", total.added).text,
		       text_of("-%zu", total.removed).text, total.files,
		       total.files == 1 ? "file" : "files");
	git_libgit2_shutdown();
	return status;
}
