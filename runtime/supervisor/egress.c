/* Starts the gateway, and listens to it. It parses hostile bytes, so nothing it says is trusted. */
#include "runtime/supervisor/egress.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "netfilter/proxy.h"
#include "runtime/supervisor/audit.h"
#include "runtime/supervisor/command.h"
#include "runtime/supervisor/init_channel.h"
#include "runtime/supervisor/ports.h"
#include "runtime/supervisor/questions.h"

enum { ANSWER_MS = 10000 };

/* As curl and wget do, lower case first. Gives the name of the first that is set. */
static const char *first_set(const char *const *names)
{
	for (const char *value; names[1] && !((value = getenv(*names)) && *value);)
		names++;
	return *names;
}

static int add_proxy(struct buffer *start, const char *named, const char *variable,
		     struct sbx_error *err)
{
	const char *url = named ? named : getenv(variable);

	url = url && strcmp(url, "none") != 0 ? url : "";
	strings_add(start, url);
	return proxy_check(url, err) < 0 ? fail_in(err, "%s", variable) : 0;
}

static int describe_proxies(const char *named, struct buffer *start, struct sbx_error *err)
{
	const char *bypassed = getenv(first_set(WORDS("no_proxy", "NO_PROXY")));

	buffer_free(start);
	if (add_proxy(start, named,
		      first_set(WORDS("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")),
		      err) < 0 ||
	    add_proxy(start, named,
		      first_set(WORDS("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")),
		      err) < 0)
		return -1;
	strings_add(start, bypassed ? bypassed : "");
	return start->failed ? fail_memory(err) : 0;
}

/* All that can be known to fail is found now, before the command runs. */
int egress_prepare(struct sandbox *sandbox, struct sbx_error *err)
{
	struct egress_state *egress = &sandbox->egress;
	const struct sbx_policy *policy = sandbox->plan.policy;
	bool is_denied = policy_egress(policy) == EGRESS_DENY;
	char path[PATH_MAX];

	if (is_denied && !policy_has(policy, KEY_HOST_PORTS) && !policy_has(policy, KEY_PUBLISH))
		return 0;
	if (egress->program < 0 && path_of_helper("sbx-gateway", path, err) < 0)
		return -1;
	if (egress->program < 0 &&
	    (access(path, X_OK) < 0 || (egress->program = open(path, O_PATH | O_CLOEXEC)) < 0))
		return fail_errno(err, "find the gateway at %s", path);
	/* Egress may be allowed later, so the gateway is told of any proxy that is valid. */
	if (describe_proxies(policy_text(policy, KEY_PROXY), &egress->proxies, err) == 0)
		return 0;
	describe_proxies("none", &egress->proxies, NO_ERROR);
	return is_denied ? 0 : -1;
}

static void end_gateway(struct egress_state *egress)
{
	watch_close(&egress->channel);
	if (egress->pid > 0) {
		kill(egress->pid, SIGKILL);
		process_reap(egress->pid);
	}
	egress->pid = -1;
}

static void lose_gateway(struct sandbox *sandbox, const char *why)
{
	struct egress_state *egress = &sandbox->egress;

	error_set(&egress->failure, EPIPE, "%s", why);
	end_gateway(egress);
	ports_hand_over(sandbox);
	sandbox_deny(sandbox, DENIED_NO_GATEWAY, "gateway", egress->failure.message);
}

static void add_traffic(struct sandbox *sandbox, const struct message *message)
{
	for_each_item(struct traffic, traffic, &message->data) {
		result_add_traffic(&sandbox->total, traffic);
		for_each_running(command, sandbox)
			result_add_traffic(&command->result, traffic);
	}
}

/* Returns the type of what it heard, or 0 if the gateway is gone. */
static uint32_t hear(struct sandbox *sandbox)
{
	auto_message message = { 0 };
	struct sbx_error err = { .message = "it died" };

	if (channel_receive(sandbox->egress.channel.fd, &message) <= 0 ||
	    message.type == GATEWAY_FAILED) {
		if (message.type)
			message_failure(&message, &err);
		lose_gateway(sandbox, err.message);
		return 0;
	}
	const struct gateway_refusal *refusal = message_body(&message, gateway_refusal);

	if (message.type == GATEWAY_REFUSAL && refusal && refusal->why < REFUSAL_KINDS)
		sandbox_deny(sandbox, refusal->why, refusal->target, refusal->detail);
	else if (message.type == GATEWAY_CONNECTION)
		audit_write(sandbox, "connection",
			    json_pack("{so}", "target",
				      json_of_bytes(message.data.data,
						    strnlen(message.data.data, DESTINATION_ROOM))));
	else if (message.type == GATEWAY_QUESTION)
		questions_raise(sandbox, message.data.data);
	else if (message.type == GATEWAY_ACTIVE)
		sandbox->had_traffic = true;
	else if (message.type == GATEWAY_TRAFFIC && !message.body_size)
		add_traffic(sandbox, &message);
	return message.type;
}

