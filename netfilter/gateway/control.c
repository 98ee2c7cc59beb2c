/* The gateway's dealings with the supervisor, which it trusts. */
#include "base/loop.h"
#include "netfilter/gateway/admit.h"
#include "netfilter/gateway/answer.h"
#include "netfilter/gateway/pump.h"

enum { FINISH_MS = 8000, RESERVED_FDS = 128 };

/* Waits for the data that a command wrote just before it exited, as the kernel would outside. */
static void try_to_finish(UNUSED int fd, UNUSED short what, void *argument)
{
	struct gateway *gateway = argument;
	uint64_t waited_ms = (clock_now_us() - gateway->finishing_since_us) / 1000;
	bool waiting = false;

	for_each_listed(at, &gateway->connections) {
		if (!pump_is_uploading(at))
			continue;
		/* A command that failed has most likely given up on this very connection. */
		if (at->dial && gateway->command_failed)
			connection_fail(at, "no answer had come when the command ended");
		else if (waited_ms >= FINISH_MS)
			connection_refuse(at, REFUSED_UNSENT, "");
		else
			waiting = true;
	}
	if (waiting)
		evtimer_add(&gateway->finish_clock, &(struct timeval){ .tv_usec = 200 });
	else
		gateway_report_traffic(gateway);
}

static void begin_finish(struct gateway *gateway, bool command_failed)
{
	for_each_listed(listener, &gateway->listeners)
		while (listener->what.kind != LISTEN_DNS &&
		       listener->what.kind != LISTEN_PUBLISHED && admit_next(listener))
			;
	for_each_listed(at, &gateway->connections)
		if (at->is_held)
			admit_decide(at, false);
	gateway->finishing_since_us = clock_now_us();
	gateway->command_failed = command_failed;
	evtimer_add(&gateway->finish_clock, &(struct timeval){ 0 });
}

static void accept_ready(int fd, UNUSED short what, void *argument)
{
	struct listener *listener = argument;

	if (listener->what.kind == LISTEN_DNS)
		answer_datagram(listener->gateway, fd);
	else
		admit_next(listener);
}

static int add_listener(struct gateway *gateway, const struct gateway_listener *what, int fd,
			struct sbx_error *err)
{
	struct listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return fail_memory(err);
	listener->gateway = gateway;
	listener->what = *what;
	LIST_INSERT_HEAD(&gateway->listeners, listener, siblings);
	event_assign(&listener->event, gateway->base, fd, EV_READ | EV_PERSIST, accept_ready,
		     listener);
	return event_add(&listener->event, NULL) < 0 ? fail_errno(err, "watch a listener") : 0;
}

/* Closes what the rules no longer allow, and what came through a listener that is gone. */
static void review_connections(struct gateway *gateway, const struct gateway_listener *gone)
{
	for_each_listed(at, &gateway->connections)
		if (gone ? !memcmp(&at->origin, gone, sizeof(*gone)) : !connection_is_allowed(at))
			connection_close(at);
}

static void remove_listeners(struct gateway *gateway, const struct gateway_listener *what)
{
	for_each_listed(at, &gateway->listeners) {
		if (memcmp(&at->what, what, sizeof(*what)) != 0)
			continue;
		event_del(&at->event);
		close(event_get_fd(&at->event));
		LIST_REMOVE(at, siblings);
		free(at);
	}
	review_connections(gateway, what);
}

static int replace_rules(struct gateway *gateway, const struct gateway_rules *rules,
			 const struct buffer *lists, struct sbx_error *err)
{
	struct buffer allow = buffer_of(lists->data, MIN(rules->rule_bytes, lists->size));
	struct buffer private = buffer_of(lists->data + allow.size,
					  MIN(rules->range_bytes, lists->size - allow.size));

	gateway->asks = rules->asks && rules->egress != EGRESS_DENY;
	buffer_free(&gateway->private_hosts);
	buffer_add(&gateway->private_hosts, private.data + private.size,
		   lists->size - allow.size - private.size);
	rules_free(&gateway->rules);
	if (rules_build(&gateway->rules, (enum egress)rules->egress, &allow, &private, err) < 0)
		return -1;
	review_connections(gateway, NULL);
	return 0;
}

