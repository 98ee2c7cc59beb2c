#include <criterion/criterion.h>

#include "base/redact.h"

Test(redact, credentials_go_and_settings_stay)
{
	static const struct {
		const char *given, *kept;
	} rows[] = {
		{ "a=1\n//r.test/:_authToken=s3cret\n", "a=1\n" },
		{ "\xef\xbb\xbf_password = s3cret\r\na = 1\r\n", "a = 1\r\n" },
		{ "url = https://me:s3cret@r.test/a\n", "url = https://r.test/a\n" },
		{ "# token = s3cret\na: 1\n", "a: 1\n" },
		{ "npmAuthToken: >\n  s3cret\na: 1\n", "a: 1\n" },
		{ "token = \"\"\"\ns3cret\n\"\"\"\na = 1\n", "a = 1\n" },
		{ "[env]\nANY = \"s3cret\"\n[net]\na = 1\n", "[net]\na = 1\n" },
		{ "<a><password>s3cret</password><b>1</b></a>", "<a><b>1</b></a>" },
		{ "<a><!-- <password>s3cret</password> --></a>", "<a></a>" },
		{ "<a><!-- a <username> --><b>1</b><username>s3cret</username></a>",
		  "<a><b>1</b></a>" },
		{ "_auth \"s3cret==\"\n\"//r.test/:_authToken\" \"s3cret=\"\na 1\n", "a 1\n" },
		{ "url = https://r.test/a?token=s3cret\n", "url = https://r.test/a\n" },
		{ "url = https://r.test/a?token=s3cret&b=1\n", "url = https://r.test/a?b=1\n" },
		{ "url = https://me:s3/cret@r.test:8/@a\n", "url = https://r.test:8/@a\n" },
		{ "a:\n- 1\ntoken:\n- s3cret\nb: 1\n", "a:\n- 1\nb: 1\n" },
		{ "always-auth=true\n  @a:registry=https://r.test/\n",
		  "  @a:registry=https://r.test/\n" },
		{ "key = s3\n  cret==\na = 1\n", "a = 1\n" },
		{ "auth:\n  npmRegistryServer: a\n  npmAuthToken: s3cret\n",
		  "auth:\n  npmRegistryServer: a\n" },
		{ "[tools]\ngopass = \"1\"\n[a]\npass = \"s3cret\"\n",
		  "[tools]\ngopass = \"1\"\n[a]\n" },
	};

	for_each_row(row, rows) {
		struct redaction first = { 0 }, again = { 0 };
		__typeof__(redact_xml) *redact = *row->given == '<' ? redact_xml : redact_lines;

		redact(row->given, "", &first);
		cr_expect(first.found, "%s", row->given);
		cr_expect_str_eq(first.text.data, row->kept);
		redact(row->kept, "", &again);
		cr_expect_not(again.found, "%s", row->kept);
		buffer_free(&first.text);
		buffer_free(&again.text);
	}
}

Test(redact, a_table_keeps_all_but_its_secrets)
{
	struct redaction out = { 0 };

	redact_lines("a = { url=\"https://r.test\", token=\"s3\\\"cret\", b = 1 }", "", &out);
	cr_expect_str_eq(out.text.data, "a = { url=\"https://r.test\", token = \"\", b = 1 }\n");
	buffer_free(&out.text);
}
