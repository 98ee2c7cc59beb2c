/* Asks an upstream proxy for a tunnel with CONNECT (RFC 9110) or SOCKS5 (RFC 1928, 1929), and reads
 * its answer. */
#include "netfilter/gateway/tunnel.h"

#include <poll.h>
#include <resolv.h>

enum { MAX_ANSWER_BYTES = 8192 };

enum { SOCKS = 5, NO_LOGIN = 0, PASSWORD = 2, LOGIN_VERSION = 1, CONNECT = 1 };
enum { BY_V4 = 1, BY_NAME = 3, BY_V6 = 4 };

#define ADD_BYTES(buffer, ...) \
	buffer_add(buffer, (uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

/* A new socket always has room for this much. */
static bool send_whole(const struct tunnel *tunnel, const struct buffer *request)
{
	return !request->failed && send(tunnel->fd, request->data, request->size, MSG_NOSIGNAL) ==
					   (ssize_t)request->size;
}

void tunnel_add_login(const struct proxy *proxy, struct buffer *head)
{
	char encoded[2 * PROXY_MAX_CREDENTIALS];

	if (*proxy->credentials &&
	    b64_ntop((const unsigned char *)proxy->credentials, strlen(proxy->credentials), encoded,
		     sizeof(encoded)) > 0)
		buffer_printf(head, "Proxy-Authorization: Basic %s\r\n", encoded);
}

bool tunnel_ask(struct tunnel *tunnel)
{
	struct host host = connection_host(tunnel->connection);
	struct short_text target =
		text_of("%s:%u", host_format(&host).text, tunnel->connection->port);
	auto_buffer request = { 0 };

	if (tunnel->proxy->is_socks) {
		ADD_BYTES(&request, SOCKS, 2, NO_LOGIN,
			  *tunnel->proxy->credentials ? PASSWORD : NO_LOGIN);
	} else {
		buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target.text,
			      target.text);
		tunnel_add_login(tunnel->proxy, &request);
		buffer_printf(&request, "\r\n");
	}
	return send_whole(tunnel, &request);
}

static void add_counted(struct buffer *request, const char *text, size_t size)
{
	request->failed |= size > UINT8_MAX;
	ADD_BYTES(request, (uint8_t)size);
	buffer_add(request, text, size);
}

static bool ask_socks(struct tunnel *tunnel, bool to_log_in)
{
	const char *user = tunnel->proxy->credentials, *colon = strchr(user, ':');
	struct host host = connection_host(tunnel->connection);
	bool v4 = address_is_v4(&host.address);
	auto_buffer request = { 0 };

	tunnel->step = to_log_in ? SOCKS_LOGGING_IN : SOCKS_CONNECTING;
	if (to_log_in && colon) {
		ADD_BYTES(&request, LOGIN_VERSION);
		add_counted(&request, user, (size_t)(colon - user));
		add_counted(&request, colon + 1, strlen(colon + 1));
	}
	if (to_log_in)
		return colon && send_whole(tunnel, &request);
	ADD_BYTES(&request, SOCKS, CONNECT, 0, *host.name ? BY_NAME : v4 ? BY_V4 : BY_V6);
	if (*host.name)
		add_counted(&request, host.name, strlen(host.name));
	else
		buffer_add(&request, host.address.bytes + (v4 ? 12 : 0), v4 ? 4 : 16);
	ADD_BYTES(&request, (uint8_t)(tunnel->connection->port >> 8),
		  (uint8_t)tunnel->connection->port);
	return send_whole(tunnel, &request);
}

static bool has_hung_up(int fd)
{
	return poll(&(struct pollfd){ fd, POLLRDHUP, 0 }, 1, 0) != 0;
}

static int hear_socks(struct tunnel *tunnel)
{
	uint8_t answer[7 + UINT8_MAX] = { 0 };
	ssize_t got = recv(tunnel->fd, answer, sizeof(answer), MSG_PEEK);
	bool is_last = tunnel->step == SOCKS_CONNECTING;
	ssize_t size = !is_last || answer[1] ? 2
		       : answer[3] == BY_V4  ? 10
		       : answer[3] == BY_V6  ? 22
					     : 7 + answer[4];
	bool to_log_in = tunnel->step == SOCKS_GREETED && answer[1] == PASSWORD;

	if (got < size && !has_hung_up(tunnel->fd))
		return 0;
	if (got < size || (tunnel->step != SOCKS_LOGGING_IN && *answer != SOCKS))
		print_into(tunnel->problem, "it gave no SOCKS5 answer");
	else if (is_last && answer[1])
		print_into(tunnel->problem, "it answered with the SOCKS5 code %u", answer[1]);
	else if (recv(tunnel->fd, answer, (size_t)size, 0) == size &&
		 (is_last || ((to_log_in || !answer[1]) && ask_socks(tunnel, to_log_in))))
		return is_last;
	else
		print_into(tunnel->problem, "it wants another user name or password");
	return -1;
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
static int hear_http(struct tunnel *tunnel)
{
	int fd = tunnel->fd;
	char answer[MAX_ANSWER_BYTES + 1] = "";
	ssize_t got = recv(fd, answer, MAX_ANSWER_BYTES, MSG_PEEK);
	const char *head = answer, *end;

	if (got < 0 && errno == EAGAIN)
		return 0;
	while ((end = strstr(head, "\r\n\r\n")) && is_interim(status_of(head)))
		head = end + 4;

	unsigned status = tunnel->status = end ? status_of(head) : 0;

	if (!end && got > 0 && got < MAX_ANSWER_BYTES && !has_hung_up(fd))
		return 0;
	/* The proxy's own text is not repeated, since it might hold the password. */
	if (!status)
		print_into(tunnel->problem, "it gave no HTTP answer");
	else if (status / 100 != 2)
		print_into(tunnel->problem, "it answered %u%s", status,
			   status == 407 ? ", and wants another user name or password" : "");
	else
		return recv(fd, answer, (size_t)(end - answer) + 4, 0) > 0 ? 1 : 0;
	return -1;
}

int tunnel_hear(struct tunnel *tunnel)
{
	return tunnel->proxy->is_socks ? hear_socks(tunnel) : hear_http(tunnel);
}
