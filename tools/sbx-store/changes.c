/* `diff`, `apply` and `discard`. */
#include "store/changes/changes.h"

#include "ns/ns.h"
#include "tools/sbx-store/verbs.h"

struct review {
	struct changes changes;
	const char *patch, *json;
};

static void print_summary(const struct changes *changes)
{
	for_each_change(change, changes) {
		mode_t before = change->before.st_mode, after = change->after.st_mode;

		printf("%-9s", change_kind(change));
		print_safely(change->path, 0);
		printf("%s", S_ISDIR(after ? after : before) ? "/"
			     : S_ISLNK(after)                ? " (a symlink)"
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

	if (changes_find(changes, err) < 0 ||
	    (review->patch && changes_print_patch(changes, err) < 0))
		return -1;
	if (review->json) {
		json_t *list = json_array();

		for_each_change(change, changes)
			json_array_append_new(list, change_describe(change));
		if (print_json(json_pack("{ss so so}", "id", changes->ref.id.text, "workspace",
					 json_of_text(changes->workspace), "changes", list),
			       true) < 0)
			return fail_memory(err);
	} else if (!review->patch) {
		print_summary(changes);
	}
	return print_flush(err);
}

int store_diff(struct call *call)
{
	struct review review = { 0 };

	if (call_parse(call,
		       { "patch", 0, NULL, "print a patch that `git apply` takes", &review.patch },
		       JSON_OPTION(&review.json)) < 0)
		return -1;
	if (review.patch && review.json)
		return fail(&call->err, EINVAL, "choose one of --patch and --json");

	int status = changes_open(&review.changes, call->operands[0], &call->err) < 0
			     ? -1
			     : ns_run_as_owner(show, &review, &call->err);

	changes_close(&review.changes);
	return status;
}

static int report(const struct changes *changes, void *json, struct sbx_error *err)
{
	json_auto_t *lists = json_pack("{s[] s[]}", "applied", "left");
	size_t left = 0;

	for_each_change(change, changes) {
		left += !change->chosen;
		if (json) {
			json_array_append_new(
				json_object_get(lists, change->chosen ? "applied" : "left"),
				json_of_text(change->path));
		} else if (!change->chosen && change->withheld) {
			printf("left out, as it is protected; name it to apply it: ");
			print_safely(change->path, 0);
			putchar('\n');
		}
	}
	if (json)
		print_json(json_incref(lists), true);
	else
		printf("applied %zu; %zu left%s%s\n", changes->count - left, left,
		       left ? " in " : "", left ? changes->ref.id.text : "");
	return print_flush(err);
}

int store_apply(struct call *call)
{
	const char *json = NULL;

	if (call_parse(call, JSON_OPTION(&json)) < 0)
		return -1;

	CLEANUP(changes_close) struct changes changes;

	return changes_open(&changes, call->operands[0], &call->err) < 0
		       ? -1
		       : changes_apply(&changes, call->operands + 1, report, (void *)json,
				       &call->err);
}

int store_discard(struct call *call)
{
	if (call_parse(call, NO_OPTIONS) < 0)
		return -1;
	for (char **id = call->operands; *id; id++) {
		CLEANUP(changes_close) struct changes changes;

		/* A record that is damaged can still be thrown away. */
		if ((changes_open(&changes, *id, &call->err) < 0 && call->err.code != EBADMSG) ||
		    (registry_seize(&changes.entry, &changes.ref, &call->err) < 0 &&
		     call->err.code != EBADMSG) ||
		    registry_remove(&changes.entry, &call->err) < 0)
			return -1;
	}
	return 0;
}
