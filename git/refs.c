/* The rules are those of git-check-ref-format(1). Every text may be hostile. */
#include "git/refs.h"

#include "base/fd.h"
#include "base/path.h"

enum { MAX_DEPTH = 64 };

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

static void walk_loose(int top, char path[PATH_MAX], loose_visitor *visit, void *context, int depth)
{
	auto_fd fd = depth < MAX_DEPTH ? path_open_direct(top, path, O_PATH | O_DIRECTORY) : -1;
	auto_dir dir = fd < 0 ? NULL : dir_open(fd, ".");
	size_t length = strlen(path);

	for_each_entry(entry, dir) {
		bool is_dir = dir_entry_type(dir, entry) == DT_DIR;
		auto_buffer value =
			is_dir ? (struct buffer){ 0 } : file_load(fd, entry->d_name, PATH_MAX);

		snprintf(path + length, PATH_MAX - length, "/%s", entry->d_name);
		if (is_dir)
			walk_loose(top, path, visit, context, depth + 1);
		else if (ref_is_value(value) && !strchr(path, '\n') &&
			 !text_matches("*.lock", path))
			visit(path, value, context);
	}
}

void refs_walk_loose(int top, const char *dir, loose_visitor *visit, void *context)
{
	char path[PATH_MAX];

	print_into(path, "%s", dir);
	walk_loose(top, path, visit, context, 0);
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

static int compare_places(const void *left, const void *right)
{
	return COMPARE(((const struct packed_ref *)left)->begin,
		       ((const struct packed_ref *)right)->begin);
}

void packed_refs_without(const struct packed_refs *packed, struct buffer *refs, struct buffer *out)
{
	size_t done = 0;

	buffer_sort(refs, sizeof(struct packed_ref), compare_places);
	for_each_item(struct packed_ref, ref, refs) {
		buffer_add(out, packed->text.data + done, ref->begin - done);
		done = ref->end;
	}
	buffer_add(out, packed->text.data + done, packed->text.size - done);
}

void packed_refs_free(struct packed_refs *packed)
{
	buffer_free(&packed->text);
	buffer_free(&packed->words);
	buffer_free(&packed->refs);
}
