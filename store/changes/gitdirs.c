/* What has been checked is written from memory, since a sandbox that still runs can change it. */
#include "store/changes/gitdirs.h"

#include <libgen.h>

#include "base/path.h"
#include "git/index.h"
#include "git/layout.h"
#include "git/refs.h"
#include "git/settings.h"
#include "store/changes/conflicts.h"

struct subject {
	struct changes *changes;
	struct change *change;
	struct git_path where;
	const char
		*unit; /* its git directory from the workspace, with a slash unless it is empty */
	struct buffer ours, theirs;
	bool host_changed;
};

/* In a git directory, it is enough to name what holds it there, such as `hooks`. */
static void withhold_if(struct change *change, bool condition)
{
	size_t length = change->in_gitdir ? MIN(change->unit_length, strlen(change->path))
					  : strlen(change->path);

	if (condition)
		change->withheld =
			MAX(change->withheld, length + strcspn(change->path + length, "/"));
}

static struct buffer read_from(struct changes *changes, int top, const char *dir, const char *name)
{
	auto_buffer bytes = changes_read(top, arena_printf(&changes->arena, "%s%s", dir, name),
					 MAX_MERGED_BYTES);

	return bytes.data ? changes_keep(changes, bytes) : (struct buffer){ 0 };
}

/* The host's, or for a new git directory the sandbox's. */
static struct buffer read_in_unit(const struct subject *subject, const char *name)
{
	struct buffer bytes =
		read_from(subject->changes, subject->changes->host, subject->unit, name);

	return bytes.data
		       ? bytes
		       : read_from(subject->changes, subject->changes->upper, subject->unit, name);
}

static struct git_path classify(struct changes *changes, const char *path, size_t gitdir_length,
				bool is_dir)
{
	const char *gitdir = arena_printf(&changes->arena, "./%.*s", (int)gitdir_length, path);
	auto_fd host = path_open_direct(changes->host, gitdir, O_PATH | O_DIRECTORY);
	auto_fd upper = path_open_direct(changes->upper, gitdir, O_PATH | O_DIRECTORY);

	return gitdir_classify(
		arena_printf(&changes->arena, "%s%s", path + gitdir_length, is_dir ? "/" : ""),
		host < 0 ? upper : host, upper);
}

/* The path from the workspace that a line of text names, or NULL if it leaves that. */
static const char *follow(struct changes *changes, const char *dir, const char *line)
{
	size_t length = line ? strcspn(line, "\n") : 0;

	if (!length || (line[length] && line[length + 1]) ||
	    strstr(line + strspn(line, "./"), ".."))
		return NULL;

	char *path = *line == '/' ? arena_copy(&changes->arena, line, length)
				  : arena_printf(&changes->arena, "%s/%s/%.*s", changes->workspace,
						 dir, (int)length, line);

	path_clean(path);

	const char *below = path_below(path, changes->workspace);

	return below && *below ? below + 1 : NULL;
}

/* A .git file may lead only to a git directory in another, where the same rules hold. */
static void judge_pointer(struct changes *changes, struct change *change)
{
	struct buffer text = read_from(changes, changes->upper, change->path, "");
	const char *target =
		S_ISREG(change->after.st_mode) && text.data && strlen(text.data) == text.size
			? follow(changes, changes_parent_of(changes, change->path),
				 text_after(text.data, "gitdir: "))
			: NULL;
	const char *marked = target ? arena_printf(&changes->arena, "/%s", target) : "";
	const char *gitdir = strstr(marked, "/.git/");
	size_t length = gitdir ? (size_t)(gitdir - marked) + strlen(".git/") : 0;
	struct git_path where =
		gitdir ? classify(changes, target, length, true) : (struct git_path){ 0 };

	change->contents = S_ISREG(change->after.st_mode) ? text : change->contents;
	withhold_if(change, !gitdir || !strchr(change->path, '/') || where.unit == UNIT_TOP ||
				    where.unit_length != strlen(target + length) + 1);
}

