/* The library's connections to supervisors. Runs in a host that may have any number of threads. */
#include "libsbx/connection.h"

#include <spawn.h>

#include "base/path.h"
#include "base/process.h"

/* For sbx's own programs, which have the library built in. The shared library has another. */
__attribute__((weak)) int connection_find_helper(const char *name, char path[PATH_MAX],
						 struct sbx_error *err)
{
	return path_of_helper(name, path, err);
}

/* It gets none of the host's descriptors, signal handling or session. Returns an errno value. */
static int spawn(const char *path, int connection, pid_t *pid)
{
	CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
	CLEANUP(posix_spawnattr_destroy) posix_spawnattr_t attributes;
	sigset_t none = SIGNALS(0), all;
	int error;

	sigfillset(&all);
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	if ((error = posix_spawn_file_actions_adddup2(&actions, connection, HELPER_CHANNEL)) ||
	    (error = posix_spawn_file_actions_addclosefrom_np(&actions, HELPER_CHANNEL + 1)) ||
	    (error = posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDWR, 0)) ||
	    (error = posix_spawn_file_actions_adddup2(&actions, 0, 1)) ||
	    (error = posix_spawn_file_actions_adddup2(&actions, 0, 2)))
		return error;
	return posix_spawn(pid, path, &actions, &attributes,
			   (char *[]){ strrchr(path, '/') + 1, NULL }, environ);
}

int connection_start_helper(const char *name, const struct message *request, struct message *reply,
			    struct sbx_error *err)
{
	char path[PATH_MAX];
	auto_pair(ends);
	pid_t pid;

	if (connection_find_helper(name, path, err) < 0)
		return -1;
	if (channel_pair(ends) < 0)
		return fail_errno(err, "make a channel");
	if (channel_send(ends[0], request) < 0 || (errno = spawn(path, ends[1], &pid)))
		return fail_errno(err, "start %s", path);
	fd_close(&ends[1]);
	/* A supervisor forks and exits at once. Reap it now, before its pid can be reused. */
	process_reap(pid);
	return connection_receive(NULL, ends[0], reply, err) < 0 ? -1 : fd_take(&ends[0]);
}

struct sbx_sandbox *connection_new_handle(struct sbx_error *err)
{
	struct sbx_sandbox *sandbox = malloc(sizeof(*sandbox));

	if (!sandbox)
		return fail_null(fail_memory(err));
	*sandbox = (struct sbx_sandbox){ .user = getpid(), .mutex = PTHREAD_MUTEX_INITIALIZER };
	return sandbox;
}

/* None after a fork: parent and child would read each other's replies. */
static int take_idle(struct sbx_sandbox *sandbox)
{
	int connection = -1;

	if (sandbox->user != getpid())
		return -1;
	pthread_mutex_lock(&sandbox->mutex);
	if (sandbox->idle_count)
		connection = sandbox->idle[--sandbox->idle_count];
	pthread_mutex_unlock(&sandbox->mutex);
	return connection;
}

void connection_release(struct sbx_sandbox *sandbox, int *connection)
{
	if (*connection >= 0 && sandbox->user == getpid()) {
		pthread_mutex_lock(&sandbox->mutex);
		if (sandbox->idle_count < MAX_IDLE_CONNECTIONS)
			sandbox->idle[sandbox->idle_count++] = fd_take(connection);
		pthread_mutex_unlock(&sandbox->mutex);
	}
	fd_close(connection);
}

int connection_explain(const struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	if (!sandbox || !sandbox->persistent)
		return fail(err, EPIPE, "sbx's helper process has ended");
	return registry_explain_absence(&sandbox->ref, err);
}

int connection_send(struct sbx_sandbox *sandbox, const struct message *request,
		    struct sbx_error *err)
{
	for (;;) {
		auto_fd connection = take_idle(sandbox);
		bool fresh = connection < 0;

		if (fresh && !sandbox->persistent)
			return connection_explain(sandbox, err);
		if (fresh && (connection = registry_connect(&sandbox->ref, err)) < 0)
			return -1;
		if (channel_send(connection, request) == 0)
			return fd_take(&connection);
		if (errno != EPIPE && errno != ECONNRESET)
			return fail_errno(err, "send a request to the sandbox");
		/* The supervisor refused the connection, and its reason is waiting to be read. */
		if (fresh)
			return fd_take(&connection);
	}
}

int connection_receive(struct sbx_sandbox *sandbox, int connection, struct message *reply,
		       struct sbx_error *err)
{
	int status = channel_receive(connection, reply);

	if (status == 0 || (status < 0 && errno == ECONNRESET))
		return connection_explain(sandbox, err);
	if (status < 0)
		return fail_errno(err, "hear from the sandbox");
	if (reply->type == REPLY_FAILED)
		return message_failure(reply, err);
	if (reply->type >> 16 != PROTOCOL_VERSION)
		return fail(
			err, SBX_ERROR_VERSION,
			"the sandbox speaks version %u of the control protocol, and this client version %d",
			reply->type >> 16, PROTOCOL_VERSION);
	return 0;
}

int connection_ask(struct sbx_sandbox *sandbox, const struct message *request,
		   struct message *reply, struct sbx_error *err)
{
	auto_message unwanted = { 0 };
	auto_fd connection = connection_send(sandbox, request, err);

	if (connection < 0 ||
	    connection_receive(sandbox, connection, reply ? reply : &unwanted, err) < 0)
		return -1;
	connection_release(sandbox, &connection);
	return 0;
}

char *connection_ask_text(struct sbx_sandbox *sandbox, const struct message *request,
			  struct sbx_error *err)
{
	auto_message reply = { 0 };
	auto_fd helper = sandbox ? -1 : connection_start_helper(SUPERVISOR, request, &reply, err);

	if ((sandbox ? connection_ask(sandbox, request, &reply, err) : helper) < 0)
		return NULL;

	char *text = strdup(reply.data.data);

	return text ? text : fail_null(fail_memory(err));
}
