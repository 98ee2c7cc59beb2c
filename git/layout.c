/* The allowlist of files that may cross from a sandbox into a git directory of the host's. */
#include "git/layout.h"

#include "base/fd.h"
#include "base/path.h"
#include "git/config.h"
#include "git/refs.h"

/* Any other strategy is a program, git-merge-NAME. */
#define STRATEGIES "ort recursive resolve octopus ours subtree"

static bool is_head(struct buffer *text)
{
	return ref_is_value(*text);
}

/* Keeps the lines of a rebase's list that run nothing. */
static bool drop_commands(struct buffer *text)
{
	static const char harmless[] =
		"p pick revert e edit r reword f fixup s squash b break l label "
		"t reset m merge u update-ref noop d drop";
	size_t kept = 0;

	for (size_t at = 0, length; at < text->size; at += length) {
		const char *line = text->data + at, *end = memchr(line, '\n', text->size - at);
		const char *word = line + strspn(line, " \t");

		length = end ? (size_t)(end - line) + 1 : text->size - at;
		if (*word == '#' || *word == '\n' ||
		    text_lists(harmless, text_of("%.*s", (int)strcspn(word, " \t\r\n"), word).text,
			       " ")) {
			memmove(text->data + kept, line, length);
			kept += length;
		}
	}
	if (text->data)
		text->data[text->size = kept] = '\0';
	return true;
}

static bool is_line_of(const struct buffer *text, const char *choices)
{
	size_t length = text->size ? strcspn(text->data, "\n") : 0;

	return length + 1 >= text->size &&
	       text_lists(choices, text_of("%.*s", (int)length, length ? text->data : "").text,
			  " ");
}

static bool is_strategy(struct buffer *text)
{
	return is_line_of(text, STRATEGIES);
}

static bool is_common_dir(struct buffer *text)
{
	return is_line_of(text, "../..");
}

static bool names_known_strategy(struct buffer *text)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct gitconfig options = gitconfig_parse(&arena, *text);

	for_each_setting(option, &options)
		if (!text_after(option->key, "options.") ||
		    (!strcmp(option->key, "options.strategy") &&
		     (!option->value || !text_lists(STRATEGIES, option->value, " "))))
			return false;
	return !options.malformed;
}

/* Older releases of git give these to a shell. */
static bool is_plain(struct buffer *text)
{
	return !text->size ||
	       (strspn(text->data, ALPHANUMERIC " \n'/._+-") == text->size && *text->data != '-');
}

/* They go to `git apply`, which has options that write outside the work tree. */
static bool has_mild_options(struct buffer *text)
{
	static const char mild[] =
		"'-p* '-C* '-q' '--whitespace=* '--ignore-space-change' '--ignore-whitespace' '--reject'";

	for (size_t at = 0, length; at < text->size; at += length + 1) {
		length = strcspn(text->data + at, " \n");
		if (length &&
		    !text_matches(mild, text_of("%.*s", (int)length, text->data + at).text))
			return false;
	}
	return !text->size || !strchr(text->data, '\\');
}

/* Each record is an id, a tab and a path that rerere may write. */
static bool names_tree_paths(struct buffer *text)
{
	for_each_string(record, text)
		if (!strchr(record, '\t') || !gitdir_is_tree_path(strchr(record, '\t') + 1))
			return false;
	return true;
}

enum { COMMON, OWN };

