/* The YAML policy reader. The input is a file, and also KEY=VALUE as --set takes it. */
#include <jansson.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "runtime/policy/policy.h"
#include "tests/fuzz/fuzz.h"

/* What was accepted means the same once it has crossed a socket. */
static void check_accepted(const struct sbx_policy *policy)
{
	auto_buffer packed = { 0 };
	auto_policy copy = { 0 };
	struct sbx_error err;

	policy_pack(policy, &packed);
	assert(policy_unpack(&copy, &packed, &err) == 0);

	json_auto_t *ours = policy_describe(policy);
	json_auto_t *theirs = policy_describe(&copy);

	assert(ours && json_equal(ours, theirs));
	for (enum key key = 0; key < KEY_COUNT; key++) {
		assert(policy_number(policy, key) == policy_number(&copy, key));
		assert(policy->settings[key].emptied == copy.settings[key].emptied);
	}
}

static void check(int status, const struct sbx_policy *policy, const struct sbx_error *err)
{
	if (status == 0)
		check_accepted(policy);
	else
		assert(err->code && *err->message && !strpbrk(err->message, "\033\n\r"));
}

static void read_as_file(const uint8_t *data, size_t size, const char *profile)
{
	auto_fd file = memfd_create("policy", MFD_CLOEXEC);
	auto_policy policy = { 0 };
	struct sbx_error err = { 0 };
	char path[32];

	assert(file >= 0 && fd_write_all(file, data, size) == 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	check(policy_load(&policy, path, profile, &err), &policy, &err);
}

static void read_as_flag(const uint8_t *data, size_t size)
{
	auto_free char *text = strndup((const char *)data, size);
	auto_policy policy = { 0 };
	struct sbx_error err = { 0 };
	char *value = text;
	const char *key = strsep(&value, "=");

	if (value)
		check(policy_set_yaml(&policy, key, value, &err), &policy, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_as_file(data, size, NULL);
	read_as_file(data, size, "a");
	read_as_flag(data, size);
	return 0;
}
