/*
 * Gives each allowed name a placeholder address, and resolves it with c-ares, from the host's hosts
 * file and name servers. Only an allowed name is ever looked up.
 */
#include "netfilter/gateway/names.h"

#define CARES_NO_DEPRECATED /* their successors are newer than Debian 12 */
#include <ares.h>
#include <arpa/nameser.h>
#include <search.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/loop.h"
#include "netfilter/gateway/protocol.h"
#include "netfilter/link.h"

/* Without a floor, an answer from the hosts file would be looked up again for every connection. */
enum { MIN_TTL_S = 1, MAX_TTL_S = 3600 };

struct resolver_socket {
	LIST_ENTRY(resolver_socket) siblings;
	struct event event;
};

static int compare_names(const void *left, const void *right)
{
	return strcmp(((const struct name *)left)->text, ((const struct name *)right)->text);
}

struct name *names_intern(struct names *names, const char *text)
{
	struct name **known = tfind(&(struct name){ text }, &names->by_text, compare_names);
	size_t count = names->by_index.size / sizeof(struct name *);

	if (known || count == GATEWAY_MAX_NAMES)
		return known ? *known : NULL;

	struct name *name = malloc(sizeof(*name) + strlen(text) + 1);

	if (name)
		*name = (struct name){ memcpy(name + 1, text, strlen(text) + 1), names,
				       .index = (uint32_t)count + 1 };
	if (!name || !buffer_reserve(&names->by_index, sizeof(struct name *)) ||
	    !tsearch(name, &names->by_text, compare_names)) {
		free(name);
		return NULL;
	}
	buffer_add(&names->by_index, &name, sizeof(struct name *));
	return name;
}

struct address name_placeholder(const struct name *name, bool v4)
{
	struct address address = v4 ? name->names->first_v4 : name->names->first_v6;

	address.bytes[14] = (uint8_t)(name->index >> 8);
	address.bytes[15] = (uint8_t)name->index;
	return address;
}

struct name *names_at(const struct names *names, const struct address *placeholder)
{
	size_t index = (size_t)placeholder->bytes[14] << 8 | placeholder->bytes[15];

	if ((memcmp(placeholder, &names->first_v4, 14) != 0 &&
	     memcmp(placeholder, &names->first_v6, 14) != 0) ||
	    index == 0 || index > names->by_index.size / sizeof(struct name *))
		return NULL;
	return ((struct name **)(void *)names->by_index.data)[index - 1];
}

static void set_clock(struct names *names)
{
	struct timeval next;

	if (ares_timeout(names->resolver, NULL, &next))
		evtimer_add(&names->clock, &next);
	else
		evtimer_del(&names->clock);
}

static void drive_resolver(int fd, short what, void *argument)
{
	struct names *names = argument;

	ares_process_fd(names->resolver, what & EV_READ ? fd : ARES_SOCKET_BAD,
			what & EV_WRITE ? fd : ARES_SOCKET_BAD);
	set_clock(names);
}

/* A socket that cannot be watched is no harm: its query times out. */
static void watch_socket(void *argument, int fd, int readable, int writable)
{
	struct names *names = argument;
	struct resolver_socket *socket;

	LIST_FOREACH(socket, &names->sockets, siblings)
		if (event_get_fd(&socket->event) == fd)
			break;
	if (socket) {
		event_del(&socket->event);
		LIST_REMOVE(socket, siblings);
		free(socket);
	}
	if ((!readable && !writable) || !(socket = malloc(sizeof(*socket))))
		return;
	LIST_INSERT_HEAD(&names->sockets, socket, siblings);
	event_assign(&socket->event, names->base, fd,
		     (short)(EV_PERSIST | (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0)),
		     drive_resolver, names);
	event_add(&socket->event, NULL);
}

/* The last `search` or `domain` line counts. */
static void read_suffixes(struct names *names)
{
	auto_free char *text = file_read(AT_FDCWD, "/etc/resolv.conf", 1 << 20);
	char suffix[HOSTNAME_ROOM];

	buffer_free(&names->suffixes);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (!text_lists("search domain", strsep(&line, " \t"), " "))
			continue;
		buffer_free(&names->suffixes);
		for (char *word; (word = strsep(&line, " \t\r"));)
			if (*word && hostname_parse(word, strlen(word), suffix))
				strings_add(&names->suffixes, suffix);
	}
}

/* A laptop that joins another network gets another resolv.conf. */
static int configure(struct names *names)
{
	struct ares_options options = { .tries = 2,
					.sock_state_cb = watch_socket,
					.sock_state_cb_data = names };
	struct stat status = { 0 };
	ares_channel fresh;

	stat("/etc/resolv.conf", &status);
	if (names->resolver && (names->resolving || !memcmp(&status.st_ctim, &names->configured,
							    sizeof(status.st_ctim))))
		return ARES_SUCCESS;

	int code = ares_init_options(&fresh, &options, ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);

	if (code != ARES_SUCCESS)
		return code;
	if (names->resolver)
		ares_destroy(names->resolver);
	names->resolver = fresh;
	names->configured = status.st_ctim;
	read_suffixes(names);
	return ARES_SUCCESS;
}

