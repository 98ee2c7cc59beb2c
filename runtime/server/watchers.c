/* A watcher that does not keep up misses events, and so never holds up the sandbox. */
#include "runtime/server/watchers.h"

#include "runtime/supervisor/questions.h"
#include "runtime/supervisor/status.h"

static void tell(struct client *client, json_t *event)
{
	auto_free char *text = json_to_text(event, JSON_COMPACT, NO_ERROR);

	if (text)
		channel_post(client->watch.fd, REPLY_DONE, .data = buffer_of_text(text));
}

bool watchers_tell(struct sandbox *sandbox, const json_t *event)
{
	bool any = false;

	for_each_queued(client, &CONTAINER_OF(sandbox, struct server, sandbox)->clients)
		if (client->watches) {
			tell(client, json_incref((json_t *)event));
			any = true;
		}
	return any;
}

int watchers_add(struct client *client, UNUSED struct message *request,
		 UNUSED struct sbx_error *err)
{
	const struct sandbox *sandbox = &client->server->sandbox;
	const char *target;
	json_t *raised_us;

	client->watches = true;
	for_each_json(denial, sandbox->recent)
		tell(client, status_event(sandbox, "denial", json_incref(denial)));
	json_object_foreach(sandbox->questions, target, raised_us)
		tell(client,
		     status_event(sandbox, "question", json_pack("{ss}", "target", target)));
	return 0;
}

int watchers_answer(struct client *client, struct message *request, struct sbx_error *err)
{
	const struct control_answer *given = request->body;

	if (questions_answer(&client->server->sandbox, request->data.data, given->answer, err) < 0)
		return -1;
	return client_reply(client, REPLY_DONE);
}
