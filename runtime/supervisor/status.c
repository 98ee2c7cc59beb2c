/* The status file holds no secret value, and nothing that a trace has found of the host's files. */
#include "runtime/supervisor/status.h"

#include <sys/fsuid.h>

#include "base/fd.h"
#include "netfilter/link.h"

#define DRAFT ROOTFS_STATUS ".new"

enum { MAX_RECENT = 32, REPEAT_US = 1000000 };

static json_t *describe(const struct sandbox *sandbox)
{
	const struct plan *plan = &sandbox->plan;
	json_t *denials = json_array();

	for_each_json(denial, sandbox->recent)
		if (!text_lists("filesystem.read filesystem.write",
				json_text_in(denial, "rule", ""), " "))
			json_array_append(denials, denial);
	return json_pack(
		"{ss ss so ss so so}", "about",
		"This is an sbx sandbox. What it denies stays denied until the user allows it, so tell them instead of retrying. They can run `sbx-ctl update SANDBOX` with the option that the advice names.",
		"sandbox", sandbox->entry.record.id.text, "workspace",
		json_of_text(plan->workspace_at), "network",
		WORDS("deny", "allowlist", "allow")[policy_egress(plan->policy)], "policy",
		policy_describe(plan->policy), "denials", denials);
}

/* If /tmp is full, the last version stays. */
void status_write(struct sandbox *sandbox)
{
	const struct ns_plan *ns = &sandbox->plan.ns;
	int backing = sandbox->overmounts.root.backing;
	auto_free char *text =
		backing < 0 ? NULL : json_to_text(describe(sandbox), JSON_PRETTY, NO_ERROR);

	if (!text)
		return;
	/* Root has no id in that file system. */
	if (ns->privileged) {
		setfsgid(ns->host_gid);
		setfsuid(ns->host_uid);
	}
	if (file_create(backing, DRAFT, text, 0644) < 0 ||
	    renameat(backing, DRAFT, backing, ROOTFS_STATUS "/" STATUS_NAME) < 0)
		unlinkat(backing, DRAFT, 0);
	if (ns->privileged) {
		setfsuid(geteuid());
		setfsgid(getegid());
	}
}

json_t *status_event(const struct sandbox *sandbox, const char *event, json_t *fields)
{
	json_t *whole =
		json_pack("{ss ss}", "event", event, "sandbox", sandbox->entry.record.id.text);

	json_object_update_new(whole, fields);
	return whole;
}

bool status_tell(struct sandbox *sandbox, json_t *event)
{
	json_auto_t *taken = event;

	return sandbox->broadcast && sandbox->broadcast(sandbox, taken);
}

void status_note_denial(struct sandbox *sandbox, const struct denial *denial)
{
	json_auto_t *latest = result_advise(denial);
	json_t *recent = sandbox->recent = sandbox->recent ? sandbox->recent : json_array();
	size_t at = 0, count = json_array_size(recent);

	while (at < count && !json_equal(json_array_get(recent, at), latest))
		at++;
	/* One attempt is often several queries, or a loop. */
	if (at < count && clock_now_us() < sandbox->denied_us + REPEAT_US)
		return;
	sandbox->denied_us = clock_now_us();
	if (at < count || count == MAX_RECENT)
		json_array_remove(recent, at < count ? at : 0);
	json_array_append(recent, latest);
	status_write(sandbox);
	status_tell(sandbox, status_event(sandbox, "denial", json_incref(latest)));
}

bool status_check_network(struct sandbox *sandbox)
{
	if (sandbox->plan.egress != EGRESS_DENY)
		return false;

	uint64_t total = link_count_unrouted(text_of("/proc/%d/net/snmp", sandbox->init).text);

	if (total > sandbox->unrouted)
		status_note_denial(sandbox, &(struct denial){ .reason = DENIED_NO_NETWORK,
							      .target = "*",
							      .detail = "",
							      .count = total - sandbox->unrouted });
	sandbox->unrouted = total;
	return true;
}
