#include <criterion/criterion.h>

#include "netfilter/gateway/plain.h"

#define POST "POST / HTTP/1.1\r\n"
#define SENT "POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nLogin\r\n"

/* Whole, and then byte by byte. NULL means that it is refused. */
static void check(const char *given, const char *wanted)
{
	for (size_t step = strlen(given); step; step = step > 1) {
		struct plain *plain = plain_new("a.test", "Login\r\n");
		bool taken = true;

		for (const char *at = given; taken && *at; at += step)
			taken = plain_feed(plain, at, step);
		cr_expect_eq(taken, wanted != NULL, "%s", given);
		if (taken && wanted)
			cr_expect_str_eq(plain->out.data, wanted);
		plain_free(plain);
	}
}

Test(plain, each_request_goes_to_the_connections_own_host)
{
	check(POST "Host: b.test\r\nProxy-Authorization: x\r\nA:  b\r\n\r\n" POST "\n",
	      SENT "A: b\r\n\r\n" SENT "\r\n");
	check(POST "content-length: 003\r\n\r\nabc" POST "\r\n",
	      SENT "Content-Length: 3\r\n\r\nabc" SENT "\r\n");
	check(POST "Transfer-Encoding: Chunked\r\n\r\n0A;x\r\n0123456789\r\n0\r\nT: 1\r\n\r\n" POST
		   "\r\n",
	      SENT "Transfer-Encoding: chunked\r\n\r\na\r\n0123456789\r\n0\r\n\r\n" SENT "\r\n");
}

Test(plain, what_a_proxy_could_read_another_way_is_refused)
{
	static const char *const requests[] = {
		"GET http://b.test/ HTTP/1.1\r\n",
		"CONNECT b.test:443 HTTP/1.1\r\n",
		"TRACE / HTTP/1.1\r\n",
		"GET /\r\n",
		POST "\r\nGET http://b.test/ HTTP/1.1\r\n",
		POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
		POST "Content-Length: 1\r\nContent-Length: 1\r\n",
		POST "Content-Length: +1\r\n",
		POST "Content-Length : 1\r\n",
		POST "A: b\r\n c\r\n",
		POST "A: b\rContent-Length: 1\r\n",
		POST "Transfer-Encoding: gzip, chunked\r\n",
		POST "Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n",
		"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n",
	};

	for_each_row(request, requests)
		check(*request, NULL);
}
