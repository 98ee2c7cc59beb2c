/*
 * One table says where each tool keeps its settings. A file of the caller's is copied to its usual
 * place in the private home, and one that shows anyway is overmounted if it holds a credential.
 */
#include "runtime/plan/settings.h"

#include <ctype.h>
#include <glob.h>

#include "base/fd.h"
#include "base/hash.h"
#include "base/redact.h"
#include "runtime/plan/certificates.h"
#include "runtime/plan/toolchains.h"
#include "runtime/policy/paths.h"

enum { MAX_BYTES = 1 << 20 };

#define XDG(name) "${XDG_CONFIG_HOME:-~/.config}/" name, "~/.config/" name
#define CARGO(name) "${CARGO_HOME:-~/.cargo}/" name, "~/.cargo/" name

/* clang-format off */
static const struct tool {
	const char *name;
	struct { const char *path, *at; } own[7]; /* `at` is the usual place, if it can move */
	const char *shown;     /* in the system; or if relative, in each toolchain */
	const char *above;     /* in the directories above the workspace */
	const char *variables;
} tools[] = {
	{ "npm",
	  { { "${npm_config_userconfig:-${NPM_CONFIG_USERCONFIG:-~/.npmrc}}", "~/.npmrc" },
	    { "~/.yarnrc" }, { "~/.yarnrc.yml" }, { "~/.bunfig.toml" }, { XDG("pnpm/rc") } },
	  "/etc/npmrc /usr/share/nodejs/npm/npmrc etc/npmrc lib/node_modules/npm/npmrc",
	  .variables = "npm_config_* NPM_CONFIG_* YARN_REGISTRY YARN_NPM_REGISTRY_SERVER "
		       "COREPACK_NPM_REGISTRY" },
	{ "pip",
	  { { "~/.pip/pip.conf" }, { XDG("pip/pip.conf") },
	    { "${UV_CONFIG_FILE:-${XDG_CONFIG_HOME:-~/.config}/uv/uv.toml}", "~/.config/uv/uv.toml" } },
	  "/etc/pip.conf /etc/xdg/pip/pip.conf /etc/uv/uv.toml /etc/xdg/uv/uv.toml pip.conf",
	  .variables = "PIP_* UV_*" },
	{ "cargo",
	  { { CARGO("config.toml") }, { CARGO("config") }, { CARGO("credentials.toml") },
	    { CARGO("credentials") } },
	  .above = ".cargo/config.toml rust-toolchain.toml rust-toolchain",
	  .variables = "CARGO_REGISTRIES_* CARGO_REGISTRY_* CARGO_NET_* CARGO_HTTP_* CARGO_BUILD_JOBS "
		       "RUSTUP_TOOLCHAIN RUSTUP_DIST_SERVER" },
	{ "go",
	  { { "${GOENV:-${XDG_CONFIG_HOME:-~/.config}/go/env}", "~/.config/go/env" } },
	  "go.env",
	  .variables = "GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOINSECURE GOFLAGS GOTOOLCHAIN" },
	{ "maven",
	  { { "~/.m2/settings.xml" }, { "~/.m2/toolchains.xml" } },
	  "/etc/maven/settings.xml conf/settings.xml" },
	{ "conda",
	  { { "${CONDARC:-~/.condarc}", "~/.condarc" }, { "~/.mambarc" }, { "~/.conda/.condarc" },
	    { "~/.conda/condarc" }, { XDG("conda/.condarc") }, { XDG("conda/condarc") } },
	  "/etc/conda/.condarc /etc/conda/condarc .condarc condarc .mambarc",
	  .variables = "CONDA_CHANNEL* CONDA_DEFAULT_ENV CONDA_OFFLINE" },
	{ "apt",
	  .shown = "/etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf "
		   "/etc/apt/apt.conf.d/*prox* /etc/apt/auth.conf /etc/apt/auth.conf.d/*" },
	{ "version managers",
	  { { "~/.asdfrc" }, { XDG("mise/config.toml") } },
	  "/etc/environment",
	  ".tool-versions .python-version .node-version .ruby-version mise.toml .mise.toml",
	  "PYENV_VERSION RBENV_VERSION NODENV_VERSION ASDF_*_VERSION MISE_*_VERSION" },
};
/* clang-format on */

/* These hold nothing but credentials. */
static const char only_secrets[] =
	"*/credentials */credentials.toml */auth.conf /etc/apt/auth.conf.d/*";

/* Where a version manager has more toolchains than the one on PATH. */
static const char *const versions[] = {
	".nvm/versions/node/*", ".volta/tools/image/node/*",
	".pyenv/versions/*",    ".sdkman/candidates/maven/*",
	".asdf/installs/*/*",   ".local/share/mise/installs/*/*",
	"miniconda3",           "anaconda3",
	"miniforge3",           "micromamba",
};

