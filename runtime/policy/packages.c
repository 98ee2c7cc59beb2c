/* Checks what is handed to pip and npm. */
#include "runtime/policy/packages.h"

#include <strings.h>

#define NAME ALPHANUMERIC "._-"

static const char *const names[ECOSYSTEMS][2] = { { "python", "python pip pypi" },
						  { "node", "node npm javascript" } };

int ecosystem_find(const char *name, struct sbx_error *err)
{
	for (int ecosystem = 0; ecosystem < ECOSYSTEMS; ecosystem++)
		if (text_lists(names[ecosystem][1], name, " "))
			return ecosystem;
	return fail(err, EINVAL, "'%.100s' is not an ecosystem; there are python and node", name);
}

const char *ecosystem_name(enum ecosystem ecosystem)
{
	return names[ecosystem][0];
}

static bool is_archive(const char *text, size_t size)
{
	static const char *const endings[] = { ".zip",      ".whl",     ".tar",    ".tgz",
					       ".tbz",      ".tbz2",    ".txz",    ".tlz",
					       ".tar.gz",   ".tar.bz2", ".tar.xz", ".tar.lz",
					       ".tar.lzma", ".tar.zst", ".tar.z" };

	for_each_row(ending, endings)
		if (size >= strlen(*ending) &&
		    !strncasecmp(text + size - strlen(*ending), *ending, strlen(*ending)))
			return true;
	return false;
}

/* The length of the name at the start, or 0. */
static size_t name_length(const char *text)
{
	size_t length = *text && strchr(ALPHANUMERIC, *text) ? strspn(text, NAME) : 0;

	return is_archive(text, length) ? 0 : length;
}

/* name[extras]specifiers */
static bool is_python_spec(const char *spec)
{
	const char *rest = spec + name_length(spec);

	if (rest == spec || is_archive(spec, strcspn(spec, "[")))
		return false;
	if (*rest == '[') {
		rest += 1 + strspn(rest + 1, NAME ",");
		if (*rest++ != ']')
			return false;
	}
	return !*rest || (strchr("<>=!~(", *rest) && !rest[strspn(rest, NAME "<>=!~,*+()")]);
}

/* [@scope/]name[@range] */
static bool is_node_spec(const char *spec)
{
	if (*spec == '@') {
		size_t scope = strspn(spec + 1, NAME);

		if (!scope || spec[1] == '.' || spec[1 + scope] != '/')
			return false;
		spec += scope + 2;
	}
	const char *range = spec + name_length(spec);

	/* To npm, a range that starts with a dot is a directory. */
	return range > spec && (!*range || (*range++ == '@' && *range && *range != '.' &&
					    text_has_only(range, NAME "<>=^~*+|")));
}

int package_check_spec(enum ecosystem ecosystem, const char *spec, struct sbx_error *err)
{
	bool python = ecosystem == ECOSYSTEM_PYTHON;

	if (strcasestr(spec, "git+") || is_archive(spec, strlen(spec)) ||
	    !(python ? is_python_spec(spec) : is_node_spec(spec)))
		return fail(
			err, EINVAL,
			"'%.200s' does not name a package in a registry; write it as %s, with no spaces",
			spec,
			python ? "name, name[extra] or name>=1.2"
			       : "name, @scope/name or name@^1.2");
	return 0;
}

int package_read_url(const char *text, struct url *url, struct sbx_error *err)
{
	/* It may hold a password, so it is not repeated. */
	if (!url_parse(text, true, url) || (url->scheme != URL_HTTP && url->scheme != URL_HTTPS) ||
	    strpbrk(text, " \t\r\n"))
		return fail(err, EINVAL, "an index must be an http:// or https:// URL");
	return 0;
}

/* The ecosystem that an entry starts with, or ECOSYSTEMS for any. Moves past it. */
static int take_ecosystem(const char **entry, struct sbx_error *err)
{
	size_t length = strspn(*entry, NAME);

	if ((*entry)[length] != '=')
		return ECOSYSTEMS;
	*entry += length + 1;
	return ecosystem_find(text_of("%.*s", (int)length, *entry - length - 1).text, err);
}

int package_check_index(const char *entry, struct sbx_error *err)
{
	if (take_ecosystem(&entry, err) < 0)
		return -1;
	if (!strstr(entry, "://"))
		return rule_check(entry, err);
	return package_read_url(entry, &(struct url){ 0 }, err);
}

const char *package_index_for(const char *entry, enum ecosystem ecosystem)
{
	int named = take_ecosystem(&entry, NO_ERROR);

	return named == ECOSYSTEMS || named == (int)ecosystem ? entry : NULL;
}