/* The first row that matches counts. A directory's own path leaves "" after `dir`. */
static const struct git_rule rules[] = {
	{ "objects/info/", "alternates http-alternates", PART_PROGRAM },
	{ "", "objects/* lfs/* reftable/*", PART_OBJECTS },
	{ "", "*.lock rebase-apply/patch-merge-*", PART_IGNORED },
	{ "refs/", "bisect/* worktree/* rewritten/*", PART_REF, OWN },
	{ "refs/", "*", PART_REF },
	{ "logs/", "HEAD", PART_LOG, OWN },
	{ "", "logs/ logs/refs/*", PART_LOG },
	{ "",
	  "hooks/*.sample sbx/* gc.pid gc.log index.stash.* *.new BISECT_RUN "
	  "fsmonitor--daemon* info/refs info/refs_* sharedindex_* shallow_* branches/ *credentials",
	  PART_IGNORED },
	{ "", "hooks/* remotes/* branches/* commondir", PART_PROGRAM },
	{ "", "config", PART_CONFIG },
	{ "", "config.worktree", PART_CONFIG, OWN },
	{ "", "HEAD", PART_STATE, OWN, is_head },
	{ "", "index sharedindex.*", PART_INDEX, OWN },
	{ "", "packed-refs", PART_PACKED_REFS },
	{ "", "info/ info/exclude info/attributes shallow description rr-cache/*", PART_STATE },
	{ "", "ORIG_HEAD FETCH_HEAD AUTO_MERGE *_EDITMSG EDIT_DESCRIPTION ADD_EDIT.patch",
	  PART_SCRATCH, OWN },
	{ "",
	  "info/sparse-checkout MERGE_HEAD MERGE_MSG MERGE_MODE MERGE_AUTOSTASH SQUASH_MSG "
	  "CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD BISECT_HEAD BISECT_LOG BISECT_EXPECTED_REV "
	  "BISECT_ANCESTORS_OK BISECT_FIRST_PARENT NOTES_MERGE_PARTIAL NOTES_MERGE_REF locked "
	  "rebase-merge/ rebase-apply/ sequencer/",
	  PART_STATE, OWN },
	{ "", "BISECT_START BISECT_TERMS BISECT_NAMES BISECT_RESET_WHEN_FOUND", PART_STATE, OWN,
	  is_plain },
	{ "", "MERGE_RR", PART_STATE, OWN, names_tree_paths },
	{ "", "rebase-merge/git-rebase-todo rebase-merge/git-rebase-todo.backup sequencer/todo",
	  PART_STATE, OWN, drop_commands },
	{ "", "rebase-merge/strategy rebase-apply/strategy", PART_STATE, OWN, is_strategy },
	{ "", "rebase-apply/apply-opt", PART_STATE, OWN, has_mild_options },
	{ "", "sequencer/opts", PART_STATE, OWN, names_known_strategy },
	{ "sequencer/", "head abort-safety", PART_STATE, OWN },
	{ "rebase-merge/",
	  "allow_rerere_autoupdate amend author-script autostash cdate_is_adate current-fixups done "
	  "drop_redundant_commits dropped end gpg_sign_opt head-name ignore_date interactive "
	  "keep_redundant_commits message message-fixup message-squash msgnum "
	  "no-reschedule-failed-exec onto orig-head patch quiet refs-to-delete reschedule-failed-exec "
	  "rewritten-list rewritten-pending signoff squash-onto stopped-sha strategy_opts update-refs "
	  "verbose",
	  PART_STATE, OWN },
	{ "rebase-apply/",
	  "0* 1* 2* 3* 4* 5* 6* 7* 8* 9* abort-safety allow_rerere_autoupdate applying author-script "
	  "autostash dirtyindex final-commit gpg_sign_opt head-name info keep last messageid msg next "
	  "onto orig-head original-commit patch quiet quoted-cr rebasing rerere-autoupdate rewritten "
	  "scissors sign signoff threeway utf8 verbose",
	  PART_STATE, OWN },
	{ "", "rebase-merge/* rebase-apply/* sequencer/*", PART_PROGRAM, OWN },
	{ "", "*", PART_UNKNOWN },
};

static const struct git_rule between = { .part = PART_BETWEEN }, stray = { .part = PART_IGNORED };
static const struct git_rule itself = { .part = PART_STATE };
static const struct git_rule common_dir = { .part = PART_STATE, OWN, is_common_dir };
static const struct git_rule worktree_path = { .part = PART_WORKTREE_PATH, OWN };

bool gitdir_is_set_aside(const char *name)
{
	const char *mark = strstr(name, KEPT_MARK);

	return mark && strspn(mark + strlen(KEPT_MARK), HEX_DIGITS) == 8;
}

static const struct git_rule *find_rule(const char *rest, enum git_unit unit)
{
	if (!*rest)
		return &itself;
	/* What sbx has set aside or kept is inert, though a ref may have such a name. */
	if (gitdir_is_set_aside(rest) && !text_matches("refs/* logs/*", rest))
		return &stray;
	if (unit == UNIT_WORKTREE && text_lists("commondir gitdir", rest, " "))
		return *rest == 'c' ? &common_dir : &worktree_path;
	for (const struct git_rule *rule = rules;; rule++)
		if (text_after(rest, rule->dir) &&
		    text_matches(rule->names, rest + strlen(rule->dir)))
			return rule;
}

