/* Reads git's configuration files, as git-config(1) describes them. A workspace's are hostile. */
#include "runtime/plan/gitconfig.h"

#include <ctype.h>
#include <fnmatch.h>
#include <libgen.h>

#include "base/fd.h"

enum { MAX_BYTES = 1 << 20, MAX_FILES = 32 };

const char *git_expand_path(const struct git_reader *reader, const char *path, const char *base)
{
	if (text_after(path, "~/"))
		return view_printf(reader->view, "%s%s", reader->view->plan->home, path + 1);
	return *path == '/' ? path : view_printf(reader->view, "%s/%s", base, path);
}

/* Decodes a value where it stands, and returns where the next line starts. */
static char *decode_value(char *at)
{
	char *out = at, *start = at, *end = at;
	bool quoted = false;

	for (; *at && *at != '\n' && (quoted || !strchr("#;", *at)); at++) {
		if (*at == '"') {
			quoted = !quoted;
		} else if (*at == '\\' && at[1]) {
			at += at[1] == '\r' && at[2] == '\n' ? 2 : 1;
			if (*at != '\n')
				*out++ = (char)(*at == 'n' ? '\n' : *at == 't' ? '\t' : *at);
			end = out;
		} else if (quoted || !isspace((unsigned char)*at)) {
			*out++ = *at;
			end = out;
		} else if (out > start) {
			*out++ = ' ';
		}
	}
	at = strchrnul(at, '\n');
	at += *at != '\0';
	*end = '\0';
	return at;
}

/* `condition` is what follows the section's name: includeIf "gitdir:PATTERN". */
static bool condition_holds(const struct git_reader *reader, const char *condition,
			    const char *base)
{
	const char *folded = text_after(condition, "gitdir/i:");
	const char *pattern = folded ? folded : text_after(condition, "gitdir:");

	if (!pattern || !*pattern || !reader->gitdir)
		return false;
	if (text_after(pattern, "./"))
		pattern = view_printf(reader->view, "%s%s", base, pattern + 1);
	pattern = view_printf(reader->view, "%s%s", git_expand_path(reader, pattern, "*"),
			      pattern[strlen(pattern) - 1] == '/' ? "*" : "");
	return fnmatch(pattern, reader->gitdir, folded ? FNM_CASEFOLD : 0) == 0;
}

struct section {
	char name[32], condition[PATH_MAX];
};

static char *read_header(char *at, struct section *section)
{
	size_t length = strcspn(at, " \t\"]\n");
	const char *end = at + strcspn(at, "\"]\n");

	print_into(section->name, "%.*s", (int)length, at);
	*section->condition = '\0';
	if (*end == '"') {
		length = strcspn(end + 1, "\"\n");
		print_into(section->condition, "%.*s", (int)length, end + 1);
		end += length + 1;
	}
	at += (end - at) + (ptrdiff_t)strcspn(end, "]\n");
	return at + (*at != '\0');
}

static void read_file(struct git_reader *reader, const char *path, int *files_left)
{
	auto_free char *text = --*files_left < 0 ? NULL : file_read(AT_FDCWD, path, MAX_BYTES);
	struct section section = { "", "" };
	char name[96];

	/* What is no regular file, or far too large, holds no settings. */
	if (*files_left < 0 || (!text && (errno == EINVAL || errno == EFBIG || errno == ENXIO)) ||
	    !view_found(reader->view, text ? 0 : -1, path) || !text)
		return;

	const char *base = dirname(view_copy(reader->view, path));

	for (char *at = text + (text_after(text, "\xef\xbb\xbf") ? 3 : 0);
	     *(at += strspn(at, " \t\r\n"));) {
		size_t length = strcspn(at, " \t=#;\n");
		char *value = at + length + strspn(at + length, " \t");

		if (*at == '[' || *value++ != '=') {
			at = *at == '[' ? read_header(at + 1, &section) : strchrnul(at, '\n');
			continue;
		}
		print_into(name, "%s.%.*s", section.name, (int)length, at);
		for (char *letter = name; *letter; letter++)
			*letter = (char)tolower((unsigned char)*letter);
		at = decode_value(value);
		if (!strcmp(name, "include.path") ||
		    (!strcmp(name, "includeif.path") &&
		     (reader->every_include || condition_holds(reader, section.condition, base)))) {
			const char *included = git_expand_path(reader, value, base);

			reader->found(reader, "include.path", included);
			read_file(reader, included, files_left);
		} else if (!*section.condition) {
			reader->found(reader, name, value);
		}
	}
}

void git_read_config(struct git_reader *reader, const char *path)
{
	read_file(reader, path, &(int){ MAX_FILES });
}
