/* The rules are those of git-check-ref-format(1). Every text may be hostile. */
#include "git/refs.h"

#include "base/fd.h"
#include "base/path.h"

enum { MAX_PACKED_BYTES = 512 << 20 };

static bool is_id(const char *text, size_t length)
{
	return (length == 40 || length == 64) && strspn(text, HEX_DIGITS) >= length;
}

static bool is_name(const char *name, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)name[i] <= ' ' || strchr("~^:?*[\\\x7f", name[i]) ||
		    (name[i] == '.' && i && strchr("./", name[i - 1])) ||
		    (name[i] == '/' && (i + 1 == length || name[i + 1] == '/')))
			return false;
	return text_after(name, "refs/");
}

bool ref_is_name(const char *name)
{
	return is_name(name, strlen(name)) && strlen(name) < 1024 && !text_matches("*.lock", name);
}

/* A repository that keeps its refs in reftables has a HEAD that names an impossible branch. */
bool ref_is_value(struct buffer text)
{
	if (!text.size)
		return false;

	size_t length = text.size - (text.data[text.size - 1] == '\n');
	const char *name = text_after(text.data, "ref: ");

	return name ? is_name(name, length - strlen("ref: ")) ||
			       !strcmp(name, "refs/heads/.invalid\n")
		    : is_id(text.data, length);
}

static struct buffer load(const char *dir, const char *above, const char *name, size_t length)
{
	char path[2 * PATH_MAX];

	print_into(path, "%s/%s%.*s", dir, above, (int)length, name);
	return file_load(AT_FDCWD, path, MAX_PACKED_BYTES);
}

/* It is on the start path, so packed-refs is searched and not parsed. */
void ref_read_head(const char *gitdir, char id[65])
{
	auto_buffer head = load(gitdir, "", "HEAD", 4), shared = load(gitdir, "", "commondir", 9);
	const char *above = shared.data ? "../../" : "", *found = head.data;
	const char *name = ref_is_value(head) ? text_after(head.data, "ref: ") : NULL;
	auto_buffer loose =
		name ? load(gitdir, above, name, strcspn(name, "\n")) : (struct buffer){ 0 };
	auto_buffer packed =
		name && !loose.data ? load(gitdir, above, "packed-refs", 11) : (struct buffer){ 0 };

	found = name ? loose.data : found;
	if (packed.data && (found = strstr(packed.data, name - 1)))
		while (found > packed.data && found[-1] != '\n')
			found--;

	size_t length = found ? strcspn(found, " \n") : 0;

	snprintf(id, 65, "%.*s", found && is_id(found, length) ? (int)length : 0,
		 found ? found : "");
}

static int compare_refs(const void *left, const void *right)
{
	return strcmp(((const struct packed_ref *)left)->name,
		      ((const struct packed_ref *)right)->name);
}

struct packed_refs packed_refs_parse(struct buffer text)
{
	struct packed_refs packed = { text };
	struct packed_ref *last = NULL;

	buffer_append(&packed.words, text);
	for (size_t at = 0, length; at < packed.words.size; at += length + 1) {
		char *line = packed.words.data + at;
		size_t id = strcspn(line, " \n");

		line[length = strcspn(line, "\n")] = '\0';
		if (*line == '^' && last) {
			last->end = MIN(at + length + 1, text.size);
		} else if (id < length && is_id(line, id)) {
			struct packed_ref ref = { line + id + 1, line, at,
						  MIN(at + length + 1, text.size) };

			line[id] = '\0';
			buffer_push(&packed.refs, ref);
			last = packed.refs.failed ? NULL
						  : (void *)(packed.refs.data + packed.refs.size -
							     sizeof(ref));
		} else {
			packed.malformed |= at != 0 || *line != '#';
		}
	}
	packed.malformed |= packed.words.failed || packed.refs.failed;
	buffer_sort(&packed.refs, sizeof(struct packed_ref), compare_refs);
	return packed;
}

const struct packed_ref *packed_refs_find(const struct packed_refs *packed, const char *name)
{
	return !packed->refs.size ? NULL
				  : bsearch(&(struct packed_ref){ name }, packed->refs.data,
					    packed->refs.size / sizeof(struct packed_ref),
					    sizeof(struct packed_ref), compare_refs);
}

void packed_refs_free(struct packed_refs *packed)
{
	buffer_free(&packed->text);
	buffer_free(&packed->words);
	buffer_free(&packed->refs);
}
