/* `diff` and `discard`. */
#include "tools/sbx-store/store.h"

#include <sys/file.h>

#include "base/json.h"
#include "ns/ns.h"

struct review {
	struct call *call;
	struct changes changes;
	const char *patch, *json;
};

static void print_summary(const struct changes *changes)
{
	for (const struct change *change = changes->all; change < changes->all + changes->count;
	     change++) {
		mode_t before = change->before.st_mode, after = change->after.st_mode;

		printf("%-9s", change_kind(change));
		print_safely(change->path, 0);
		printf("%s", S_ISDIR(after ? after : before) ? "/"
			     : S_ISLNK(after)                ? " (a link)"
							     : "");
		if (before && after && !((before ^ after) & S_IFMT) && before != after)
			printf(" (mode %04o to %04o)", before & 07777, after & 07777);
		puts(change->withheld ? " (protected: applied only if named)" : "");
	}
}

static int show(void *context, struct sbx_error *err)
{
	struct review *review = context;
	struct changes *changes = &review->changes;

	if (changes_find(changes, err) < 0 || (review->patch && patch_print(changes, err) < 0))
		return -1;
	if (review->json) {
		json_t *list = json_array();

		for (size_t i = 0; i < changes->count; i++)
			json_array_append_new(list, change_describe(&changes->all[i]));

		json_auto_t *whole = json_pack("{ss so so}", "id", changes->id.text, "workspace",
					       json_of_text(changes->workspace), "changes", list);

		if (print_json(review->call, whole, true) < 0)
			return fail_memory(err);
	} else if (!review->patch) {
		print_summary(changes);
	}
	return output_flush(err);
}

int store_diff(struct call *call)
{
	struct review review = { call };

	if (call_parse(call,
		       (struct usage){ .options = OPTIONS({ "patch", 0, NULL,
							    "print a patch that `git apply` takes",
							    &review.patch },
							  JSON_OPTION(&review.json)) }) < 0)
		return -1;
	if (review.patch && review.json)
		return fail(&call->err, EINVAL, "choose one of --patch and --json");

	int status = changes_open(&review.changes, call->operands[0], &call->err) < 0
			     ? -1
			     : ns_run_as_owner(show, &review, &call->err);

	changes_close(&review.changes);
	return status;
}

int changes_seize(struct changes *changes, struct sbx_error *err)
{
	struct sbx_sandbox *sandbox = connection_find(changes->id.text, err);
	int status = sandbox ? sbx_sandbox_kill(sandbox, err) : -1;

	sbx_sandbox_free(sandbox);
	/* A listing, or an apply that has just been killed, may hold it for a moment more. */
	for (int waited_ms = 0; status == 0 && flock(changes->dir, LOCK_EX | LOCK_NB) < 0;
	     waited_ms++) {
		if (waited_ms == 2000)
			return fail(
				err, EBUSY,
				"the changes of %s are in use, by an sbx-run that has not ended or by another apply",
				changes->id.text);
		usleep(1000);
	}
	return status;
}

int store_discard(struct call *call)
{
	if (call_parse(call, (struct usage){ 0 }) < 0)
		return -1;
	for (char **id = call->operands; *id; id++) {
		CLEANUP(changes_close) struct changes changes;

		/* A record that is damaged can still be thrown away. */
		if ((changes_open(&changes, *id, &call->err) < 0 && call->err.code != EBADMSG) ||
		    changes_seize(&changes, &call->err) < 0 ||
		    store_release(changes.store, changes.id.text, &changes.dir, &call->err) < 0)
			return -1;
	}
	return 0;
}
