/*
 * Which programs may run.
 *
 * A denied one is hidden, under each of its names, so that it can be neither run nor copied.
 *
 * With an allowlist, Landlock lets only those files be run, and of the directories that hold
 * programs lets only those be read. Writable mounts are noexec. The dynamic loader would run any
 * program that can be read elsewhere, so it is replaced by a copy that works only as an
 * interpreter.
 */
#include "runtime/plan/programs.h"

#include <fnmatch.h>
#include <glob.h>

#include "base/fd.h"
#include "runtime/plan/limits.h"
#include "runtime/policy/languages.h"

/* Beside PATH. They are in the layout's system directories and toolchains, where those exist. */
static const char *const program_dirs[] = {
	"/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/local/bin", "/usr/local/sbin", "/usr/games",
};

/* Where launchers and shims keep the real thing. */
static const char *const inner_dirs[] = {
	"/usr/lib/git-core",
	"/usr/libexec/git-core",
	"/usr/lib/gcc/*/*",
	"/usr/libexec/gcc/*/*",
	"/usr/lib/jvm/*/bin",
	"/usr/lib/llvm-*/bin",
	"/usr/lib/go*/bin",
	"/opt/*/bin",
	"~/.pyenv/versions/*/bin",
	"~/.nvm/versions/node/*/bin",
	"~/.rustup/toolchains/*/bin",
	"~/.rbenv/versions/*/bin",
	"~/.asdf/installs/*/*/bin",
	"~/.local/share/uv/python/*/bin",
	"~/.local/share/mise/installs/*/*/bin",
	"~/.sdkman/candidates/*/*/bin",
	"~/*conda3/bin",
	"~/miniforge3/bin",
};

struct listed {
	const char *dir, *name;
	ino_t inode;
};

struct pattern {
	const char *text;
	char first, last; /* what a match must begin and end with, or 0 */
};

struct search {
	struct view *view;
	struct buffer dirs;     /* free of symlinks; those with programs alone come first */
	size_t outer_size;      /* how much of that list those take */
	struct listed *entries; /* of all the directories, once something has needed them */
	size_t entry_count;
};

static void add_dir(struct search *search, const char *path)
{
	auto_resolved dir;

	if (view_found(search->view, path_resolve(path, &dir), path) &&
	    S_ISDIR(dir.status.st_mode) && view_shows(search->view, dir.path) &&
	    !strings_hold(&search->dirs, dir.path))
		strings_add(&search->dirs, dir.path);
}

static void find_dirs(struct search *search)
{
	struct view *view = search->view;
	const char *path = getenv("PATH");
	char *entries = path ? view_copy(view, path) : NULL;

	for_each_row(name, program_dirs)
		add_dir(search, *name);
	for (char *entry; (entry = strsep(&entries, ":"));)
		if (*entry == '/' && !strings_hold(&search->dirs, entry))
			add_dir(search, entry);
	search->outer_size = search->dirs.size;
	for_each_row(inner, inner_dirs) {
		const char *pattern = *inner;
		CLEANUP(globfree) glob_t found = { 0 };

		if (*pattern == '~')
			pattern = view_printf(view, "%s%s", view->plan->home, pattern + 1);
		if (view_shows(view, pattern) || **inner == '~')
			glob(pattern, GLOB_NOSORT, NULL, &found);
		for (size_t j = 0; j < found.gl_pathc; j++)
			add_dir(search, found.gl_pathv[j]);
	}
}

static void add_match(struct search *search, const char *dir, const char *name,
		      struct buffer *matches)
{
	char path[2 * PATH_MAX];
	auto_resolved file;

	file.symlinks = (struct buffer){ 0 };
	print_into(path, "%s/%s", dir, name);
	if (view_found(search->view, faccessat(AT_FDCWD, path, F_OK, AT_EACCESS), path) &&
	    view_found(search->view, path_resolve(path, &file), path) && file.status.st_mode &&
	    (!*dir || S_ISREG(file.status.st_mode)) && !strings_hold(matches, file.path))
		strings_add(matches, file.path);
}

