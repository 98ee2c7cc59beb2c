/*
 * sbx-store: the verbs that work on the store. It is a program of its own to keep libarchive and
 * libgit2 off the start path. sbx-ctl passes it arguments, and the library a message.
 */
#include "tools/sbx-store/verbs.h"

#include <locale.h>

#include "runtime/protocol/control.h"

/* clang-format off */
static const struct verb verbs[] = {
	{ "diff", "[OPTIONS] ID [PATH...]", "Show the changes that are kept aside", 1, -1, store_diff },
	{ "apply", "[OPTIONS] ID [PATH...]", "Make them in the real directory; with no path, end the sandbox first", 1, -1, store_apply },
	{ "discard", "ID...", "End the sandbox, and throw its changes away", 1, -1, store_discard },
	{ "image import", "[OPTIONS] NAME SOURCE", "Import an OCI layout, a docker save archive, a tarball or a directory", 2, 2, image_import },
	{ "image pull", "[OPTIONS] REFERENCE [NAME]", "Fetch an image from a registry, with skopeo", 1, 2, image_import },
	{ "image ls", "[OPTIONS]", "List images", 0, 0, image_list },
	{ "image rm", "NAME...", "Remove images; layers that are in use stay", 1, -1, image_remove },
	{ "home ls", "[OPTIONS]", "List the homes that last", 0, 0, store_list_lasting },
	{ "home rm", "NAME...", "Remove homes, with the logins and history in them", 1, -1, store_remove_lasting },
	{ "cache ls", "[OPTIONS]", "List the workspaces that have caches", 0, 0, store_list_lasting },
	{ "cache rm", "WORKSPACE...", "Remove the caches of workspaces", 1, -1, store_remove_lasting },
	{ "presets", "[OPTIONS]", "List the presets that --with can name", 0, 0, store_list_presets },
	{ 0 },
};
/* clang-format on */

static int serve_library(void)
{
	auto_message request = { 0 };
	struct call call = { 0 };

	if (channel_receive(HELPER_CHANNEL, &request) <= 0) {
		fputs("sbx-store: this is a part of sbx; use sbx-ctl\n", stderr);
		return 1;
	}
	auto_free const char **argv = strings_vector(&request.data);
	int status = fail(&call.err, SBX_ERROR_VERSION,
			  "sbx-store is from another release than this library");

	call.argc = (int)strings_count(&request.data);
	call.argv = (char **)argv;
	if (argv && request.type == REQUEST_STORE && request.fd_count &&
	    dup2(request.fds[0], STDOUT_FILENO) >= 0)
		status = verbs_run(verbs, &call);
	channel_post(HELPER_CHANNEL, status < 0 ? REPLY_FAILED : REPLY_DONE, WITH_ERROR(&call.err));
	return 0;
}

int main(int argc, char **argv)
{
	/* libarchive converts names to the locale's encoding. */
	setlocale(LC_CTYPE, "C.UTF-8");
	return argc == 1 ? serve_library() : verbs_main("sbx-ctl", "", verbs, argc, argv);
}
