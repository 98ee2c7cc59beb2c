/* Follows the events of one sandbox or of all, over a connection to each. */
#include <sys/queue.h>

#include "base/loop.h"
#include "libsbx/connection.h"

enum { SEARCH_MS = 200 };

struct source {
	LIST_ENTRY(source) siblings;
	struct sbx_watch *owner;
	struct sandbox_id id;
	struct watch connection; /* closed once it has ended */
	bool is_listed;
};

struct sbx_watch {
	struct watch search; /* for new sandboxes */
	LIST_HEAD(, source) sources;
	char *event;
};

static void hear(struct watch *connection)
{
	struct source *source = CONTAINER_OF(connection, struct source, connection);
	auto_message message = { 0 };

	if (channel_receive(connection->fd, &message) > 0 && message.type == REPLY_DONE) {
		source->owner->event = strdup(message.data.data);
		return;
	}
	watch_close(connection);
	source->owner->event =
		json_to_text(json_pack("{ss ss}", "event", "end", "sandbox", source->id.text),
			     JSON_COMPACT, NO_ERROR);
}

static int follow(struct sbx_watch *watch, const struct sandbox_ref *ref, struct sbx_error *err)
{
	auto_fd connection = registry_connect(ref, err);
	struct source *source = connection < 0 ? NULL : malloc(sizeof(*source));

	if (!source)
		return connection < 0 ? -1 : fail_memory(err);
	*source = (struct source){ .owner = watch,
				   ref->id,
				   watch_of(watch->search.loop, fd_take(&connection), hear),
				   true };
	LIST_INSERT_HEAD(&watch->sources, source, siblings);
	if (channel_post(source->connection.fd, REQUEST_WATCH) < 0 ||
	    watch_set(&source->connection, EPOLLIN) < 0)
		return fail_errno(err, "watch the sandbox %s", ref->id.text);
	return 0;
}

static void forget(struct source *source)
{
	watch_close(&source->connection);
	LIST_REMOVE(source, siblings);
	free(source);
}

static void search(struct watch *timer)
{
	struct sbx_watch *watch = CONTAINER_OF(timer, struct sbx_watch, search);
	auto_records records = { 0 };
	struct sandbox_ref ref;

	timer_set(timer, SEARCH_MS);
	for_each_listed(source, &watch->sources)
		source->is_listed = false;
	registry_list_running(&records, NO_ERROR);
	for_each_item(struct record, record, &records) {
		bool is_known = false;

		for_each_listed(source, &watch->sources)
			if (!strcmp(source->id.text, record->id.text))
				is_known = source->is_listed = true;
		registry_refer(record->id, &ref);
		if (!is_known)
			follow(watch, &ref, NO_ERROR);
	}
	for_each_listed(source, &watch->sources)
		if (!source->is_listed && source->connection.fd < 0)
			forget(source);
}

struct sbx_watch *sbx_watch_new(const char *id, struct sbx_error *err)
{
	struct sbx_watch *watch = calloc(1, sizeof(*watch));
	struct sandbox_ref ref;

	if (!watch)
		return fail_null(fail_memory(err));
	watch->search = watch_of(loop_open(), -1, search);
	if (watch->search.loop < 0 || (!id && timer_set(&watch->search, 1) < 0))
		error_set_errno(err, "set up a watch");
	else if (!id || (registry_find(id, false, &ref, err) == 0 && follow(watch, &ref, err) == 0))
		return watch;
	sbx_watch_free(watch);
	return NULL;
}

void sbx_watch_free(struct sbx_watch *watch)
{
	if (!watch)
		return;
	for_each_listed(source, &watch->sources)
		forget(source);
	watch_close(&watch->search);
	fd_close(&watch->search.loop);
	free(watch);
}

int sbx_watch_fd(const struct sbx_watch *watch)
{
	return watch->search.loop;
}

char *sbx_watch_next(struct sbx_watch *watch)
{
	watch->event = NULL;
	while (!watch->event && loop_step(watch->search.loop, 0) > 0)
		;
	return watch->event;
}

int sbx_sandbox_answer(struct sbx_sandbox *sandbox, const char *target, enum sbx_answer answer,
		       struct sbx_error *err)
{
	return connection_ask(sandbox,
			      MESSAGE(REQUEST_ANSWER, BODY(control_answer, answer),
				      .data = buffer_of_text(target)),
			      NULL, err);
}
