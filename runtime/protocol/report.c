/* A result in words and in JSON. Its texts were escaped when they were added. */
#include "runtime/protocol/result.h"

enum { MAX_LINES = 5 };

static const char *const ending_names[] = { "exit",   "signal",    "timeout",
					    "memory", "cancelled", "error" };

static const char *const nesting_names[] = { "none", "namespaces", "mounts" };

/* In the order of enum control. */
static const char *const control_names[] = { "namespaces", "seccomp",   "landlock", "cgroup2",
					     "cgroup1",    "allowlist", "memory",   "cpus",
					     "programs",   "disk" };

/* In the words, {t} is the target and {d} the detail. */
static const struct reason_row {
	const char *kind, *rule, *words;

} reasons[REASONS] = {
	[REFUSED_UNLISTED] = { "network", "network.allow",
			       "denied network access to {t}; allow it with --allow {t}" },
	[REFUSED_PRIVATE] = { "network", "network.allow_private",
			      "denied network access to {t}, which leads to the non-public address {d}; allow that with --allow-private {d}" },
	[REFUSED_MALFORMED] = { "network", "network.egress",
				"closed a connection to {t}: its TLS hello or HTTP request does not clearly name one host; --network allow does not check" },
	[REFUSED_BY_PROXY] = { "network", "network.proxy",
			       "the upstream proxy did not connect to {t}: {d}; see network.proxy" },
	[REFUSED_CONNECTIONS] = { "limit", "network.allow",
				  "refused a connection to {t}: {d} are open, the most that this sandbox can have" },
	[REFUSED_NAMES] = { "limit", "network.allow",
			    "gave {t} no address: the sandbox has used as many names as it can" },
	[REFUSED_UNSENT] = { "limit", "network.allow",
			     "the upload to {t} was cut off: it had not taken the last bytes 8 s after the command ended" },
	[DENIED_NO_NETWORK] = { "network", "network.allow",
				"the command tried to use the network, which is off; allow a host with --allow NAME" },
	[DENIED_NO_GATEWAY] = { "network", "network.egress",
				"the gateway has ended, so no connection gets through: {d}" },
	[DENIED_MEMORY] = { "limit", "limits.memory",
			    "the command went over its memory limit of {d}; raise it with --memory" },
	[DENIED_PIDS] = { "limit", "limits.pids",
			  "the command reached its limit of {d} processes; raise it with --pids" },
	[DENIED_DISK] = { "limit", "limits.disk",
			  "/tmp and the other private directories are full at {d}; raise that with --disk" },
	[DENIED_TIMEOUT] = { "limit", "limits.timeout",
			     "the command timed out after {d}; raise that with --timeout" },
	[DENIED_OUTPUT] = { "limit", "limits.output",
			    "output past {d} was dropped; raise that with limits.output" },
	[DENIED_UNEXPECTED_FILE] = { "file", "filesystem.protect",
				     "{t} would decide what the host runs, so it was set aside: {d}" },
	[DENIED_SYSCALL] = { "syscall", "syscalls.allow",
			     "refused the system call {t}; see syscalls.allow" },
	[DENIED_SYSCALL_BY_NAME] = { "syscall", "syscalls.deny",
				     "refused the system call {t}, which syscalls.deny lists" },
	[DENIED_UNLISTED_PROGRAM] = { "program", "programs.allow",
				      "{t}, or its interpreter, is not an allowed program; allow it with --program" },
	[DENIED_PROGRAM] = { "program", "programs.deny",
			     "{t}, or its interpreter, is refused by programs.deny or by languages" },
	[DENIED_LANGUAGE] = { "operation", "languages",
			      "{t} is not a permitted language; permit it with --language {t}" },
	[DENIED_INSTALL] = { "operation", "package_install.ecosystems",
			     "installing {t} packages is not permitted; list {t} in package_install.ecosystems" },
	[DENIED_INSTALL_TIME] = { "limit", "package_install.timeout",
				  "the install timed out after {d}; raise that with package_install.timeout" },
	[DENIED_ONE_ID] = { "operation", "image",
			    "the image has a single id, so no program can become another user; install uidmap, give this user 65536 ids in /etc/subuid and /etc/subgid, and import it again" },
	[DENIED_INSTALL_HOST] = { "network", "package_install.indexes",
				  "denied the installer access to {t}; allow it in package_install.indexes" },
	[DENIED_SETTING] = { "file", "filesystem.protect",
			     "{t} had settings that the host's git might run, so they were taken out; the whole file is now {d}" },
	[DENIED_CROSSING] = { "file", "filesystem.protect", "{t} reached the host without {d}" },
	[DENIED_NESTING] = { "syscall", "nesting",
			     "refused the system call {t}, which a sandbox inside this one needs; allow that with --nesting {d}" },
	[DENIED_CGROUP_NAMESPACE] = { "operation", "nesting",
				      "refused a cgroup namespace, in which a command could change this host's cgroups; mount cgroup2 with nsdelegate, or leave out --unshare-cgroup" },
	[DENIED_FOREIGN_CALL] = { "operation", "syscalls",
				  "a 32-bit program was run, and only 64-bit programs can make system calls here" },
	[DENIED_READ] = { "file", "filesystem.read",
			  "the command looked for {t}; allow it with --read {t}" },
	[DENIED_WRITE] = { "file", "filesystem.write",
			   "the command tried to write to {t}; allow it with --write {t}" },
	[DENIED_SECRET] = { "secret", "filesystem.read",
			    "the command looked for {t}, which may hold credentials" },
	[NOTE_REVIEW] = { .words =
				  "changes in {t} could make the host run code, so they are kept aside; see them with `sbx-ctl diff {d}`" },
	[NOTE_APPEARED] = { .words =
				    "{t} appeared while a command ran, so it was moved aside; if it is yours, `sbx-ctl apply {d}` puts it back" },
	[NOTE_KEPT_BOTH] = { .words =
				     "{t} was changed in the sandbox and outside it at once; the outside version stands, and the sandbox's is {d}" },
	[NOTE_STUCK] = { .words =
				 "some of git's changes have not reached {t} yet, and the next run there will bring them: {d}" },
	[NOTE_SHADOWED] = { .words = "{t} is new on your PATH, and now runs in place of {d}" },
	[NOTE_UNSIGNED] = { .words =
				    "commits made in the sandbox are not signed, since your key stays outside; sign them with `git rebase --force-rebase --gpg-sign BASE`" },
	[NOTE_LOST_WORK] = { .words =
				     "{t} was saved outside the workspace, so it ends with the sandbox; keep such files with --home NAME or --write DIR" },
	[NOTE_QUESTION] = { .words =
				    "a connection to {t} is waiting; answer it in `sbx-ctl watch {d}`" },
	[HINT_NO_REGISTRY] = { .words =
				       "no registry is allowed for {t}, since it named none; check that it is on PATH and works outside" },
	[HINT_OUTSIDE_REPOSITORY] = { .words =
					      "git cannot see the repository, which lies outside the workspace; if the command needs it, use {d} {t}" },
	[HINT_OUTSIDE_OBJECTS] = { .words =
					   "git cannot see the objects that the repository borrows; if the command needs them, use --read {t}" },
	[HINT_LARGE_REVIEW] = { .words =
					"{t} is read-only, as it is too large to review; if the command writes there, use --review '!{t}'" },
	[HINT_OTHER_GROUP] = { .words =
				       "a cow workspace cannot write files of another group, such as {t}; if the command must, run `chgrp -R {d}` on them" },
};

