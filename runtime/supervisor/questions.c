/* A question is about a destination, so one answer serves every connection that waits for it. */
#include "runtime/supervisor/questions.h"

#include "runtime/supervisor/audit.h"
#include "runtime/supervisor/status.h"

enum { MAX_OPEN = 32, MAX_DECLINED = 1024, WAIT_MS = 120000, CHECK_MS = 1000 };

static void reply(struct sandbox *sandbox, const char *target, bool allowed)
{
	channel_post(sandbox->egress.channel.fd, GATEWAY_ANSWER, BODY(gateway_answer, allowed),
		     .data = buffer_of_text(target));
}

static void close_question(struct sandbox *sandbox, const char *target, bool allowed,
			   const char *answer)
{
	json_t *fields = json_pack("{ss ss}", "target", target, "answer", answer);

	reply(sandbox, target, allowed);
	audit_write(sandbox, "answer", json_incref(fields));
	status_tell(sandbox, status_event(sandbox, "answer", fields));
	json_object_del(sandbox->questions, target);
}

static void expire(struct watch *clock)
{
	struct sandbox *sandbox = CONTAINER_OF(clock, struct sandbox, question_clock);
	const char *target;
	json_t *raised_us;
	void *spare;

	json_object_foreach_safe(sandbox->questions, spare, target, raised_us)
		if (clock_now_us() > (uint64_t)json_integer_value(raised_us) + WAIT_MS * 1000ULL)
			close_question(sandbox, target, false, "none");
	timer_set(clock, json_object_size(sandbox->questions) ? CHECK_MS : 0);
}

void questions_prepare(struct sandbox *sandbox)
{
	sandbox->question_clock = watch_of(sandbox->loop, -1, expire);
}

void questions_raise(struct sandbox *sandbox, const char *target)
{
	struct denial note = { .reason = NOTE_QUESTION };

	if (json_object_get(sandbox->questions, target))
		return;
	sandbox->questions = sandbox->questions ? sandbox->questions : json_object();
	/* An answer of `always` makes it a rule, so it must name just one host and one port. */
	if (!policy_number(sandbox->plan.policy, KEY_ASK) || strpbrk(target, "*/") ||
	    strlen(target) >= DESTINATION_ROOM ||
	    !host_parse(target, strlen(target), &(struct host){ 0 }, &(uint16_t){ 0 }) ||
	    rule_check(target, NO_ERROR) < 0 || json_object_get(sandbox->declined, target) ||
	    json_object_size(sandbox->questions) == MAX_OPEN ||
	    timer_set(&sandbox->question_clock, CHECK_MS) < 0 ||
	    json_object_set_new(sandbox->questions, target,
				json_integer((json_int_t)clock_now_us())) < 0)
		return reply(sandbox, target, false);
	print_into(note.target, "%s", target);
	print_into(note.detail, "%s", sandbox->entry.record.id.text);
	if (!status_tell(sandbox,
			 status_event(sandbox, "question", json_pack("{ss}", "target", target))) &&
	    sandbox->announce)
		sandbox->announce(sandbox, &note);
}

int questions_answer(struct sandbox *sandbox, const char *target, enum sbx_answer answer,
		     struct sbx_error *err)
{
	struct sbx_policy *policy = sandbox->plan.policy;

	if (!json_object_get(sandbox->questions, target) || answer > SBX_ANSWER_ALWAYS)
		return fail(err, ENOENT, "no connection to %.300s is waiting", target);
	if (answer == SBX_ANSWER_ALWAYS) {
		if (policy_add(policy, KEY_ALLOW, target, err) < 0)
			return -1;
		policy->revision++;
		egress_send_rules(sandbox);
		status_write(sandbox);
	} else if (answer == SBX_ANSWER_NO && json_object_size(sandbox->declined) < MAX_DECLINED) {
		sandbox->declined = sandbox->declined ? sandbox->declined : json_object();
		json_object_set_new(sandbox->declined, target, json_true());
	}
	close_question(sandbox, target, answer != SBX_ANSWER_NO,
		       WORDS("no", "once", "always")[answer]);
	return 0;
}

void questions_review(struct sandbox *sandbox)
{
	const struct sbx_policy *policy = sandbox->plan.policy;
	const char *target;
	json_t *raised_us;
	void *spare;

	json_object_foreach_safe(sandbox->questions, spare, target, raised_us)
		if (strings_hold(policy_list(policy, KEY_ALLOW), target))
			close_question(sandbox, target, true, "always");
		else if (!policy_number(policy, KEY_ASK))
			close_question(sandbox, target, false, "none");
}