static void hear_gateway(struct watch *watch)
{
	hear(CONTAINER_OF(watch, struct sandbox, egress.channel));
}

/* Its own session keeps terminal signals from it, and its environment is empty. */
static _Noreturn void become_gateway(int program, int channel)
{
	program = fcntl(program, F_DUPFD_CLOEXEC, HELPER_CHANNEL + 1);
	if (setsid() > 0 && fd_silence_standard() == 0 && dup2(channel, HELPER_CHANNEL) >= 0 &&
	    fcntl(HELPER_CHANNEL, F_SETFD, 0) == 0 &&
	    close_range(HELPER_CHANNEL + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0)
		fexecve(program, (char *[]){ "sbx-gateway", NULL }, (char *[]){ NULL });
	_exit(1);
}

static int spawn_gateway(struct sandbox *sandbox)
{
	struct egress_state *egress = &sandbox->egress;
	const struct ns_plan *ns = &sandbox->plan.ns;
	struct timeval deadline = { .tv_sec = ANSWER_MS / 1000 };
	auto_pair(sockets);
	int ends[2];

	if (channel_pair(ends) < 0)
		return -1;
	egress->channel = watch_of(sandbox->loop, ends[0], hear_gateway);
	egress->pid = process_fork(0, -1, 0);
	if (egress->pid == 0)
		become_gateway(egress->program, ends[1]);
	fd_close(&ends[1]);
	if (egress->pid < 0 || watch_set(&egress->channel, EPOLLIN) < 0 ||
	    setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof(deadline)) < 0 ||
	    channel_pair(sockets) < 0)
		return -1;
	/* Should any of these fail, the gateway has ended, and that will be heard. */
	channel_post(ends[0], GATEWAY_START,
		     BODY(gateway_start, ns->host_uid, ns->host_gid, sandbox->audit >= 0),
		     .data = egress->proxies);
	channel_post(ends[0], GATEWAY_SOCKETS, .fds = { sockets[0] }, 1);
	init_channel_post(sandbox, INIT_OPEN_SOCKETS, .fds = { sockets[1] }, 1);
	return 0;
}

void egress_send_rules(struct sandbox *sandbox)
{
	const struct sbx_policy *policy = sandbox->plan.policy;
	const struct buffer *allow = policy_list(policy, KEY_ALLOW);
	const struct buffer *private = policy_list(policy, KEY_ALLOW_PRIVATE);
	auto_buffer list = { 0 };

	if (sandbox->egress.pid <= 0)
		return;
	buffer_append(&list, *allow);
	buffer_append(&list, *private);
	for_each_of(registry, sandbox->plan.registries, sandbox->plan.registry_count)
		buffer_append(&list, registry->configured);
	buffer_append(&list, sandbox->plan.purpose.private_hosts);
	/* A gateway with the old rules must not go on. */
	if (channel_post(sandbox->egress.channel.fd, GATEWAY_RULES,
			 BODY(gateway_rules, policy_egress(policy), (uint32_t)allow->size,
			      (uint32_t) private->size, (uint32_t)policy_number(policy, KEY_ASK)),
			 .data = list) < 0 &&
	    errno != EPIPE)
		lose_gateway(sandbox, "it could not be given its rules");
}

void egress_wake(struct sandbox *sandbox)
{
	if (spawn_gateway(sandbox) < 0) {
		lose_gateway(sandbox, strerror(errno));
		return;
	}
	egress_send_rules(sandbox);
	ports_hand_over(sandbox);
}

static bool await_traffic(struct sandbox *sandbox)
{
	uint64_t deadline_us = clock_now_us() + ANSWER_MS * 1000ULL;

	for (uint64_t now_us; (now_us = clock_now_us()) < deadline_us;) {
		struct pollfd answer = { sandbox->egress.channel.fd, POLLIN, 0 };

		if (poll(&answer, 1, (int)((deadline_us - now_us) / 1000) + 1) <= 0)
			continue;

		uint32_t type = hear(sandbox);

		if (type == 0 || type == GATEWAY_TRAFFIC)
			return true;
	}
	return false;
}

void egress_collect(struct sandbox *sandbox, enum report_time when)
{
	struct egress_state *egress = &sandbox->egress;

	/* The command may have sent data and exited before its first packet was noticed. */
	if (when != REPORT_NOW && !egress->pid && ports_have_traffic(sandbox))
		egress_wake(sandbox);
	if (egress->pid <= 0)
		return;
	channel_post(egress->channel.fd, GATEWAY_REPORT, BODY(gateway_report, when));
	if (!await_traffic(sandbox))
		lose_gateway(sandbox, "it stopped answering");
}

void egress_stop(struct sandbox *sandbox)
{
	end_gateway(&sandbox->egress);
	ports_close(sandbox);
	fd_close(&sandbox->egress.program);
	fd_close(&sandbox->egress.outer);
	buffer_free(&sandbox->egress.proxies);
}
