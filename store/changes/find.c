/* Turns the differences from the host's directory into the sandbox's own changes, and picks some.
 */
#include "store/changes/changes.h"

#include "base/path.h"
#include "store/changes/conflicts.h"
#include "store/changes/gitdirs.h"
#include "store/changes/history.h"
#include "store/changes/refs.h"

/* A directory that the host has deleted is no change by itself, only for what is left in it. */
static void drop_needless(struct changes *changes)
{
	const char *next = "";
	size_t kept = 0;

	for (struct change *change = changes->all + changes->count; change-- > changes->all;) {
		if (change->conflict && S_ISDIR(change->after.st_mode) && !change->before.st_mode)
			change->dropped |= !path_below(next, change->path);
		next = change->dropped ? next : change->path;
	}
	next = "";
	/* Nor can a directory go while something in it stays. */
	for_each_change(change, changes) {
		change->dropped |= S_ISDIR(change->before.st_mode) && !change->after.st_mode &&
				   path_below(next, change->path);
		next = change->dropped && change->before.st_mode ? change->path : next;
	}
	for_each_change(change, changes)
		if (!change->dropped)
			changes->all[kept++] = *change;
	changes->count = kept;
}

int changes_find(struct changes *changes, struct sbx_error *err)
{
	if (changes_walk(changes, err) < 0)
		return -1;
	if (changes->count)
		history_withhold_hooks(changes);
	for_each_change(change, changes) {
		change->withheld = changes_withhold(changes, change->path, change->after.st_mode);
		if (gitdirs_judge(changes, change) || !conflicts_are_possible(changes, change))
			continue;

		struct buffer checked = change->contents;

		conflicts_resolve(changes, change);
		/* A merge of two texts that were checked has not been checked itself. */
		if (change->merged && checked.data &&
		    !text_matches("*/packed-refs */exclude", change->path) && !change->dropped) {
			change->contents = checked;
			change->conflict = "both changed it";
		}
	}
	refs_compare(changes);
	drop_needless(changes);
	return 0;
}

/* A path names itself and what is beneath it. A protected one counts only if it is itself named. */
static int choose_named(struct changes *changes, const char *given, struct sbx_error *err)
{
	char *whole = *given == '/'
			      ? arena_strdup(&changes->arena, given)
			      : arena_printf(&changes->arena, "%s/%s", changes->workspace, given);
	bool found = false;

	path_clean(whole);

	const char *path = path_below(whole, changes->workspace);

	path = path && *path ? path + 1 : path;
	for_each_change(change, changes)
		if (path && (!*path || path_below(change->path, path))) {
			change->chosen |= change->withheld <= strlen(path);
			change->beneath_named = found = true;
		}
	for_each_of(change, changes->retouched, changes->retouched_count)
		if (path && (!*path || path_below(change->path, path)))
			change->chosen = found = true;
	return found ? 0
		     : fail(err, ENOENT, "%s has no changes; paths start at the workspace", given);
}

int changes_choose(struct changes *changes, char **paths, struct sbx_error *err)
{
	for (size_t i = 0; !*paths && i < changes->count; i++) {
		changes->all[i].chosen = !changes->all[i].withheld;
		changes->all[i].beneath_named = true;
	}
	for (size_t i = 0; !*paths && i < changes->retouched_count; i++)
		changes->retouched[i].chosen = true;
	for (; *paths; paths++)
		if (choose_named(changes, *paths, err) < 0)
			return -1;
	return 0;
}
