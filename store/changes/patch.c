/* Prints changes as a patch that `git apply` takes. libgit2 finds the hunks. */
#include "store/changes/changes.h"

#include <git2.h>

#include "base/text.h"

enum { MAX_FILE_BYTES = 256 << 20 };

struct side {
	char *bytes;
	size_t size;
	unsigned mode; /* as git has it; 0 for nothing */
};

static void side_free(struct side *side)
{
	free(side->bytes);
}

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

static int print_file(const char *path, const struct side *old, const struct side *new,
		      struct sbx_error *err)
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
	print_header(path, old, new);
	if (same)
		return 0;
	options.flags = GIT_DIFF_SHOW_BINARY | (hostile ? GIT_DIFF_FORCE_BINARY : 0);

	int status =
		git_patch_from_buffers(&patch, old->bytes ? old->bytes : "", old->size, "f",
				       new->bytes ? new->bytes : "", new->size, "f", &options) ||
		git_patch_to_buf(&text, patch);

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

static int print_change(const struct changes *changes, const struct change *change,
			struct sbx_error *err)
{
	CLEANUP(side_free) struct side old = { .mode = git_mode(change->before.st_mode) };
	CLEANUP(side_free) struct side new = { .mode = git_mode(change->after.st_mode) };
	const struct side none = { 0 };

	if ((old.mode && !(old.bytes = changes_read(changes->host, change->path, &change->before,
						    MAX_FILE_BYTES, &old.size, err))) ||
	    (new.mode && !(new.bytes = changes_read(changes->upper, change->path, &change->after,
						    MAX_FILE_BYTES, &new.size, err))))
		return err->code == EFBIG ? fail_advise(err, "a patch takes files of up to 256M")
					  : -1;
	/* To git, a file that becomes a symlink is removed and added. */
	if (old.mode && new.mode && ((old.mode ^ new.mode) & S_IFMT))
		return print_file(change->path, &old, &none, err) < 0
			       ? -1
			       : print_file(change->path, &none, &new, err);
	return print_file(change->path, &old, &new, err);
}

/* git refuses a patch that reaches into a .git directory. */
static bool is_in_git(const char *path)
{
	for (const char *part = path; *(part += *part == '/'); part = strchrnul(part, '/'))
		if (!strncasecmp(part, ".git", 4) && (!part[4] || part[4] == '/'))
			return true;
	return false;
}

int changes_print_patch(const struct changes *changes, struct sbx_error *err)
{
	int status = 0;

	if (git_libgit2_init() < 0)
		return fail(err, EIO, "cannot set up libgit2");
	for_each_change(change, changes)
		if (status == 0 && !change->withheld && !is_in_git(change->path))
			status = print_change(changes, change, err);
	git_libgit2_shutdown();
	return status;
}