static void list_dirs(struct search *search)
{
	struct arena *arena = search->view->arena;

	if (search->entry_count)
		return;
	for_each_string(dir, &search->dirs) {
		auto_dir listing = dir_open(AT_FDCWD, dir);

		if (!view_found(search->view, listing ? 0 : -1, dir) || !listing)
			continue;
		for_each_entry(entry, listing)
			*arena_push(arena, search->entries, search->entry_count) =
				(struct listed){ dir, arena_strdup(arena, entry->d_name),
						 entry->d_ino };
		view_found(search->view, errno ? -1 : 0, dir);
	}
}

static bool is_pattern(const char *text)
{
	return strpbrk(text, "*?[");
}

/* There are thousands of names, and nearly all are ruled out by their first or last letter. */
static bool matches_any(const struct buffer *patterns, const char *name)
{
	char last = name[strlen(name) - 1];

	for_each_item(struct pattern, pattern, patterns)
		if ((!pattern->first || pattern->first == *name) &&
		    (!pattern->last || pattern->last == last) &&
		    fnmatch(pattern->text, name, 0) == 0)
			return true;
	return false;
}

static void add_pattern(struct buffer *patterns, const char *text)
{
	struct pattern pattern = { text, *text, text[strlen(text) - 1] };

	if (strchr("*?[\\", pattern.first))
		pattern.first = 0;
	if (strchr("*?]", pattern.last))
		pattern.last = 0;
	buffer_push(patterns, pattern);
}

/* The real files that some names, patterns and paths stand for. */
static void find_programs(struct search *search, const struct buffer *wanted,
			  struct buffer *matches)
{
	auto_buffer patterns = { 0 };
	bool must_list = false;

	for_each_string(entry, wanted) {
		must_list |= *entry != '/' && is_pattern(entry);
		if (*entry == '/')
			add_match(search, "", entry + 1, matches);
		else
			add_pattern(&patterns, entry);
	}
	matches->failed |= patterns.failed;
	if (!must_list) {
		for_each_string(dir, &search->dirs)
			for_each_item(struct pattern, name, &patterns)
				add_match(search, dir, name->text, matches);
		return;
	}
	list_dirs(search);
	for (size_t i = 0; i < search->entry_count; i++)
		if (matches_any(&patterns, search->entries[i].name))
			add_match(search, search->entries[i].dir, search->entries[i].name, matches);
}

/* perl and perl5.36.0 are one file. */
static void add_hard_links(struct search *search, struct buffer *matches)
{
	auto_buffer inodes = { 0 };
	struct stat status;

	for_each_string(path, matches)
		if (view_found(search->view, stat(path, &status), path) &&
		    S_ISREG(status.st_mode) && status.st_nlink > 1)
			buffer_push(&inodes, status);
	if (inodes.size)
		list_dirs(search);
	for_each_item(struct stat, known, &inodes)
		for (size_t i = 0; i < search->entry_count; i++) {
			const struct listed *entry = &search->entries[i];

			if (known->st_ino == entry->inode &&
			    stat(view_printf(search->view, "%s/%s", entry->dir, entry->name),
				 &status) == 0 &&
			    status.st_dev == known->st_dev)
				add_match(search, entry->dir, entry->name, matches);
		}
}

static int list_refused(const struct sbx_policy *policy, struct buffer *refused,
			struct sbx_error *err)
{
	const struct buffer *denied = policy_list(policy, KEY_PROGRAMS_DENY);
	auto_buffer all = { 0 }, names = { 0 };

	buffer_append(refused, *denied);
	languages_list(policy, &all, &names);
	for_each_string(name, policy_list(policy, KEY_LANGUAGES))
		if (!languages_find(&all, name, err))
			return fail_in(err, "languages");
	for_each_item(struct language, language, &all)
		if (!languages_permit(policy, language)) {
			strings_add_words(refused, language->programs);
			strings_add_words(refused, language->more_programs);
		}
	return 0;
}

