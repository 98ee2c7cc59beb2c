/* The one reader of USER[:GROUP]. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/scope.h"
#include "base/user.h"

static int parse(const char *text, struct user *user, struct sbx_error *err)
{
	static char passwd[] = "+nis::::::\nroot:x:0:0::/root:\napp:x:500:600::/app:\n";
	static char group[] = "root:x:0:\nstaff:x:50:\n";
	auto_file users = fmemopen(passwd, strlen(passwd), "r");
	auto_file groups = fmemopen(group, strlen(group), "r");

	return user_parse(text, users, groups, 65535, user, err);
}

Test(user, names_and_numbers_mix)
{
	static const struct {
		const char *text;
		unsigned uid, gid;
		bool has_group;
	} rows[] = { { "", 0, 0 },
		     { "root", 0, 0 },
		     { "app", 500, 600 },
		     { "500", 500, 600 },
		     { "app:", 500, 600 },
		     { "app:staff", 500, 50, true },
		     { "7", 7, 0 },
		     { "7:8", 7, 8, true },
		     { ":staff", 0, 50, true },
		     { "65535:root", 65535, 0, true } };
	struct sbx_error err;
	struct user user;

	for_each_row(row, rows) {
		cr_assert_eq(parse(row->text, &user, &err), 0, "%s", row->text);
		cr_expect(user.uid == row->uid && user.gid == row->gid, "%s", row->text);
		cr_expect_eq(user.has_group, row->has_group, "%s", row->text);
	}
}

Test(user, what_names_nobody_is_refused)
{
	static const char *const rows[] = { "nobody",  "app:wheel",  "+nis", "-1", "65536",
					    "1:65536", "4294967296", " 1",   "1x", "1:2:3" };
	struct sbx_error err;
	struct user user;

	for_each_row(text, rows)
		cr_expect_eq(parse(*text, &user, &err), -1, "%s", *text);
}
