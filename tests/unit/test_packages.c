/* Which specs name a package in a registry, and which entries name an index. */
#include <criterion/criterion.h>

#include "base/scope.h"
#include "netfilter/rules.h"
#include "runtime/policy/packages.h"

#define SPECS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static void expect_specs(enum ecosystem ecosystem, int status, const char *const *specs)
{
	for (struct sbx_error err; *specs; specs++)
		cr_expect_eq(package_check_spec(ecosystem, *specs, &err), status, "%s: '%s'",
			     ecosystem_name(ecosystem), *specs);
}

Test(packages, refused_everywhere)
{
	for (enum ecosystem each = 0; each < ECOSYSTEMS; each++) {
		expect_specs(each, -1,
			     SPECS("", "-e", "--index-url=a", ".", "..", "./a", "/a", "~", "~/a"));
		expect_specs(each, -1, SPECS(" a", "a ", "a b", "a\tb", "a\n", "a\r", "a\xc2\xa0"));
		expect_specs(each, -1,
			     SPECS("https://a.test/b", "a@https://a.test", "git+a", "a@git+b",
				   "a/b", "a\\b", "a;b", "$(a)", "`a`", "a&b"));
		expect_specs(each, -1,
			     SPECS("a.zip", "a.whl", "a.WHL", "a.tar", "a.tar.gz", "a.Tar.Bz2",
				   "a.tar.xz", "a.tar.lz", "a.tar.lzma", "a.tar.zst", "a.tgz",
				   "a.tbz", "a.txz", "a.tlz"));
	}
}

Test(packages, python_takes_extras_and_versions)
{
	expect_specs(ECOSYSTEM_PYTHON, 0,
		     SPECS("a", "3to2", "Foo_bar.baz-2", "zope.tar.x", "gitpython", "a[b]",
			   "a[b,c-d]>=1", "a==1.*", "a~=1.2", "a>=1,<2,!=1.5", "a===1",
			   "a==1!2.0+local", "a(>=1)"));
	expect_specs(ECOSYSTEM_PYTHON, -1,
		     SPECS("a@1", "@a/b", "a[b", "a[b]c", "[b]", "==1", "a[../b]", "a.whl[b]",
			   "a.zip==1", "a==1.zip", "a==1.zip[b]", "a==1/b", "a>1;os_name=='a'"));
}

Test(packages, node_takes_scopes_and_ranges)
{
	expect_specs(ECOSYSTEM_NODE, 0,
		     SPECS("a", "lodash.get", "tar", "@a/b", "@a-b/c.d@1", "a@latest", "a@^1.2",
			   "a@~1", "a@>=1", "a@*", "a@1||2", "a@1.0.0-rc.1+b"));
	expect_specs(ECOSYSTEM_NODE, -1,
		     SPECS("@", "@a", "@a/", "@/b", "@a/b/c", "@../b", "@a/..", "a@", "a@.", "a@..",
			   "a@~/b", "a@b/c", "github:a", "a@github:b", "file:a", "a@file:b",
			   "link:a", "a@link:b", "npm:a", "a@npm:b", "a@b.tgz", "@a/b.tgz",
			   "a[b]"));
}

Test(packages, ecosystems_go_by_their_installers_names_too)
{
	struct sbx_error err;

	cr_expect_eq(ecosystem_find("pip", &err), ECOSYSTEM_PYTHON);
	cr_expect_eq(ecosystem_find("npm", &err), ECOSYSTEM_NODE);
	for (const char *const *name = SPECS("", "py", "cargo", "python pip"); *name; name++)
		cr_expect_eq(ecosystem_find(*name, &err), -1, "'%s'", *name);
}

Test(packages, an_index_is_for_one_ecosystem_or_for_all)
{
	cr_expect_str_eq(package_index_for("pip=https://a.test", ECOSYSTEM_PYTHON),
			 "https://a.test");
	cr_expect_null(package_index_for("pip=https://a.test", ECOSYSTEM_NODE));
	cr_expect_str_eq(package_index_for("https://a.test/?b=c", ECOSYSTEM_NODE),
			 "https://a.test/?b=c");
}

Test(packages, a_url_gives_its_host_and_port)
{
	static const struct {
		const char *url, *host;
		unsigned short port;
	} rows[] = { { "https://a.test", "a.test", 443 },
		     { "http://a.test/b@c.test", "a.test", 80 },
		     { "http://me:p@ss@a.test:81?b", "a.test", 81 },
		     { "https://[2001:db8::1]:8/", "[2001:db8::1]", 8 } };
	struct sbx_error err;
	struct url url;

	for (size_t i = 0; i < COUNT(rows); i++) {
		cr_assert_eq(package_read_url(rows[i].url, &url, &err), 0);

		struct short_text name = host_format(&url.host);

		cr_expect_str_eq(name.text, rows[i].host);
		cr_expect_eq(url.port, rows[i].port);
	}
}

Test(packages, a_bad_index_is_refused_without_its_password)
{
	const char *const *entry =
		SPECS("ftp://me:hush@a.test", "file:///a", "https://", "http://me:hush@a.test:0",
		      "http://a.test/ b", "cargo=https://me:hush@a.test");

	for (struct sbx_error err; *entry; entry++) {
		cr_assert_eq(package_check_index(*entry, &err), -1, "'%s'", *entry);
		cr_expect_null(strstr(err.message, "hush"));
	}
}
