/* Policies through libsbx: structured and secret values, profiles, and the table of keys. */
#include "library.h"

static void write_text(const char *path, const char *text)
{
	FILE *file = MADE(fopen(path, "w"));

	CHECK(fputs(text, file) >= 0 && fclose(file) == 0);
}

CASE(a_structured_value_takes_any_text)
{
	struct sbx_policy *policy = policy_with(NULL);

	write_text("../odd, {name}: 1", "seen\n");
	CHECK(sbx_policy_add_fields(policy, "--read", LIST("../odd, {name}: 1", "/mnt/a"),
				    &error) == 0);
	FAILS(sbx_policy_add_fields(policy, "filesystem.read", LIST("a", "b"), &error) < 0, EINVAL);
	FAILS(sbx_policy_add_fields(policy, "--read", LIST("a", "/b", "c"), &error) < 0, EINVAL);
	FAILS(sbx_policy_add_fields(policy, "env", LIST("A=1", "B=2"), &error) < 0, EINVAL);

	struct sbx_sandbox *sandbox = MADE(sbx_sandbox_create(policy, NULL, NULL, 0, &error));

	CHECK(prints(sandbox, "cat /mnt/a", "seen\n"));
	CHECK(holds(sbx_sandbox_inspect(sandbox, &error), "\"at\": \"/mnt/a\""));
	sbx_sandbox_free(sandbox);
	sbx_policy_free(policy);
}

CASE(secret_values_are_never_shown)
{
	struct sbx_policy *policy = policy_with(
		LIST("env", "[TOKEN=hidden]", "network.proxy", "http://me:hidden@proxy.test",
		     "package_install.indexes", "['https://me:hidden@index.test']"));
	struct sbx_sandbox *sandbox = MADE(sbx_sandbox_create(policy, NULL, NULL, 0, &error));
	char *shown[] = { sbx_policy_explain(policy, &error),
			  sbx_sandbox_inspect(sandbox, &error) };

	for (int i = 0; i < 2; i++) {
		CHECK(strstr(MADE(shown[i]), "TOKEN") && strstr(shown[i], "proxy.test"));
		CHECK(strstr(shown[i], "index.test") && !strstr(shown[i], ":hidden"));
		CHECK(!holds(shown[i], "=hidden"));
	}
	CHECK(prints(sandbox, "echo $TOKEN", "hidden\n"));
	sbx_sandbox_free(sandbox);
	sbx_policy_free(policy);
}

CASE(removing_the_last_grant_permits_nothing)
{
	struct sbx_policy *policy = policy_with(LIST("programs.allow", "[true]"));
	struct sbx_request *request = MADE(sbx_request_new(LIST("true"), &error));

	CHECK(gave(sbx_run(policy, request, &error), 0, ""));
	FAILS(sbx_policy_remove(policy, "--program", "false", &error) < 0, ENOENT);
	CHECK(sbx_policy_remove(policy, "--program", "true", &error) == 0);
	CHECK(gave(sbx_run(policy, request, &error), SBX_STATUS_CANNOT_RUN, ""));
	CHECK(sbx_policy_remove(policy, "--program", NULL, &error) == 0);
	CHECK(gave(sbx_run(policy, request, &error), 0, ""));
	sbx_request_free(request);
	sbx_policy_free(policy);
}

static int note_profile(const char *name, struct sbx_policy *policy, void *seen,
			struct sbx_error *err)
{
	fprintf(seen, "%s=%d ", name, holds(sbx_policy_explain(policy, err), "\"WHO\""));
	return 0;
}

CASE(each_profile_is_visited_and_the_default_first)
{
	char text[64] = "";
	FILE *seen = MADE(fmemopen(text, sizeof(text), "w"));

	write_text("../p.yaml", "default_profile: b\nprofiles: {a: {env: [WHO=1]}, b: {}}");
	CHECK(sbx_policy_load_each("../p.yaml", NULL, note_profile, seen, &error) == 0);
	CHECK(sbx_policy_load_each("../p.yaml", "a", note_profile, seen, &error) == 0);
	FAILS(sbx_policy_load_each("../p.yaml", "c", note_profile, seen, &error) < 0, ENOENT);
	CHECK(fclose(seen) == 0 && !strcmp(text, "b=0 a=1 a=1 "));
}

CASE(each_key_is_described_and_takes_its_default)
{
	struct sbx_policy *policy = policy_with(NULL);
	struct sbx_key key;
	size_t count = 0;

	for (; sbx_policy_key(count, &key); count++) {
		CHECK(*key.help && *key.form);
		CHECK(!key.default_value ||
		      !sbx_policy_add(policy, key.name, key.default_value, &error));
	}
	CHECK(count > 30);
	sbx_policy_free(policy);
}

/* The first time, another update comes in between. */
static int edit(struct sbx_policy *policy, void *context, struct sbx_error *err)
{
	static int rounds;

	if (rounds++ == 0)
		CHECK(sbx_sandbox_set_lifetime(context, 600000, err) == 0);
	return sbx_policy_set(policy, "limits.timeout", rounds == 1 ? "1h" : "2h", err);
}

CASE(a_change_is_made_again_after_another_update)
{
	CHECK(sbx_sandbox_change(box, edit, box, &error) == 0);
	CHECK(holds(sbx_sandbox_inspect(box, &error), "\"limits.timeout\": \"2h\""));
	CHECK(holds(sbx_sandbox_inspect(box, &error), "\"limits.lifetime\": \"10m\""));
}
