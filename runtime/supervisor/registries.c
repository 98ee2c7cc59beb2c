/*
 * Each tool fetches one small package in an errand that may reach any public host. Where it went,
 * and the URLs that it printed, are kept in the store until the tool's settings change.
 */
#include "runtime/supervisor/registries.h"

#include <time.h>

#include "runtime/supervisor/errand.h"

enum { PROBE_MS = 30000, RETRY_S = 600, MAX_HOSTS = 32 };

struct probe {
	const struct plan *plan;
	const struct registry_facts *facts;
	struct short_text file;
	json_t *record;
	struct helper helper;
};

int registries_allow_host(struct sbx_policy *policy, const char *host, struct sbx_error *err)
{
	bool is_local = text_matches("localhost:* 127.0.0.1:* [::1]:*", host);
	enum key key = is_local ? KEY_HOST_PORTS : KEY_ALLOW;
	const char *entry = is_local ? strrchr(host, ':') + 1 : host;

	return strings_hold(policy_list(policy, key), entry) ? 0
							     : policy_add(policy, key, entry, err);
}

static json_t *list_hosts(const struct sbx_result *result)
{
	json_t *hosts = json_array();
	auto_buffer found = { 0 };

	rules_list_urls(result->output[0].data ? result->output[0].data : "", &found);
	for_each_item(struct traffic, traffic, &result->traffic)
		if (!strings_hold(&found, traffic->target))
			strings_add(&found, traffic->target);
	for_each_string(host, &found)
		if (json_array_size(hosts) < MAX_HOSTS)
			json_array_append_new(hosts, json_of_text(host));
	return hosts;
}

static int run_probe(void *context, struct sbx_error *err)
{
	const struct probe *probe = context;
	struct errand errand = { .purpose.private_hosts = probe->facts->configured, .cancel = -1 };
	auto_result result = { 0 };
	auto_buffer argv = { 0 };

	strings_add_all(&argv, WORDS("sh", "-c", probe->facts->probe));
	if (errand_begin(&errand, probe->plan, (const enum key[]){ KEY_COUNT }, err) < 0 ||
	    policy_add(&errand.policy, KEY_EGRESS, "allow", err) < 0)
		return -1;
	for_each_string(host, &probe->facts->configured)
		registries_allow_host(&errand.policy, host, NO_ERROR);
	if (errand_run(&errand, (struct spec){ { PROBE_MS }, .argv = argv }, &result, err) < 0)
		return -1;

	auto_fd dir = store_open(&probe->plan->entry->store, STORE_REGISTRIES);
	json_auto_t *record =
		json_pack("{so so so*}", "tool", json_of_text(probe->facts->tool), "hosts",
			  list_hosts(&result), "failed_s",
			  sbx_result_status(&result) ? json_integer(time(NULL)) : NULL);

	return store_write(dir, probe->file.text, record, false, err);
}

static json_t *read_record(const struct probe *probe)
{
	return store_read(
		AT_FDCWD,
		store_path(&probe->plan->entry->store, STORE_REGISTRIES, probe->file.text, NULL)
			.path,
		NO_ERROR);
}

/* A probe that failed, offline or for want of a token, has still shown where the tool goes. */
static bool is_due(const json_t *record)
{
	json_int_t failed_s = json_number_in(record, "failed_s");

	return !json_array_size(json_object_get(record, "hosts")) ||
	       (failed_s && llabs(time(NULL) - failed_s) > RETRY_S);
}

static void allow_found(struct plan *plan, const struct probe *probe)
{
	const json_t *hosts = json_object_get(probe->record, "hosts");

	for_each_json(host, hosts)
		if (json_is_string(host))
			registries_allow_host(plan->policy, json_string_value(host), NO_ERROR);
	if (!json_array_size(hosts))
		*arena_push(&plan->arena, plan->hints, plan->hint_count) =
			(struct hint){ HINT_NO_REGISTRY, probe->facts->tool, "" };
}

int registries_allow(struct plan *plan, struct sbx_error *err)
{
	size_t count = plan->egress == EGRESS_DENY ? 0 : plan->registry_count;
	struct probe *probes = arena_alloc(&plan->arena, count * sizeof(*probes));
	int status = 0;

	for_each_of(probe, probes, count) {
		const struct registry_facts *facts = &plan->registries[probe - probes];

		*probe = (struct probe){ plan, facts,
					 text_of("%016jx", (uintmax_t)facts->fingerprint) };
		probe->record = read_record(probe);
		if (is_due(probe->record) && !plan->purpose.dry_run)
			status |= helper_start(&probe->helper, 0, run_probe, probe, err);
	}
	for_each_of(probe, probes, count) {
		if (probe->helper.pid > 0) {
			if (helper_finish(&probe->helper, err) < 0)
				status = fail_in(err, "cannot ask %s for its registry",
						 probe->facts->tool);
			json_decref(probe->record);
			probe->record = read_record(probe);
		}
		allow_found(plan, probe);
		json_decref(probe->record);
	}
	return status;
}
