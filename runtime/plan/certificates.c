/* A bundle may hold a private key too, so one that does not show already is copied without it. */
#include "runtime/plan/certificates.h"

#include "base/fd.h"
#include "runtime/plan/toolchains.h"

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

enum { MAX_BYTES = 8 << 20 };

static const char *const variables[] = {
	"SSL_CERT_FILE",
	"SSL_CERT_DIR",
	"NODE_EXTRA_CA_CERTS",
	"REQUESTS_CA_BUNDLE",
	"CURL_CA_BUNDLE",
	"GIT_SSL_CAINFO",
	"AWS_CA_BUNDLE",
	"NIX_SSL_CERT_FILE",
	"DENO_CERT",
	"HTTPLIB2_CA_CERTS",
	"CONDA_SSL_VERIFY",
	"CODEX_CA_CERTIFICATE",
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

/* The ends of the names of such settings, in npm, Yarn, pip, cargo and conda. */
static const char *const settings_names[] = { "cafile", "CaFilePath", "cert", "cainfo",
					      "ssl_verify" };

static bool show_bundle(struct view *view, const char *path, const struct resolved *file)
{
	auto_buffer text = file_load(AT_FDCWD, file->path, MAX_BYTES), kept = { 0 };

	if (!text.data || !strstr(text.data, BEGIN))
		return false;
	if (!strstr(text.data, "PRIVATE KEY"))
		return toolchains_show(view, path);
	for (const char *at = text.data, *end; (at = strstr(at, BEGIN)) && (end = strstr(at, END));
	     at = end)
		buffer_printf(&kept, "%.*s" END "\n", (int)(end - at), at);
	return kept.size && !kept.failed &&
	       view_add_default(view, (struct mount_op){ MOUNT_TEXT, view_clean_copy(view, path),
							 view_copy(view, kept.data) });
}

/* OpenSSL looks up a directory's certificates by names such as 1a2b3c4d.0, which are symlinks. */
static bool show_dir(struct view *view, const char *path)
{
	auto_dir dir = opendir(path);
	bool any = false;

	for_each_entry(entry, dir) {
		auto_resolved file = { 0 };
		const char *inner = view_join(view, path, entry->d_name);

		if (strspn(entry->d_name, HEX_DIGITS) == 8 && entry->d_name[8] == '.' &&
		    toolchains_resolve(view, inner, &file))
			any |= show_bundle(view, inner, &file);
	}
	return any;
}

static bool show(struct view *view, const char *path)
{
	auto_resolved place = { 0 };

	if (*path != '/' || view_binds(view, view->granted, path) ||
	    strings_hold(&view->bundles, path))
		return true;
	if (!toolchains_resolve(view, path, &place) ||
	    path_in_any(&view->plan->untrusted, place.path))
		return false;

	bool shows = toolchains_is_shown(view, place.path) ? toolchains_show(view, path)
		     : S_ISDIR(place.status.st_mode)       ? show_dir(view, path)
							   : show_bundle(view, path, &place);

	if (shows)
		strings_add(&view->bundles, path);
	return shows;
}

void certificates_add(struct view *view)
{
	for_each_row(name, variables) {
		const char *path = getenv(*name);

		if (path && *path && show(view, path))
			strings_add_variable(&view->plan->callers_env, *name);
	}
}

void certificates_show_named(struct view *view, const char *settings)
{
	for_each_row(name, settings_names)
		for (const char *at = settings; (at = strcasestr(at, *name));) {
			size_t gap = strspn(at += strlen(*name), " \t\"'=:");

			if (gap && at[gap] == '/')
				show(view,
				     view_printf(view, "%.*s", (int)strcspn(at + gap, "\"'\r\n"),
						 at + gap));
		}
}
