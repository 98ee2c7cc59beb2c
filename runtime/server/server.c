/* A server from its start to its end, in sbx-supervisor or in sbx-run. */
#include "runtime/server/server.h"

#include "runtime/server/requests.h"
#include "runtime/server/watchers.h"

void server_open(struct server *server, int loop)
{
	*server = (struct server){ .contexts.sandbox = &server->sandbox,
				   .install = { &server->sandbox, .channel.fd = -1 },
				   .loop = loop,
				   .killer = -1,
				   .listener = watch_of(loop, -1, requests_accept),
				   .clients = TAILQ_HEAD_INITIALIZER(server->clients) };
}

int server_start(struct server *server, struct sbx_error *err)
{
	const char *workspace = server->sandbox.plan.workspace;

	server->sandbox.broadcast = watchers_tell;
	/* From here on the policy is read by clients, whose current directory is another. */
	if (workspace && policy_add(&server->policy, KEY_WORKSPACE_PATH, workspace, err) < 0)
		return -1;
	return sandbox_start(&server->sandbox, err);
}

/* An error that nobody has heard of goes to whoever asked for the end, or else to later clients. */
void server_close(struct server *server)
{
	struct sandbox *sandbox = &server->sandbox;

	if (sandbox->lost && !sandbox->entry.record.foreground)
		print_into(server->reason, "%s", sandbox->loss.message);
	/* Before any command ends, so that a client that looks next finds the reason. */
	if (*server->reason)
		registry_add_reason(&sandbox->entry, server->reason);
	install_close(&server->install);
	sandbox_stop(sandbox, server->reason);
	if (sandbox->error.code && server->killer < 0 &&
	    !strstr(server->reason, sandbox->error.message))
		registry_add_reason(&sandbox->entry, sandbox->error.message);
	registry_close(&sandbox->entry);
	watch_close(&server->listener);
	channel_post(server->killer, sandbox->error.code ? REPLY_FAILED : REPLY_DONE,
		     WITH_ERROR(&sandbox->error));
	requests_close(server);
	contexts_close(&server->contexts);
	sandbox->broadcast = NULL;
	sandbox_free(sandbox);
}
