/* Whole ranges of ids, for images: the subordinate ids of subuid(5), which newuidmap(1) maps. */
#include "ns/ns.h"

#include <sched.h>
#include <spawn.h>

#include "base/fd.h"
#include "base/user.h"

static const char *const mappers[] = { "/usr/bin/newuidmap", "/usr/bin/newgidmap" };

/* Lines are OWNER:FIRST:COUNT. Returns 0 if the caller has no range that is large enough. */
static uint32_t find_range(const char *path, const char *name)
{
	auto_free char *text = file_read(AT_FDCWD, path, 64 << 20);
	struct short_text number = text_of("%u", geteuid());

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *owner = strsep(&line, ":"), *first = strsep(&line, ":");

		if (line && ((name && !strcmp(owner, name)) || !strcmp(owner, number.text)) &&
		    strtoul(line, NULL, 10) >= NS_RANGE - 1)
			return (uint32_t)strtoul(first, NULL, 10);
	}
	return 0;
}

bool ns_find_subordinates(struct ns_plan *plan)
{
	auto_file users = access(mappers[0], X_OK) == 0 ? fopen("/etc/passwd", "re") : NULL;
	const struct passwd *user = user_find(users, NULL, geteuid());

	if (!users)
		return false;

	const char *name = user ? user->pw_name : getenv("USER") ? getenv("USER") : "";

	plan->first_uid = find_range("/etc/subuid", name);
	plan->first_gid = find_range("/etc/subgid", name);
	return plan->first_uid && plan->first_gid;
}

int ns_map_subordinates(pid_t pid, const struct ns_plan *plan, struct sbx_error *err)
{
	pid_t running[2] = { -1, -1 };
	int status = 0;
	bool whole = plan->ranged || !plan->drops_groups;

	for (int i = 0; i < 2; i++) {
		uint32_t own = whole ? 0 : i ? plan->gid : plan->uid;

		if (posix_spawn(&running[i], mappers[i], NULL, NULL,
				(char **)WORDS(
					mappers[i], text_of("%d", pid).text,
					text_of("%u", own).text,
					text_of("%u", i ? plan->host_gid : plan->host_uid).text,
					"1", text_of("%u", own + 1).text,
					text_of("%u", i ? plan->first_gid : plan->first_uid).text,
					text_of("%u", whole ? NS_RANGE - 1 : 1).text),
				(char *[]){ NULL }) != 0)
			running[i] = -1;
	}
	for (int i = 0; i < 2; i++)
		if (running[i] < 0 || process_reap(running[i]) != 0)
			status = fail(
				err, EPERM,
				"%s could not map this user's ids from /etc/subuid and /etc/subgid",
				mappers[i]);
	return status;
}

struct mapped_work {
	helper_work *work;
	void *context;
	struct ns_plan ids;
	int mapped[2]; /* closed once the child's ids are */
};

static int run_mapped(void *context, struct sbx_error *err)
{
	struct mapped_work *mapped_work = context;

	close(mapped_work->mapped[1]);
	if (read(mapped_work->mapped[0], &(char){ 0 }, 1) != 1)
		return fail(err, EPIPE, "the ids were not mapped");
	return mapped_work->work(mapped_work->context, err);
}

int ns_run_as_owner(helper_work *work, void *context, struct sbx_error *err)
{
	struct mapped_work mapped_work = { work,
					   context,
					   { .host_uid = geteuid(), .host_gid = getegid() } };
	struct helper helper;

	if (geteuid() == 0)
		return work(context, err);
	if (pipe2(mapped_work.mapped, O_CLOEXEC) < 0)
		return fail_errno(err, "make a pipe");

	auto_fd theirs = mapped_work.mapped[0];
	auto_fd ours = mapped_work.mapped[1];

	if (helper_start(&helper, CLONE_NEWUSER, run_mapped, &mapped_work, err) < 0)
		return ns_explain(err);

	int status = ns_find_subordinates(&mapped_work.ids)
			     ? ns_map_subordinates(helper.pid, &mapped_work.ids, err)
			     : ns_map_ids(helper.pid, &mapped_work.ids, err);

	if (status == 0 && write(ours, "", 1) != 1)
		status = fail_errno(err, "start a helper");
	fd_close(&ours);
	return helper_finish(&helper, status < 0 ? NO_ERROR : err) < 0 ? -1 : status;
}