static bool is_deleted(const struct changes *changes, const char *path)
{
	for_each_change(change, changes)
		if (!change->after.st_mode && !strcmp(change->path, path))
			return true;
	return faccessat(changes->host, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
}

/* git in the sandbox prunes each worktree that it cannot see. */
static bool is_others_worktree(const struct subject *subject)
{
	struct changes *changes = subject->changes;
	const char *file = follow(changes, subject->unit, read_in_unit(subject, "gitdir").data);

	return !file || !gitdir_is_tree_path(changes_parent_of(changes, file)) ||
	       (!read_from(changes, changes->upper, subject->unit, "HEAD").data &&
		is_deleted(changes, arena_printf(&changes->arena, "%sHEAD", subject->unit)) &&
		!is_deleted(changes, file));
}

/* Without a base, the keys on which the two agree are the best that can be said of it. */
static struct gitconfig find_base_config(const struct subject *subject,
					 const struct gitconfig *host,
					 const struct gitconfig *theirs)
{
	struct changes *changes = subject->changes;
	struct base base = conflicts_find_base(changes, subject->change->path);
	struct gitconfig known = base.exact ? gitconfig_parse(&changes->arena, base.bytes) : *host;
	json_auto_t *ours = gitconfig_map(host), *other = gitconfig_map(theirs);
	auto_buffer text = { 0 };
	const char *previous = NULL;

	for_each_setting(setting, &known)
		if (base.exact || !subject->host_changed ||
		    json_equal(json_object_get(ours, setting->key),
			       json_object_get(other, setting->key)))
			previous =
				settings_show_one(&text, previous, setting->key, setting->value, 0);
	return gitconfig_parse(&changes->arena, changes_keep(changes, text));
}

static struct buffer edit_config(struct changes *changes, const struct gitconfig *host,
				 const json_t *edits)
{
	auto_buffer text = { 0 };

	gitconfig_edit(host, edits, &text);
	return changes_keep(changes, text);
}

static void judge_config(const struct subject *subject)
{
	struct changes *changes = subject->changes;
	struct change *change = subject->change;
	struct gitconfig host = gitconfig_parse(&changes->arena, subject->ours);
	struct gitconfig theirs = gitconfig_parse(&changes->arena, subject->theirs);
	struct gitconfig base = find_base_config(subject, &host, &theirs);
	struct buffer untrusted = buffer_of(changes->workspace, strlen(changes->workspace) + 1);
	char *gitdir = arena_printf(&changes->arena, "%s/%s", changes->workspace, subject->unit);

	path_clean(gitdir);

	struct settings_place place = { gitdir,
					changes_parent_of(changes, gitdir),
					&untrusted,
					.is_new = !change->before.st_mode,
					.is_module = subject->where.unit == UNIT_MODULE,
					.is_planned = true };
	auto_settings_merge all = settings_merge(NULL, 0, &host, &base, &theirs);
	auto_settings_merge some = settings_merge(&place, 0, &host, &base, &theirs);

	withhold_if(change,
		    json_object_size(some.held) || json_object_size(all.lost) || host.malformed);
	change->conflict = json_object_size(all.lost) ? "both changed the same setting" : NULL;
	change->dropped =
		change->before.st_mode && !json_object_size(all.edits) && !change->conflict;
	if (change->withheld && json_object_size(some.edits) && !host.malformed &&
	    !changes_withhold(changes, change->path, S_IFREG))
		change->harmless = edit_config(changes, &host, some.edits);
	/* This one is what --force writes too, so that the host's credentials stay. */
	json_object_update(all.edits, all.lost);
	change->contents = edit_config(changes, &host, all.edits);
	change->after.st_mode =
		change->before.st_mode ? change->before.st_mode : change->after.st_mode;
}

static void judge_index(const struct subject *subject)
{
	struct changes *changes = subject->changes;
	struct change *change = subject->change;
	struct gitconfig config = gitconfig_parse(
		&changes->arena,
		read_in_unit(subject,
			     subject->where.unit == UNIT_WORKTREE ? "../../config" : "config"));
	size_t id_size = gitindex_id_size(&config);
	struct base kept = subject->host_changed ? conflicts_find_base(changes, change->path)
						 : (struct base){ 0 };
	auto_gitindex ours = gitindex_parse(subject->ours, id_size),
		      theirs = gitindex_parse(subject->theirs, id_size);
	auto_gitindex base =
		gitindex_parse(subject->host_changed ? kept.bytes : subject->ours, id_size);
	auto_buffer exported = { 0 }, merged = { 0 };
	uint64_t digest = gitindex_digest(&theirs);
	const struct gitindex_owner anyone = { 0 };

	change->contents =
		changes_keep(changes, gitindex_export(&theirs, anyone, anyone, &exported));
	withhold_if(change, !gitindex_is_harmless(&theirs));
	change->dropped =
		change->before.st_mode && (digest == gitindex_digest(&ours) ||
					   (base.bytes.data && digest == gitindex_digest(&base)));
	if (change->dropped || gitindex_digest(&ours) == gitindex_digest(&base))
		return;
	if (gitindex_merge(&base, &ours, &theirs, &merged) == 0)
		change->contents = changes_keep(changes, merged);
	else
		change->conflict = "both staged changes to the same file";
}

static bool judge_file(struct subject *subject)
{
	struct changes *changes = subject->changes;
	struct change *change = subject->change;
	const struct git_rule *rule = subject->where.rule;
	auto_buffer merged = { 0 };

	subject->ours = read_from(changes, changes->host, change->path, "");
	subject->theirs = read_from(changes, changes->upper, change->path, "");
	subject->host_changed = conflicts_are_possible(changes, change);
	if (!subject->theirs.data ||
	    (rule->part == PART_CONFIG &&
	     gitconfig_parse(&changes->arena, subject->theirs).malformed) ||
	    (rule->part == PART_REF && !ref_is_value(subject->theirs)) ||
	    (rule->part == PART_WORKTREE_PATH &&
	     !follow(changes, subject->unit, subject->theirs.data)) ||
	    (rule->check && !rule->check(&subject->theirs))) {
		withhold_if(change, true);
		return false;
	}
	if (rule->part == PART_CONFIG || rule->part == PART_INDEX) {
		(rule->part == PART_CONFIG ? judge_config : judge_index)(subject);
		return true;
	}
	change->contents = subject->theirs;
	if (!subject->host_changed || (rule->part == PART_LOG && !subject->ours.data))
		return !subject->host_changed || !conflicts_find_base(changes, change->path).mode ||
		       (change->dropped = true);
	if (rule->part == PART_LOG && subject->ours.data) {
		gitdir_merge_log(subject->ours, subject->theirs, &merged);
		change->contents = changes_keep(changes, merged);
		change->dropped = merged.size == subject->ours.size;
	}
	change->dropped |= rule->part == PART_SCRATCH && subject->ours.data;
	if (rule->check && subject->ours.data && !conflicts_find_base(changes, change->path).exact)
		change->conflict = "both changed it";
	return rule->part == PART_LOG || rule->part == PART_SCRATCH || change->conflict;
}

/* An object that the sandbox's `git gc` dropped may be one that the host has come to need. */
static bool judge_in_gitdir(struct changes *changes, struct change *change)
{
	mode_t before = change->before.st_mode, after = change->after.st_mode;
	struct subject subject = { changes, change,
				   classify(changes, change->path, change->gitdir_length,
					    S_ISDIR(after ? after : before)) };
	const char *whole = arena_printf(&changes->arena, "%s/", change->path);
	enum git_part part = subject.where.rule->part;

	subject.unit = arena_copy(&changes->arena, whole,
				  change->gitdir_length + subject.where.unit_length);

	const char *rest = whole + strlen(subject.unit);

	change->unit_length = strlen(subject.unit);
	change->part = part;
	/* A ref's own conflict is enough. Its log must only not be lost. */
	if (part == PART_LOG && !after && !S_ISDIR(before))
		return (change->dropped = conflicts_are_possible(changes, change)), true;
	if (part == PART_IGNORED ||
	    (subject.where.unit == UNIT_WORKTREE && is_others_worktree(&subject)) ||
	    (part == PART_OBJECTS && before && !text_after(rest, "reftable/")) ||
	    (!after && S_ISDIR(before) && text_lists("refs/ refs/heads/ refs/tags/", rest, " ") &&
	     subject.where.unit != UNIT_WORKTREE))
		return change->dropped = true;
	if (S_ISLNK(before) || S_ISLNK(after) || S_ISFIFO(after) ||
	    (before && after && (before ^ after) & S_IFMT) ||
	    ((part == PART_UNKNOWN || part == PART_PROGRAM) && !S_ISDIR(after) &&
	     (after || !subject.where.rule->per_worktree)) ||
	    (!after && text_lists("HEAD/ config/", rest, " ") &&
	     subject.where.unit != UNIT_WORKTREE))
		withhold_if(change, true);
	else if (S_ISREG(after) && part != PART_OBJECTS)
		return judge_file(&subject);
	/* git makes and removes these as it needs them. */
	return S_ISDIR(after) && !before;
}

static bool is_in_view(const struct changes *changes, const char *dir, const char *name)
{
	char path[2 * PATH_MAX];

	print_into(path, "%s/%s", dir, name);
	return faccessat(changes->upper, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
	       faccessat(changes->host, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool gitdirs_judge(struct changes *changes, struct change *change)
{
	const char *name = path_name(change->path);

	if (change->in_gitdir)
		return judge_in_gitdir(changes, change);
	if (!strcasecmp(name, ".git") && change->after.st_mode && !S_ISDIR(change->after.st_mode))
		judge_pointer(changes, change);
	/* It would make an ordinary directory a git directory, whose config nobody has checked. */
	if (change->after.st_mode && text_lists("HEAD objects refs commondir", name, " ")) {
		const char *dir = changes_parent_of(changes, change->path);
		bool completes =
			!strcmp(name, "HEAD") ||
			(!change->before.st_mode &&
			 faccessat(changes->host, arena_printf(&changes->arena, "%s/HEAD", dir),
				   F_OK, AT_SYMLINK_NOFOLLOW) == 0);

		if (!completes ||
		    !(is_in_view(changes, dir, "commondir") ||
		      (is_in_view(changes, dir, "objects") && is_in_view(changes, dir, "refs"))))
			return false;
		/* With all that is in it, which comes next. */
		strings_add(&changes->withheld, change->path);
		withhold_if(change, true);
	}
	return false;
}