void result_explain_denial(const struct denial *denial, struct buffer *lines)
{
	for (const char *at = reasons[denial->reason].words; *at; at++)
		if (*at == '{') {
			buffer_printf(lines, "%s", at[1] == 't' ? denial->target : denial->detail);
			at += 2;
		} else {
			buffer_add(lines, at, 1);
		}
}

void result_explain(const struct sbx_result *result, struct buffer *lines)
{
	uint64_t refusals = 0, failures = 0;
	bool reviewed = false;

	for_each_item(struct denial, denial, &result->denials) {
		reviewed |= denial->reason == NOTE_REVIEW || denial->reason == NOTE_APPEARED;
		if (denial->told ||
		    (reason_is_probe(denial->reason) && !sbx_result_status(result)) ||
		    (reason_can_flood(denial->reason) && !reason_is_traced(denial->reason) &&
		     ++refusals > MAX_LINES))
			continue;
		buffer_printf(lines, "sbx: ");
		result_explain_denial(denial, lines);
		buffer_add(lines, "\n", 1);
	}
	if (*result->summary.kept && !reviewed)
		buffer_printf(
			lines,
			"sbx: the changes are kept aside; see them with `sbx-ctl diff %.12s`, and then `apply` or `discard` them\n",
			result->summary.kept);
	if (result->summary.state == STATE_LOST)
		buffer_printf(
			lines,
			"sbx: the interpreter ended, and the variables of earlier calls were lost\n");
	/* The command saw only a reset, so it cannot have said why. */
	for_each_item(struct traffic, traffic, &result->traffic)
		if (traffic->failures && sbx_result_status(result) != 0 && failures++ < MAX_LINES)
			buffer_printf(lines, "sbx: could not reach %s: %s\n", traffic->target,
				      traffic->failure);
	if (refusals > MAX_LINES)
		buffer_printf(lines, "sbx: more was denied; --result FILE lists them\n");
	for (size_t i = 0; i < COUNT(control_names); i++)
		if (result->summary.unenforced >> i & 1)
			buffer_printf(lines, "sbx: ran without %s, which cannot be enforced here\n",
				      control_names[i]);
}