int names_open(struct names *names, struct event_base *base, struct sbx_error *err)
{
	int code = ares_library_init(ARES_LIB_INIT_ALL);

	address_parse(LINK_PLACEHOLDERS_V4, strlen(LINK_PLACEHOLDERS_V4), &names->first_v4);
	address_parse(LINK_PLACEHOLDERS_V6, strlen(LINK_PLACEHOLDERS_V6), &names->first_v6);
	names->base = base;
	evtimer_assign(&names->clock, base, drive_resolver, names);
	if (code != ARES_SUCCESS || (code = configure(names)) != ARES_SUCCESS)
		return fail(err, EINVAL, "cannot set up the resolver: %s", ares_strerror(code));
	return 0;
}

static const struct ares_addrinfo_node *next_of(const struct ares_addrinfo_node *node, int family)
{
	while (node && node->ai_family != family)
		node = node->ai_next;
	return node;
}

/* The families take turns, starting with the best address, so that one broken path costs little. */
static int keep_answers(struct name *name, const struct ares_addrinfo *found)
{
	int best = found->nodes->ai_family, ttl_s = MAX_TTL_S;
	const struct ares_addrinfo_node *next[] = {
		found->nodes, next_of(found->nodes, best == AF_INET ? AF_INET6 : AF_INET)
	};

	for (const struct ares_addrinfo_cname *alias = found->cnames; alias; alias = alias->next)
		ttl_s = MIN(alias->ttl, ttl_s);
	for (size_t turn = 0; (next[0] || next[1]) && name->answer_count < MAX_ANSWERS; turn ^= 1) {
		const struct ares_addrinfo_node *node = next[turn];

		if (!node)
			continue;
		name->answers[name->answer_count++] = address_of_socket(node->ai_addr, NULL);
		ttl_s = MIN(node->ai_ttl, ttl_s);
		next[turn] = next_of(node->ai_next, node->ai_family);
	}
	return ttl_s;
}

static void take_answers(void *argument, int code, UNUSED int timeouts, struct ares_addrinfo *found)
{
	struct name *name = argument;
	int ttl_s = 0;

	name->answer_count = 0;
	name->failure = code == ARES_SUCCESS ? "it has no address" : ares_strerror(code);
	if (!name->answers)
		name->answers = calloc(MAX_ANSWERS, sizeof(*name->answers));
	if (code == ARES_SUCCESS && found->nodes && name->answers)
		ttl_s = keep_answers(name, found);
	if (found)
		ares_freeaddrinfo(found);
	name->expires_us =
		clock_now_us() + (uint64_t)(ttl_s < MIN_TTL_S ? MIN_TTL_S : ttl_s) * 1000000;
	name->resolving = false;
	while (!LIST_EMPTY(&name->waiting))
		LIST_FIRST(&name->waiting)->done(LIST_FIRST(&name->waiting));
	/* Only now: those may look up other names, which must not replace the resolver. */
	name->names->resolving--;
}

bool name_is_fresh(const struct name *name)
{
	return clock_now_us() < name->expires_us;
}

void name_prefer(struct name *name, const struct address *answer)
{
	for (size_t i = 1; i < name->answer_count; i++)
		if (!memcmp(&name->answers[i], answer, sizeof(*answer))) {
			name->answers[i] = name->answers[0];
			name->answers[0] = *answer;
		}
}

void name_resolve(struct name *name)
{
	struct names *names = name->names;

	if (name->resolving)
		return;
	configure(names);
	name->resolving = true;
	names->resolving++;
	ares_getaddrinfo(names->resolver, name->text, NULL,
			 &(struct ares_addrinfo_hints){ .ai_family = AF_UNSPEC }, take_answers,
			 name);
	set_clock(names);
}

static void take_records(void *argument, UNUSED int code, UNUSED int timeouts,
			 unsigned char *answer, int size)
{
	struct forwarding *forwarding = argument;
	struct names *names = forwarding->names;

	forwarding->done(forwarding, answer, (size_t)size);
	names->resolving--;
}

void names_forward(struct forwarding *forwarding, const char *name, int type)
{
	struct names *names = forwarding->names;

	configure(names);
	names->resolving++;
	ares_query(names->resolver, name, ns_c_in, type, take_records, forwarding);
	set_clock(names);
}

bool names_completes(const struct names *names, const char *part, const char *whole)
{
	const char *rest = *part ? text_after(whole, part) : NULL;

	return rest && *rest == '.' && strings_hold(&names->suffixes, rest + 1);
}
