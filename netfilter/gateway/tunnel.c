/* Asks an upstream proxy for a tunnel with CONNECT (RFC 9110), and reads its answer. */
#include "netfilter/gateway/tunnel.h"

#include <poll.h>
#include <resolv.h>

enum { MAX_ANSWER_BYTES = 8192 };

bool tunnel_ask(const struct proxy *proxy, const struct connection *connection, int fd)
{
	struct host host = connection_host(connection);
	struct short_text name = host_format(&host);
	char encoded[2 * PROXY_MAX_CREDENTIALS];
	auto_buffer request = { 0 };

	buffer_printf(&request, "CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\n", name.text,
		      connection->port, name.text, connection->port);
	if (*proxy->credentials &&
	    b64_ntop((const unsigned char *)proxy->credentials, strlen(proxy->credentials), encoded,
		     sizeof(encoded)) > 0)
		buffer_printf(&request, "Proxy-Authorization: Basic %s\r\n", encoded);
	buffer_printf(&request, "\r\n");
	/* A new socket always has room for this much. */
	return !request.failed &&
	       send(fd, request.data, request.size, MSG_NOSIGNAL) == (ssize_t)request.size;
}

/* 0 if it is no status line. */
static unsigned status_of(const char *head)
{
	uint64_t status;

	return text_after(head, "HTTP/1.") && strnlen(head, 12) == 12 &&
			       text_to_count(head + 9, 3, 999, &status)
		       ? (unsigned)status
		       : 0;
}

/* After 101, what follows is not HTTP. */
static bool is_interim(unsigned status)
{
	return status / 100 == 1 && status != 101;
}

/* Peeks first, since the bytes that follow the proxy's answer are the server's. */
int tunnel_hear(int fd, char *problem, size_t room)
{
	char answer[MAX_ANSWER_BYTES + 1] = "";
	ssize_t got = recv(fd, answer, MAX_ANSWER_BYTES, MSG_PEEK);
	const char *head = answer, *end;

	if (got < 0 && errno == EAGAIN)
		return 0;
	while ((end = strstr(head, "\r\n\r\n")) && is_interim(status_of(head)))
		head = end + 4;

	unsigned status = end ? status_of(head) : 0;

	if (!end && got > 0 && got < MAX_ANSWER_BYTES &&
	    poll(&(struct pollfd){ fd, POLLRDHUP, 0 }, 1, 0) == 0)
		return 0;
	/* The proxy's own text is not repeated, since it might hold the password. */
	if (!status)
		snprintf(problem, room, "it gave no HTTP answer");
	else if (status / 100 != 2)
		snprintf(problem, room, "it answered %u%s", status,
			 status == 407 ? ", and wants another user name or password" : "");
	else
		return recv(fd, answer, (size_t)(end - answer) + 4, 0) > 0 ? 1 : 0;
	return -1;
}
