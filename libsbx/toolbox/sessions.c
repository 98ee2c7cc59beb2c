/* Profiles, which only the host program adds, and the sandboxes that are made from them. */
#include "libsbx/toolbox/sessions.h"

int sbx_toolbox_add_profile(struct sbx_toolbox *toolbox, const char *name,
			    const struct sbx_policy *policy, struct sbx_error *err)
{
	struct profile *profile = calloc(1, sizeof(*profile) + strlen(name) + 1);

	if (!profile)
		return fail_memory(err);
	memcpy(profile->name, name, strlen(name) + 1);
	if (policy_copy(policy, &profile->policy, err) < 0) {
		policy_free(&profile->policy);
		free(profile);
		return -1;
	}
	TAILQ_INSERT_TAIL(&toolbox->profiles, profile, siblings);
	return 0;
}

int sbx_toolbox_add_sandbox(struct sbx_toolbox *toolbox, const char *name, const char *id,
			    struct sbx_error *err)
{
	struct sbx_sandbox *sandbox = sbx_sandbox_attach(id, err);
	struct sbx_policy *policy = sandbox ? sbx_sandbox_policy(sandbox, err) : NULL;
	struct profile *profile = NULL;

	/* A further sandbox could not have the same ports. */
	if (policy)
		policy_unset(policy, KEY_PUBLISH);
	if (policy && sbx_toolbox_add_profile(toolbox, name, policy, err) == 0)
		profile = profile_find(toolbox, name, err);
	sbx_policy_free(policy);
	if (profile && (profile->standing = session_open(toolbox, profile, sandbox, err)))
		return 0;
	sbx_sandbox_free(sandbox);
	return -1;
}

struct profile *profile_find(const struct sbx_toolbox *toolbox, const char *name,
			     struct sbx_error *err)
{
	auto_buffer names = { 0 };

	for_each_queued(profile, &toolbox->profiles) {
		if (!name || !strcmp(profile->name, name))
			return profile;
		buffer_printf(&names, "%s%s", names.size ? ", " : "", profile->name);
	}
	return fail_null(fail(err, ENOENT, "there is no profile '%.100s'; there are: %s",
			      name ? name : "", names.data ? names.data : "none"));
}

struct session *session_open(struct sbx_toolbox *toolbox, struct profile *profile,
			     struct sbx_sandbox *lent, struct sbx_error *err)
{
	struct session *session;
	size_t count = 0;

	TAILQ_FOREACH(session, &toolbox->sessions, siblings)
		count++;
	if (count == MAX_SESSIONS)
		return fail_null(fail(err, EAGAIN,
				      "there are %d sandboxes, the most; destroy one first",
				      MAX_SESSIONS));
	if (!(session = malloc(sizeof(*session))))
		return fail_null(fail_memory(err));
	*session = (struct session){
		.profile = profile,
		.lent = lent,
		.sandbox = lent ? lent : sbx_sandbox_create(&profile->policy, NULL, NULL, 0, err)
	};
	if (!session->sandbox) {
		free(session);
		return NULL;
	}
	session->id = session->sandbox->ref.id;
	TAILQ_INSERT_TAIL(&toolbox->sessions, session, siblings);
	return session;
}

struct session *session_find(const struct sbx_toolbox *toolbox, const char *id,
			     struct sbx_error *err)
{
	for_each_queued(session, &toolbox->sessions)
		if (id && !strcmp(session->id.text, id))
			return session;
	return fail_null(fail(
		err, ENOENT,
		"there is no sandbox session '%.100s'; list_sandbox_sessions shows those that there are",
		id ? id : ""));
}

static int revive(struct tool_call *call, struct session *session, struct sbx_error *err)
{
	if (connection_ask(session->sandbox, MESSAGE(REQUEST_HELLO), NULL, err) == 0)
		return 0;
	if (!sandbox_is_gone(err))
		return -1;

	struct sbx_error why = *err;
	struct sbx_sandbox *fresh =
		sbx_sandbox_create(&session->profile->policy, NULL, NULL, 0, err);

	if (!fresh)
		return -1;
	calls_abandon(call->toolbox, session, why.message);
	sbx_sandbox_free(session->sandbox);
	session->sandbox = fresh;
	session->lent = false;
	json_object_set_new(
		call->answer, "notice",
		json_sprintf(
			"This is a new sandbox under the same id: its variables, processes, packages and private files are gone (%s).",
			why.message));
	return 0;
}

struct session *session_for(struct tool_call *call, const json_t *arguments, struct sbx_error *err)
{
	const char *id = json_text_in(arguments, "sandbox_session_id", NULL),
		   *wanted = json_text_in(arguments, "profile", NULL);
	struct profile *profile = profile_find(call->toolbox, wanted, err);
	struct session *session = !profile ? NULL
				  : id     ? session_find(call->toolbox, id, err)
					   : profile->standing;

	if (profile && !id && !session)
		session = profile->standing = session_open(call->toolbox, profile, NULL, err);
	else if (session && wanted && session->profile != profile)
		return fail_null(fail(
			err, EINVAL,
			"the sandbox %s has the profile '%s', and keeps it; leave one of the two arguments out",
			id, session->profile->name));
	else if (session && revive(call, session, err) < 0)
		return NULL;
	if (session)
		json_object_set_new(call->answer, "sandbox_session_id",
				    json_string(session->id.text));
	return session;
}

void session_close(struct sbx_toolbox *toolbox, struct session *session)
{
	calls_abandon(toolbox, session, "the sandbox was destroyed");
	if (session->profile->standing == session)
		session->profile->standing = NULL;
	sbx_sandbox_free(session->sandbox);
	TAILQ_REMOVE(&toolbox->sessions, session, siblings);
	free(session);
}