static int deny_programs(struct search *search, struct sbx_error *err)
{
	auto_buffer refused = { 0 }, matches = { 0 };

	if (list_refused(search->view->plan->policy, &refused, err) < 0)
		return -1;
	find_programs(search, &refused, &matches);
	add_hard_links(search, &matches);
	for_each_string(path, &matches)
		if (view_overmount(search->view, path, MOUNT_HIDE, err) < 0)
			return fail_in(err, "programs.deny");
	return refused.failed || matches.failed ? fail_memory(err) : 0;
}

static void replace_loader(struct view *view, const char *program, struct buffer *replaced)
{
	char named[PATH_MAX];
	auto_resolved loader = { 0 };

	if (view_found(view, loader_of(program, named), program) && *named &&
	    view_found(view, path_resolve(named, &loader), named) && loader.status.st_mode &&
	    !strings_hold(replaced, loader.path)) {
		const char *path = view_copy(view, loader.path);

		strings_add(replaced, path);
		view_mount(view, MOUNT_LOADER, path, path);
	}
}

/* Where a host path shows on a read-only mount. */
static void add_shown(struct view *view, const char *path, struct buffer *list)
{
	for_each_op(op, &view->plan->rootfs)
		if (op->kind == MOUNT_BIND && !op->writable && path_below(path, op->source))
			buffer_printf(list, "%s%s%c", op->target, path_below(path, op->source), 0);
}

static int allow_programs(struct search *search, struct sbx_error *err)
{
	struct view *view = search->view;
	struct rootfs_plan *rootfs = &view->plan->rootfs;
	const struct buffer *wanted = policy_list(view->plan->policy, KEY_PROGRAMS_ALLOW);
	struct buffer outer = { search->dirs.data, search->outer_size };
	auto_buffer matches = { 0 }, replaced = { 0 };

	if (!rootfs->landlock_abi) {
		error_set(err, ENOTSUP, "programs.allow needs Landlock, which this kernel lacks");
		return plan_do_without(view->plan, CONTROL_PROGRAMS, err);
	}
	for_each_string(entry, wanted)
		if (*entry == '/' &&
		    (access(entry, F_OK) < 0 || path_in_any(&view->plan->untrusted, entry)))
			return fail(
				err, EINVAL,
				"programs.allow: %s must exist, and lie where no sandbox can write",
				entry);
	find_programs(search, wanted, &matches);
	/* The system's own, for the programs in a directory that is allowed whole. */
	replace_loader(view, "/bin/sh", &replaced);
	for_each_string(path, &matches) {
		replace_loader(view, path, &replaced);
		if (!path_in_any(&view->plan->untrusted, path))
			add_shown(view, path, &rootfs->programs);
	}
	for_each_string(dir, &outer)
		add_shown(view, dir, &rootfs->program_dirs);
	rootfs->lists_programs = true;
	return matches.failed || replaced.failed || rootfs->programs.failed ||
			       rootfs->program_dirs.failed
		       ? fail_memory(err)
		       : 0;
}

int plan_programs(struct view *view, struct sbx_error *err)
{
	const struct sbx_policy *policy = view->plan->policy;
	bool allows = policy_restricts(policy, KEY_PROGRAMS_ALLOW);
	bool denies =
		policy_has(policy, KEY_PROGRAMS_DENY) || policy_restricts(policy, KEY_LANGUAGES);
	struct search search = { view };

	if (!allows && !denies)
		return 0;
	if (view->plan->image) {
		error_set(
			err, ENOTSUP,
			"programs and languages cannot be limited in an image, whose programs the sandbox can rewrite");
		return plan_do_without(view->plan, CONTROL_PROGRAMS, err);
	}
	find_dirs(&search);

	int status = search.dirs.failed ? fail_memory(err)
		     : allows           ? allow_programs(&search, err)
					: 0;

	if (status == 0 && denies)
		status = deny_programs(&search, err);
	view->plan->enforced |= CONTROL_PROGRAMS & ~view->plan->unenforced;
	buffer_free(&search.dirs);
	return status;
}
