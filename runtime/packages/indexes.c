/* Which index an installer uses: the policy's, or else the one that pip or npm is set up with. */
#include "runtime/packages/indexes.h"

#include "base/fd.h"
#include "runtime/policy/packages.h"

/* Files come lowest priority first. */
static const struct setting_paths {
	const char *system_files, *home_file;
	const char *config_file;   /* in XDG_CONFIG_HOME */
	const char *file_variable; /* names a file that takes the place of the user's */
	bool folds; /* a value goes on over lines that are indented more than its key */
} setting_paths[ECOSYSTEMS] = {
	{ "/etc/xdg/pip/pip.conf /etc/pip.conf", ".pip/pip.conf", "pip/pip.conf", "PIP_CONFIG_FILE",
	  true },
	{ "/etc/npmrc /usr/etc/npmrc", ".npmrc", NULL, "NPM_CONFIG_USERCONFIG", false },
};

/* Each names a file or directory of certificates, which the installer then needs to read. */
static const char *const trust_variables[] = {
	"PIP_CERT",     "REQUESTS_CA_BUNDLE",  "SSL_CERT_FILE",
	"SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "npm_config_cafile"
};

/* Both formats are lines of `key = value`, and comments. pip takes _ for -. */
static void read_setting(const char *path, const char *key, bool folds, struct buffer *value)
{
	auto_free char *text = file_read(AT_FDCWD, path, 1 << 20);
	size_t key_indent = SIZE_MAX;
	bool within = false;

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		size_t indent = strspn(line, " \t\r");
		char *words = line + indent;

		if (!*words || *words == '#' || *words == ';')
			continue;
		if (!folds || indent <= key_indent) {
			size_t length = strcspn(words, " \t=:");

			for (size_t i = 0; i < length; i++)
				words[i] = (char)(words[i] == '_' ? '-' : words[i]);
			key_indent = *words == '[' ? SIZE_MAX : indent;
			if ((within = length == strlen(key) && !strncmp(words, key, length)))
				buffer_free(value);
			words += length + strspn(words + length, " \t=:");
		}
		for (char *word; within && (word = strsep(&words, " \t\r\"'"));)
			if (strstr(word, "://"))
				strings_add(value, word);
	}
}

static void list_files(const struct plan *from, const struct setting_paths *paths,
		       struct buffer *files)
{
	const char *home = getenv("HOME"), *named = getenv(paths->file_variable);
	char config[PATH_MAX];

	strings_add_words(files, paths->system_files);
	if (named && *named == '/' && trust_is_safe(&from->untrusted, named) &&
	    access(named, F_OK) == 0)
		return strings_add(files, named);
	buffer_printf(files, "%s/%s%c", home ? home : "", paths->home_file, 0);
	if (paths->config_file &&
	    path_in_xdg(config, "XDG_CONFIG_HOME", home, ".config", paths->config_file))
		strings_add(files, config);
}

/* Ignores a file that the sandbox can write. Environment variables override the files. */
static void find_configured(const struct plan *from, int ecosystem, const char *key,
			    const char *variables, struct buffer *urls)
{
	const struct setting_paths *paths = &setting_paths[ecosystem];
	auto_buffer files = { 0 }, names = { 0 }, value = { 0 };

	list_files(from, paths, &files);
	for_each_string(file, &files)
		if (trust_is_safe(&from->untrusted, file))
			read_setting(file, key, paths->folds, &value);
	strings_add_words(&names, variables);
	for_each_string(name, &names) {
		const char *set = getenv(name);

		if (set && *set) {
			buffer_free(&value);
			strings_add_words(&value, set);
		}
	}
	buffer_append(urls, value);
}

static int set_variable(struct sbx_policy *to, const char *name, const char *value,
			struct sbx_error *err)
{
	auto_buffer entry = { 0 };

	buffer_printf(&entry, "%s=%s", name, value ? value : "");
	return entry.failed ? fail_memory(err) : policy_add(to, KEY_ENV, entry.data, err);
}

/* Opens the way to one index. One on the host's loopback becomes a host port. */
static int allow_index(const char *text, struct sbx_policy *to, struct buffer *plain_hosts,
		       struct sbx_error *err)
{
	char rule[DESTINATION_ROOM];
	struct url url;

	if (package_read_url(text, &url, err) < 0)
		return -1;

	struct short_text name = host_format(&url.host);
	bool local = text_lists("localhost 127.0.0.1 [::1]", name.text, " ");

	if (url.scheme == URL_HTTP)
		buffer_printf(plain_hosts, "%s ", name.text);
	print_into(rule, "%s%s%u", local ? "" : name.text, local ? "" : ":", url.port);
	if (!strcmp(name.text, "pypi.org") &&
	    policy_add(to, KEY_ALLOW, "files.pythonhosted.org:443", err) < 0)
		return -1;
	return policy_add(to, local ? KEY_HOST_PORTS : KEY_ALLOW, rule, err);
}

static int pass_trust(const struct plan *from, struct sbx_policy *to, struct sbx_error *err)
{
	for_each_row(name, trust_variables) {
		const char *path = getenv(*name);

		if (path && *path == '/' && trust_is_safe(&from->untrusted, path) &&
		    access(path, R_OK) == 0 &&
		    (set_variable(to, *name, path, err) < 0 ||
		     (!text_after(path, "/etc/") && !text_after(path, "/usr/") &&
		      policy_add(to, KEY_READ, path, err) < 0)))
			return -1;
	}
	return 0;
}

int indexes_grant(const struct plan *from, int ecosystem, struct sbx_policy *to,
		  struct sbx_error *err)
{
	bool python = ecosystem == ECOSYSTEM_PYTHON;
	auto_buffer urls = { 0 }, extra = { 0 }, plain_hosts = { 0 };

	for_each_string(entry, policy_list(from->policy, KEY_INSTALL_INDEXES)) {
		const char *index = package_index_for(entry, (enum ecosystem)ecosystem);

		if (index && strstr(index, "://"))
			strings_add(&urls, index);
		else if (index && policy_add(to, KEY_ALLOW, index, err) < 0)
			return -1;
	}
	if (!urls.size) {
		find_configured(from, ecosystem, python ? "index-url" : "registry",
				python ? "PIP_INDEX_URL"
				       : "NPM_CONFIG_REGISTRY npm_config_registry",
				&urls);
		if (!urls.size)
			strings_add(&urls, python ? "https://pypi.org/simple"
						  : "https://registry.npmjs.org/");
		if (python)
			find_configured(from, ecosystem, "extra-index-url", "PIP_EXTRA_INDEX_URL",
					&urls);
	}
	if (urls.failed)
		return fail_memory(err);
	for_each_string(url, &urls) {
		if (allow_index(url, to, &plain_hosts, err) < 0)
			return -1;
		if (url != urls.data)
			buffer_printf(&extra, "%s ", url);
	}
	if (python &&
	    (set_variable(to, "PIP_EXTRA_INDEX_URL", extra.size ? extra.data : " ", err) < 0 ||
	     set_variable(to, "PIP_TRUSTED_HOST", plain_hosts.data, err) < 0))
		return -1;
	if (set_variable(to, python ? "PIP_INDEX_URL" : "npm_config_registry", urls.data, err) < 0)
		return -1;
	return pass_trust(from, to, err);
}