json_t *result_describe_controls(unsigned controls)
{
	json_t *names = json_array();

	for (size_t i = 0; i < COUNT(control_names); i++)
		if (controls >> i & 1)
			json_array_append_new(names, json_string(control_names[i]));
	return names;
}

json_t *result_describe_denial(const struct denial *denial)
{
	const struct reason_row *row = &reasons[denial->reason];

	return json_pack("{ss ss ss sI ss*}", "kind", row->kind, "target", denial->target, "rule",
			 row->rule, "count", (json_int_t)denial->count, "detail",
			 *denial->detail ? denial->detail : NULL);
}

json_t *result_advise(const struct denial *denial)
{
	json_t *whole = result_describe_denial(denial);
	auto_buffer words = { 0 };

	result_explain_denial(denial, &words);
	json_object_del(whole, "count");
	json_object_set_new(whole, "advice", json_of_text(words.data));
	return whole;
}

json_t *result_describe_activity(const struct sbx_result *result)
{
	json_t *denials = json_array(), *traffic = json_array(), *published = json_array();
	json_t *notes = NULL;

	for_each_item(struct denial, denial, &result->denials) {
		auto_buffer words = { 0 };

		if (reasons[denial->reason].kind) {
			json_array_append_new(denials, result_describe_denial(denial));
			continue;
		}
		result_explain_denial(denial, &words);
		notes = notes ? notes : json_array();
		json_array_append_new(notes, json_of_text(words.data));
	}
	for_each_item(struct traffic, item, &result->traffic)
		json_append(traffic, "{ss sI sI sI sI ss*}", "target", item->target, "connections",
			    (json_int_t)item->connections, "sent_bytes",
			    (json_int_t)item->sent_bytes, "received_bytes",
			    (json_int_t)item->received_bytes, "failures",
			    (json_int_t)item->failures, "last_failure",
			    item->failures ? item->failure : NULL);
	for_each_item(struct forward, ports, &result->published)
		json_append(published, "{si si}", "port", ports->port, "host_port",
			    ports->host_port);
	return json_pack("{ss so so so sI so so so*}", "nesting",
			 nesting_names[result->summary.nesting % COUNT(nesting_names)], "enforced",
			 result_describe_controls(result->summary.enforced), "unenforced",
			 result_describe_controls(result->summary.unenforced), "denials", denials,
			 "denials_dropped", (json_int_t)result->summary.dropped_denials, "traffic",
			 traffic, "published", published, "notes", notes);
}

json_t *result_describe_ending(const struct sbx_result *result)
{
	const struct summary *summary = &result->summary;

	return json_pack("{ss so so ss* s{sf sf sI}}", "ended", ending_names[summary->ended],
			 "exit_code",
			 summary->exit_code < 0 ? json_null() : json_integer(summary->exit_code),
			 "signal", summary->signal ? json_integer(summary->signal) : json_null(),
			 "error", result->error.data, "usage", "wall_ms",
			 (double)summary->wall_us / 1000, "cpu_ms", (double)summary->cpu_us / 1000,
			 "peak_memory_bytes", (json_int_t)summary->peak_bytes);
}

json_t *result_describe(const struct sbx_result *result)
{
	json_auto_t *whole = result_describe_ending(result);

	if (json_object_update_new(whole, result_describe_activity(result)) < 0 ||
	    json_object_set_new(whole, "principal", json_of_text(result->principal.data)) < 0)
		return NULL;
	if (*result->summary.kept)
		json_object_set_new(
			whole, "id",
			json_of_bytes(result->summary.kept, sizeof(result->summary.kept)));
	if (result->summary.state != STATE_NONE)
		json_object_set_new(whole, "state_lost",
				    json_boolean(result->summary.state == STATE_LOST));
	if (result->extra.size)
		json_object_update_missing_new(
			whole, json_loads(result->extra.data, JSON_ALLOW_NUL, NULL));
	return json_incref(whole);
}
