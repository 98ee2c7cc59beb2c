/* The tool itself says what its settings come to, in an errand that has no network. */
#include "runtime/packages/indexes.h"

#include "runtime/supervisor/registries.h"

enum { ASKING_MS = 60000 };

/* The rest would change what goes where. */
static const char *const followed[ECOSYSTEMS] = {
	"index-url extra-index-url no-index find-links only-binary no-binary prefer-binary pre trusted-host cert timeout retries uploaded-prior-to",
	"registry @*:registry ignore-scripts cafile strict-ssl before",
};

/* Each names a file or directory of certificates, which an image does not have. */
static const char *const trust_variables[] = { "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE",
					       "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS" };

static json_t *pick_settings(const json_t *all, enum ecosystem ecosystem)
{
	json_t *settings = json_object(), *value;
	const char *name;

	json_object_foreach((json_t *)all, name, value)
		if (text_matches(followed[ecosystem], name) &&
		    (json_is_string(value) || json_is_boolean(value)))
			json_object_set_new(
				settings, name,
				json_is_string(value)
					? json_incref(value)
					: json_string(json_is_true(value) ? "true" : "false"));
	return settings;
}

json_t *indexes_ask(struct errand *errand, enum ecosystem ecosystem, const char *script,
		    struct sbx_error *err)
{
	struct errand on_host = { errand->policy,
				  { .serves = errand->purpose.serves, .reads_credentials = true },
				  errand->cancel };
	auto_result result = { 0 };
	auto_buffer argv = { 0 };

	on_host.policy.settings[KEY_IMAGE] = on_host.policy.settings[KEY_AUDIT] =
		(struct setting){ 0 };
	strings_add_all(&argv, ecosystem == ECOSYSTEM_PYTHON
				       ? WORDS("python3", "-c", script)
				       : WORDS("npm", "config", "list", "--json"));
	if (errand_run(&on_host, (struct spec){ { ASKING_MS }, .argv = argv }, &result, err) < 0)
		return NULL;
	/* An image may have a tool that the host lacks. */
	if (sbx_result_status(&result) == SBX_STATUS_NOT_FOUND)
		return json_object();

	json_auto_t *all = sbx_result_status(&result) ? NULL
						      : json_loadb(result.output[0].data,
								   result.output[0].size, 0, NULL);

	if (!all)
		return fail_null(fail(
			err, result.summary.ended == SBX_ENDED_CANCELLED ? ECANCELED : EINVAL,
			"cannot learn the installer's settings; see what `%s config list` says",
			ecosystem == ECOSYSTEM_PYTHON ? "pip" : "npm"));
	return pick_settings(all, ecosystem);
}

static int allow_index(const char *text, struct sbx_policy *to, struct sbx_error *err)
{
	struct url url;

	if (package_read_url(text, &url, err) < 0)
		return -1;
	if (!strcmp(url.host.name, "pypi.org") &&
	    policy_add(to, KEY_ALLOW, "files.pythonhosted.org:443", err) < 0)
		return -1;
	return registries_allow_host(
		to, text_of("%s:%u", host_format(&url.host).text, url.port).text, err);
}

static bool grant_path(struct errand *errand, const char *path)
{
	return path && *path == '/' && trust_is_safe(&errand->purpose.serves->untrusted, path) &&
	       access(path, R_OK) == 0 &&
	       (text_matches("/etc/* /usr/*", path) ||
		policy_add(&errand->policy, KEY_READ, path, NO_ERROR) == 0);
}

/* Leaves out each path that the installer cannot be shown. */
static int grant_places(struct errand *errand, json_t *value, struct sbx_error *err)
{
	auto_free char *words = strdup(json_string_value(value));
	auto_buffer kept = { 0 };

	for (char *rest = words, *word; (word = strsep(&rest, " \t\r\n"));) {
		const char *path = text_after(word, "file://") ? text_after(word, "file://") : word;

		if (strstr(path, "://") && allow_index(word, &errand->policy, err) < 0)
			return -1;
		if (strstr(path, "://") || grant_path(errand, path))
			buffer_printf(&kept, "%s%s", kept.size ? " " : "", word);
	}
	return !words || kept.failed || json_string_set(value, kept.data ? kept.data : "") < 0
		       ? fail_memory(err)
		       : 0;
}

static int take_own_indexes(struct errand *errand, enum ecosystem ecosystem, json_t *settings,
			    struct sbx_error *err)
{
	bool python = ecosystem == ECOSYSTEM_PYTHON;
	const char *main_key = python ? "index-url" : "registry", *first = NULL;
	auto_buffer others = { 0 };

	for_each_string(entry, policy_list(errand->purpose.serves->policy, KEY_INSTALL_INDEXES)) {
		const char *index = package_index_for(entry, ecosystem);

		if (index && !strstr(index, "://") &&
		    policy_add(&errand->policy, KEY_ALLOW, index, err) < 0)
			return -1;
		if (index && strstr(index, "://") && first)
			buffer_printf(&others, "%s ", index);
		else if (index && strstr(index, "://"))
			first = index;
	}
	if (first) {
		json_object_del(settings, "no-index");
		json_merge(settings, "{ss ss}", main_key, first, "extra-index-url",
			   others.data ? others.data : "");
		json_object_set_new(settings, "own", json_true());
	} else if (!json_object_get(settings, main_key)) {
		json_merge(settings, "{ss}", main_key,
			   python ? "https://pypi.org/simple" : "https://registry.npmjs.org/");
	}
	return 0;
}

int indexes_grant(struct errand *errand, enum ecosystem ecosystem, json_t *settings,
		  struct sbx_error *err)
{
	const char *name;
	json_t *value;

	if (take_own_indexes(errand, ecosystem, settings, err) < 0)
		return -1;
	if (policy_is_true(json_text_in(settings, "no-index", "")) ||
	    !strcmp(json_text_in(settings, "no-index", ""), "1")) {
		json_object_del(settings, "index-url");
		json_object_del(settings, "extra-index-url");
	}
	json_object_foreach(settings, name, value)
		if (text_matches("*index-url find-links *registry cert cafile", name) &&
		    grant_places(errand, value, err) < 0)
			return -1;
	for_each_row(variable, trust_variables)
		if (policy_has(&errand->policy, KEY_IMAGE) &&
		    grant_path(errand, getenv(*variable)) &&
		    policy_add(&errand->policy, KEY_ENV, *variable, err) < 0)
			return -1;
	return 0;
}