/* The gateway goes through the proxy, and the sandbox has caches and temporary files of its own. */
static const char hosts_only[] =
	"proxy *-proxy *_proxy httpproxy httpsproxy proxies proxy_servers cache *_cache *cache-dir "
	"*cache_dir *cachefolder gocache gomodcache gotmpdir gopath store-dir target-dir pkgs_dirs "
	"localrepository servers *_userconfig *config_file *_local_prefix *_project_environment";

static bool is_hosts_only(const char *name, size_t length)
{
	char folded[64];

	for (size_t i = 0; i <= length && length < sizeof(folded); i++)
		folded[i] = (char)(i < length ? tolower((unsigned char)name[i]) : '\0');
	return length < sizeof(folded) && text_matches(hosts_only, folded);
}

/* For a registry's probe: where the settings lead, and whether they have changed. */
static void note_settings(struct view *view, const struct tool *tool, const char *text)
{
	for_each_of(registry, view->plan->registries, view->plan->registry_count) {
		if (strcmp(registry->tool, tool->name) != 0)
			continue;
		registry->fingerprint = hash_bytes(text, strlen(text), registry->fingerprint);
		rules_list_urls(text, &registry->configured);
	}
}

/* Returns the text that may show, and sets `found` if it lacks a credential that the file has. */
static const char *read_settings(struct view *view, const char *path, bool *found)
{
	auto_buffer text = file_load(AT_FDCWD, path, MAX_BYTES);
	struct redaction redaction = { 0 };
	const char *start = text.data ? text.data + strspn(text.data, "\xef\xbb\xbf \r\n") : "";

	/* What is too large to check, or not in an encoding that can be, is not shown at all. */
	*found = text.data ? strlen(text.data) != text.size || text_matches(only_secrets, path)
			   : errno == EFBIG;
	if (view->plan->purpose.reads_credentials && text.data)
		return *found = false, view_copy(view, text.data);
	if (*found || !text.data)
		return *found ? "" : NULL;
	(*start == '<' ? redact_xml : redact_lines)(text.data, hosts_only, &redaction);
	*found = redaction.found;
	if (redaction.text.failed)
		error_set(&view->failure, ENOMEM, "out of memory");
	start = arena_copy(view->arena, redaction.text.data ? redaction.text.data : "",
			   redaction.text.size);
	buffer_free(&redaction.text);
	return start;
}

/* Returns the text for a copy, or NULL. A file that the policy grants is shown as it is. */
static const char *take_file(struct view *view, const struct tool *tool, const char *path)
{
	const struct plan *plan = view->plan;
	auto_resolved file = { 0 };
	bool found;

	if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0 ||
	    !toolchains_resolve(view, path, &file) || policy_hides(plan->policy, file.path))
		return NULL;

	bool is_trusted = !path_in_any(&plan->untrusted, file.path);
	const char *text =
		is_trusted || !plan->purpose.serves ? read_settings(view, file.path, &found) : NULL;

	if (text && found && !view_binds(view, view->granted, file.path))
		view_mask(view, file.path, text);
	if (text && is_trusted) {
		note_settings(view, tool, text);
		certificates_show_named(view, text);
		view->has_npm_prefix |= tool == tools && strcasestr(text, "prefix");
	}
	return text;
}

static void bring(struct view *view, const struct tool *tool, const char *path, const char *at)
{
	const char *text = take_file(view, tool, path);

	/* With no text, it clears what an earlier run copied to a home that lasts. */
	if (((text && *text) || (view->plan->home_name && path_below(at, view->plan->home))) &&
	    !toolchains_is_shown(view, at) && !policy_hides(view->plan->policy, at))
		view_add_default(view, (struct mount_op){ MOUNT_FILE, view_clean_copy(view, at),
							  text && *text ? text : NULL });
}

static void bring_own(struct view *view, const struct tool *tool)
{
	struct path_names names = { view->plan->home };
	char path[PATH_MAX], at[PATH_MAX];

	for (size_t i = 0; i < COUNT(tool->own) && tool->own[i].path; i++)
		if (paths_expand(tool->own[i].path, names, path, NO_ERROR) == 0 &&
		    paths_expand(tool->own[i].at ? tool->own[i].at : tool->own[i].path, names, at,
				 NO_ERROR) == 0)
			bring(view, tool, path, at);
}

/* pip reads this file in place of the user's, and after all the others. */
static void bring_named_by_pip(struct view *view, const struct tool *pip)
{
	const char *named = getenv("PIP_CONFIG_FILE");
	const char *text = named && *named == '/' ? take_file(view, pip, named) : NULL;

	if (text && *text)
		view_add_default(view, (struct mount_op){ MOUNT_FILE, "/run/pip.conf", text });
	if (text)
		buffer_printf(&view->plan->callers_env, "PIP_CONFIG_FILE=%s%c",
			      *text ? "/run/pip.conf" : "/dev/null", 0);
}