static bool holds(int parent, const char *path, size_t length, const char *name, bool as_dir)
{
	char whole[PATH_MAX];
	struct stat status;

	print_into(whole, "%.*s%s", (int)length, path, name);
	return fstatat(parent, whole, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       (as_dir || !S_ISDIR(status.st_mode));
}

/* One that the host has on the way to a module can never be made a module itself. */
static bool is_module(const char *path, size_t length, int real, int other)
{
	if (holds(real, path, length, "HEAD", false))
		return true;
	if (other < 0 || !holds(other, path, length, "HEAD", false))
		return false;

	auto_free char *dir = strndup(path, length);
	auto_dir listing = dir ? dir_open(real, dir) : NULL;

	return listing ? !dir_next(listing) : errno == ENOENT;
}

struct git_path gitdir_classify(const char *path, int real, int other)
{
	struct git_path found = { .unit = UNIT_TOP };

	for (;;) {
		const char *rest = path + found.unit_length, *module = text_after(rest, "modules/");
		const char *name = module || found.unit == UNIT_WORKTREE
					   ? module
					   : text_after(rest, "worktrees/");

		if (!name) {
			found.rule = find_rule(rest, found.unit);
			return found;
		}
		const char *slash = strchr(name, '/');

		while (slash && module && !is_module(path, (size_t)(slash + 1 - path), real, other))
			slash = strchr(slash + 1, '/');
		if (!slash) {
			found.rule = *path_name(path) ? &stray : &between;
			return found;
		}
		found.unit = module ? UNIT_MODULE : UNIT_WORKTREE;
		found.unit_length = (size_t)(slash + 1 - path);
	}
}

bool gitdir_is_tracked(const char *path, struct git_path where)
{
	const char *rest = path + where.unit_length;

	if (where.rule->part != PART_OBJECTS)
		return where.rule->part != PART_IGNORED;
	return !*path_name(path) && !text_after(rest, "lfs/objects/") &&
	       text_matches("objects/ objects/info/* objects/pack/ reftable/ lfs/*", rest);
}

bool gitdir_is_one(int parent, const char *path)
{
	size_t length = strlen(path);

	return holds(parent, path, length, "/HEAD", false) &&
	       (holds(parent, path, length, "/commondir", true) ||
		(holds(parent, path, length, "/objects", true) &&
		 holds(parent, path, length, "/refs", true)));
}

/* git takes all of the file for the path, but for the line's end. */
bool gitdir_read_pointer(const char *file, const char *prefix, char target[PATH_MAX])
{
	auto_buffer text = file_load(AT_FDCWD, file, PATH_MAX);
	const char *path = text.data ? text_after(text.data, prefix) : NULL;
	size_t length = path ? strcspn(path, "\r\n") : 0;

	if (!length || path + length + strspn(path + length, "\r\n") != text.data + text.size)
		return false;
	return snprintf(target, PATH_MAX, "%.*s%.*s",
			*path == '/' ? 0 : (int)(path_name(file) - file), file, (int)length,
			path) < PATH_MAX;
}

bool gitdir_is_named_by(const char *gitdir, const char *worktree)
{
	char file[PATH_MAX], target[PATH_MAX];

	if (print_into(file, "%s/.git", worktree) >= PATH_MAX ||
	    !gitdir_read_pointer(file, "gitdir: ", target))
		return false;
	path_clean(target);
	return !strcmp(target, gitdir);
}

void gitdir_merge_log(struct buffer ours, struct buffer theirs, struct buffer *out)
{
	json_auto_t *known = json_object();

	buffer_append(out, ours);
	for (int side = 0; side < 2; side++) {
		struct buffer log = side ? theirs : ours;

		for (size_t at = 0, length; at < log.size; at += length) {
			const char *end = memchr(log.data + at, '\n', log.size - at);

			length = end ? (size_t)(end - log.data) + 1 - at : log.size - at;
			if (!side)
				json_object_setn_new_nocheck(known, log.data + at, length,
							     json_true());
			else if (!json_object_getn(known, log.data + at, length))
				buffer_add(out, log.data + at, length);
		}
	}
}

bool gitdir_is_tree_path(const char *path)
{
	for (size_t length;; path += length + 1) {
		length = strcspn(path, "/");
		if (!length || (*path == '.' && (length == 1 || (length == 2 && path[1] == '.') ||
						 (length == 4 && !strncasecmp(path, ".git", 4)))))
			return false;
		if (!path[length])
			return true;
	}
}
