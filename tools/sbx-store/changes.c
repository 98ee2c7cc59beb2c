/* `diff`, `apply` and `discard`. */
#include "store/changes/changes.h"

#include "base/path.h"
#include "ns/ns.h"
#include "store/changes/history.h"
#include "tools/sbx-store/verbs.h"

struct review {
	struct changes changes;
	char **paths;
	const char *patch, *stat, *json;
};

static void print_change(const struct change *change)
{
	mode_t before = change->before.st_mode, after = change->after.st_mode;

	printf("%-9s", change_kind(change));
	print_safely(change->path, 0);
	printf("%s", S_ISDIR(after ? after : before) ? "/" : S_ISLNK(after) ? " (a symlink)" : "");
	if (before && after && !((before ^ after) & S_IFMT) && before != after)
		printf(" (mode %04o to %04o)", before & 07777, after & 07777);
	if (change->conflict)
		printf(" (a conflict: %s)", change->conflict);
	else if (change->merged)
		printf(" (merges with the host's edit)");
	puts(change->withheld ? " (protected: applied only if named)" : "");
}

/* Each run of changes that has the same directory to be folded into gets one line. */
static void print_summary(struct changes *changes, bool folding)
{
	const char *dir = NULL;
	size_t count = 0, deleted = 0;

	for (size_t i = 0; i <= changes->count; i++) {
		const struct change *change = i < changes->count ? &changes->all[i] : NULL;

		if (dir && (!change || !path_below(change->path, dir))) {
			printf("%-9s", strcmp(path_name(dir), ".git") ? "ignored" : "git");
			print_safely(dir, 0);
			printf("/ (%zu added or changed, %zu deleted; name it to list them)\n",
			       count - deleted, deleted);
			dir = NULL;
		}
		if (!change || !change->beneath_named)
			continue;

		bool foldable = folding && !change->withheld && !change->conflict;

		if (foldable && !dir && (dir = history_find_fold(changes, change)))
			count = deleted = 0;
		if (!foldable || !dir)
			print_change(change);
		count += foldable;
		deleted += foldable && !change->after.st_mode;
	}
}

static int show(void *context, struct sbx_error *err)
{
	struct review *review = context;
	struct changes *changes = &review->changes;
	bool as_patch = review->patch || review->stat;

	if (changes_find(changes, err) < 0 || changes_choose(changes, review->paths, err) < 0)
		return -1;
	if (as_patch && changes_print_patch(changes, review->stat, err) < 0)
		return -1;
	if (review->json) {
		json_t *list = json_array();

		for_each_change(change, changes)
			if (change->beneath_named)
				json_array_append_new(list, change_describe(change));
		if (print_json(json_pack("{ss so so}", "id", changes->ref.id.text, "workspace",
					 json_of_text(changes->workspace), "changes", list),
			       true) < 0)
			return fail_memory(err);
	} else if (!as_patch) {
		print_summary(changes, !*review->paths);
	}
	return print_flush(err);
}

int store_diff(struct call *call)
{
	struct review review = { 0 };

	if (call_parse(call,
		       { "patch", 0, NULL, "print a patch that `git apply` takes", &review.patch },
		       { "stat", 0, NULL, "count the lines that each file gains and loses",
			 &review.stat },
		       JSON_OPTION(&review.json)) < 0)
		return -1;
	if (!!review.patch + !!review.stat + !!review.json > 1)
		return fail(&call->err, EINVAL, "choose one of --patch, --stat and --json");
	review.paths = call->operands + 1;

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
		left += !change->applied;
		if (json) {
			json_array_append_new(
				json_object_get(lists, change->applied ? "applied" : "left"),
				json_of_text(change->path));
		} else if (!change->applied && change->withheld) {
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
	const char *json = NULL, *force = NULL;

	if (call_parse(call,
		       { "force", 0, NULL, "let the sandbox win each conflict in the named paths",
			 &force },
		       JSON_OPTION(&json)) < 0)
		return -1;

	CLEANUP(changes_close) struct changes changes;

	return changes_open(&changes, call->operands[0], &call->err) < 0
		       ? -1
		       : changes_apply(&changes,
				       &(struct application){ call->operands + 1, force, report,
							      (void *)json },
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