static void bring_above(struct view *view, const struct tool *tool)
{
	const struct plan *plan = view->plan;
	const char *inner = plan->workspace == plan->workspace_at ? plan->workspace : NULL;
	auto_buffer names = { 0 };
	char path[PATH_MAX];

	strings_add_words(&names, tool->above);
	for_each_string(name, &names) {
		for (const char *end = inner; end && (end = strchr(end + 1, '/'));)
			if (print_into(path, "%.*s/%s", (int)(end - inner), inner, name) > 0 &&
			    !path_below(plan->home,
					view_printf(view, "%.*s", (int)(end - inner), inner)))
				bring(view, tool, path, path);
		print_into(path, "%s/%s", plan->home, name);
		if (!strchr(name, '/'))
			bring(view, tool, path, path);
	}
}

static void add_matches(struct view *view, const char *pattern, struct buffer *paths)
{
	CLEANUP(globfree) glob_t found = { 0 };

	if (!strchr(path_name(pattern), '*'))
		return strings_add(paths, pattern);
	if (glob(pattern, 0, NULL, &found) == GLOB_NOSPACE)
		error_set(&view->failure, ENOMEM, "out of memory");
	for_each_of(path, found.gl_pathv, found.gl_pathc)
		strings_add(paths, *path);
}

static void mask_shown(struct view *view, const struct tool *tool)
{
	auto_buffer patterns = { 0 }, paths = { 0 };

	strings_add_words(&patterns, tool->shown);
	for_each_string(pattern, &patterns)
		if (*pattern == '/')
			add_matches(view, pattern, &paths);
		else
			for_each_string(prefix, &view->prefixes) {
				buffer_add(&paths, prefix, strlen(prefix));
				buffer_add(&paths, "/", 1);
				strings_add(&paths, pattern);
			}
	for_each_string(path, &paths)
		take_file(view, tool, path);
	if (paths.failed || patterns.failed || view->prefixes.failed)
		error_set(&view->failure, ENOMEM, "out of memory");
}

/* A constraint may be on a package of any name, so only the logins of URLs are taken out. */
static void bring_constraints(struct view *view, const char *value)
{
	auto_buffer paths = { 0 };

	strings_add_words(&paths, value);
	for_each_string(path, &paths) {
		auto_resolved file = { 0 };

		if (*path != '/' || toolchains_is_shown(view, path) ||
		    !toolchains_resolve(view, path, &file) ||
		    path_in_any(&view->plan->untrusted, file.path) ||
		    policy_hides(view->plan->policy, file.path))
			continue;

		auto_buffer text = file_load(AT_FDCWD, file.path, MAX_BYTES), bare = { 0 };

		redact_urls(text.data ? text.data : "", &bare);
		if (text.data && !bare.failed)
			view_add_default(view,
					 (struct mount_op){ MOUNT_TEXT, view_clean_copy(view, path),
							    view_copy(view, bare.data) });
	}
}

static void pass_variable(struct view *view, const struct tool *tool, const char *entry,
			  size_t length)
{
	auto_buffer bare = { 0 };
	struct redaction value = { 0 };

	if (is_hosts_only(entry, length))
		return;
	if (view->plan->purpose.reads_credentials)
		return strings_add(&view->plan->callers_env, entry);
	if (redact_is_secret_name(entry, length) || strchr(entry, '\n'))
		return;
	redact_lines(entry, "", &value);
	bare = value.text;
	if (!bare.size)
		return;
	bare.data[bare.size - 1] = '\0';
	strings_add(&view->plan->callers_env, bare.data);
	note_settings(view, tool, bare.data);
	certificates_show_named(view, bare.data);
	if (text_matches("*_CONSTRAINT UV_OVERRIDE", text_of("%.*s", (int)length, entry).text))
		bring_constraints(view, entry + length + 1);
	view->has_npm_prefix |= !strncasecmp(entry, "npm_config_prefix=", length + 1);
}

static void pass_variables(struct view *view)
{
	for (char **entry = environ; *entry; entry++) {
		size_t length = strcspn(*entry, "=");
		char name[128];

		if (length >= sizeof(name) || !(*entry)[length])
			continue;
		*(char *)mempcpy(name, *entry, length) = '\0';
		for_each_row(tool, tools)
			if (tool->variables && text_matches(tool->variables, name))
				pass_variable(view, tool, *entry, length);
	}
}

static void list_prefixes(struct view *view)
{
	auto_buffer found = { 0 };

	strings_add_all(&found, WORDS("/usr", "/usr/local"));
	add_matches(view, "/opt/*", &found);
	for_each_row(pattern, versions) {
		const char *whole = view_join(view, view->plan->home, *pattern);

		if (toolchains_is_shown(view, whole))
			add_matches(view, whole, &found);
	}
	for_each_string(prefix, &found)
		if (!strings_hold(&view->prefixes, prefix))
			strings_add(&view->prefixes, prefix);
}

void settings_add_callers(struct view *view)
{
	list_prefixes(view);
	for_each_row(tool, tools) {
		bring_own(view, tool);
		bring_above(view, tool);
		mask_shown(view, tool);
		if (!strcmp(tool->name, "pip"))
			bring_named_by_pip(view, tool);
	}
	pass_variables(view);
}