static void take_answer(struct gateway *gateway, const char *target, bool allowed)
{
	for_each_listed(at, &gateway->connections) {
		if (!at->is_held || strcmp(connection_rule(at).text, target) != 0)
			continue;
		/* One that a rule allows by now goes when that rule does. */
		at->is_held = false;
		at->is_granted = allowed && !connection_is_allowed(at);
		admit_decide(at, connection_is_allowed(at));
	}
}

static int handle_request(struct gateway *gateway, struct message *message, struct sbx_error *err)
{
	const struct gateway_listener *what = message_body(message, gateway_listener);
	const struct gateway_rules *rules = message_body(message, gateway_rules);
	const struct gateway_report *report = message_body(message, gateway_report);
	const struct gateway_answer *answer = message_body(message, gateway_answer);

	if (message->type == GATEWAY_RULES && rules)
		return replace_rules(gateway, rules, &message->data, err);
	if (message->type == GATEWAY_LISTEN && what && message->fd_count)
		return add_listener(gateway, what, fd_take(&message->fds[0]), err);
	if (message->type == GATEWAY_UNLISTEN && what)
		remove_listeners(gateway, what);
	else if (message->type == GATEWAY_ANSWER && answer)
		take_answer(gateway, message->data.data, answer->allowed);
	else if (message->type == GATEWAY_SOCKETS && message->fd_count)
		gateway->sockets = fd_take(&message->fds[0]);
	else if (message->type == GATEWAY_REPORT && report && report->when != REPORT_NOW)
		begin_finish(gateway, report->when == REPORT_AFTER_FAILURE);
	else if (message->type == GATEWAY_REPORT)
		gateway_report_traffic(gateway);
	return 0;
}

static void hear_supervisor(int fd, UNUSED short what, void *argument)
{
	auto_message message = { 0 };
	struct sbx_error err;

	if (channel_receive(fd, &message) <= 0)
		_exit(0);
	if (handle_request(argument, &message, &err) < 0) {
		channel_post(fd, GATEWAY_FAILED, WITH_ERROR(&err));
		_exit(1);
	}
}

static int read_proxies(struct gateway *gateway, const struct message *start, struct sbx_error *err)
{
	struct buffer list = start->data;
	const char *secure = strings_next(&list, NULL);

	if (strings_count(&list) != 3)
		return fail(err, EBADMSG, "the gateway received a malformed start");
	gateway->tells_connections = ((const struct gateway_start *)start->body)->tells_connections;
	gateway->bypassed = strings_next(&list, strings_next(&list, secure));
	if (proxy_parse(secure, &gateway->secure_proxy, err) < 0)
		return -1;
	return proxy_parse(strings_next(&list, secure), &gateway->plain_proxy, err);
}

int gateway_run(const struct message *start, size_t max_fds, struct sbx_error *err)
{
	static struct gateway only; /* too large for the stack; all code reaches it by pointer */
	struct gateway *gateway = &only;

	gateway->base = event_base_new(); /* epoll, which has edge triggers: no environment says
					     otherwise */
	gateway->sockets = -1;
	gateway->spare = dup(STDIN_FILENO);
	if (!gateway->base)
		return fail_errno(err, "set up the gateway's event loop");
	gateway->max_connections =
		max_fds > 2ULL * RESERVED_FDS ? (max_fds - RESERVED_FDS) / 2 : max_fds / 4;
	if (gateway->max_connections > GATEWAY_MAX_CONNECTIONS)
		gateway->max_connections = GATEWAY_MAX_CONNECTIONS;
	if (read_proxies(gateway, start, err) < 0 ||
	    names_open(&gateway->names, gateway->base, err) < 0 ||
	    gateway_watch_addresses(gateway, err) < 0)
		return -1;
	evtimer_assign(&gateway->finish_clock, gateway->base, try_to_finish, gateway);
	event_assign(&gateway->control, gateway->base, HELPER_CHANNEL, EV_READ | EV_PERSIST,
		     hear_supervisor, gateway);
	if (event_add(&gateway->control, NULL) == 0)
		event_base_dispatch(gateway->base);
	return fail_errno(err, "run the gateway's event loop");
}
