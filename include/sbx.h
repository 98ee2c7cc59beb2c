/*
 * libsbx: sandboxes for programs that run other people's code. See libsbx(3).
 *
 * A function that can fail returns -1 or NULL, and fills in `err`. The library never prints, exits,
 * forks or touches a signal handler. A sandbox handle may be shared between threads; any other
 * object belongs to one thread at a time. Strings that are returned as `char *` are the caller's to
 * free().
 */
#ifndef SBX_H
#define SBX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct sbx_error {
	int code;           /* an errno value, or one of those below */
	char message[1020]; /* what failed, on what, and what to do next */
};

/* Values of sbx_error.code that have a meaning of their own. Any other is an errno value. */
enum {
	SBX_ERROR_UNKNOWN = 1000, /* no sandbox has this id or name */
	SBX_ERROR_EXPIRED,        /* it had, and the message says why it ended */
	SBX_ERROR_VERSION,        /* the sandbox was started by another version of sbx */
};

const char *sbx_version(void);

/* What this host can enforce, found by trying, as JSON. */
char *sbx_host_describe(struct sbx_error *err);

/* Policies. A new one is the default policy. */
struct sbx_policy *sbx_policy_new(struct sbx_error *err);
void sbx_policy_free(struct sbx_policy *policy);
/* With no path, reads the user's own file if there is one. With no profile, the file's default. */
int sbx_policy_load(struct sbx_policy *policy, const char *path, const char *profile,
		    struct sbx_error *err);
/* As --set: the value is YAML. */
int sbx_policy_set(struct sbx_policy *policy, const char *key, const char *yaml,
		   struct sbx_error *err);
/* As a flag: the value is plain text, and adds to a list. The key may be given as "--FLAG". */
int sbx_policy_add(struct sbx_policy *policy, const char *key, const char *text,
		   struct sbx_error *err);

/* The same for a structured value, such as a bind's path and where it appears. */
int sbx_policy_add_fields(struct sbx_policy *policy, const char *key, const char *const *fields,
			  struct sbx_error *err);
/* Takes a plain value out of a list; ENOENT if it is not there. With NULL, unsets the key. */
int sbx_policy_remove(struct sbx_policy *policy, const char *key, const char *text,
		      struct sbx_error *err);
/* Lends `visit` the named profile or, with NULL, each of the file's: its default one first. */
typedef int sbx_profile_visitor(const char *profile, struct sbx_policy *policy, void *context,
				struct sbx_error *err);
int sbx_policy_load_each(const char *path, const char *profile, sbx_profile_visitor *visit,
			 void *context, struct sbx_error *err);
/* What it would do on this host, as JSON. */
char *sbx_policy_explain(const struct sbx_policy *policy, struct sbx_error *err);
/* The YAML that would allow what these result files were denied. "-" is standard input. */
char *sbx_policy_suggest(const char *const *paths, struct sbx_error *err);
/* Opens a host file to write, through no symlink that a sandbox of this policy could have made. */
int sbx_policy_open_output(struct sbx_policy *policy, const char *path, struct sbx_error *err);

struct sbx_key {
	const char *name, *help, *form;
	const char *flag, *default_value; /* or NULL */
	char letter;                      /* of its short flag, or 0 */
	bool updatable;                   /* in a running sandbox */
};
/* Describes each key in turn. False past the last. */
bool sbx_policy_key(size_t index, struct sbx_key *key);
/* Gives it a scratch workspace, unless it names a workspace or a mode. */
int sbx_policy_default_to_scratch(struct sbx_policy *policy, struct sbx_error *err);

/* Requests say what to run, and can be reused. Lists end with NULL, and are copied. */
struct sbx_request *sbx_request_new(const char *const *argv, struct sbx_error *err);
/*
 * Code, in a context that keeps its variables where the language has them. `context` may be NULL.
 * The result's JSON gains value, exception, figures, output_files and state_lost.
 */
struct sbx_request *sbx_request_new_code(const char *language, const char *context,
					 const char *code, struct sbx_error *err);
/* Packages to install. The output of these two kinds is always captured, and they take no input. */
struct sbx_request *sbx_request_new_install(const char *ecosystem, const char *const *specs,
					    struct sbx_error *err);
void sbx_request_free(struct sbx_request *request);
void sbx_request_set_env(struct sbx_request *request, const char *const *variables);
void sbx_request_set_cwd(struct sbx_request *request, const char *dir);
void sbx_request_set_timeout(struct sbx_request *request, uint64_t ms);
void sbx_request_set_input(struct sbx_request *request, const void *data, size_t size);

#define SBX_NO_TIMEOUT (1ULL << 52) /* as a timeout: none, whatever the policy says */

/* What a standard stream can be, other than a descriptor of the caller's. */
enum {
	SBX_STREAM_NULL = -1,     /* the default for input */
	SBX_STREAM_CAPTURE = -2,  /* the default for output: kept in the result */
	SBX_STREAM_PIPE = -3,     /* the caller gets the other end: see sbx_command_take_pipe */
	SBX_STREAM_TERMINAL = -4, /* see sbx_command_terminal */
	SBX_STREAM_MERGE = -5,    /* standard error goes where standard output does */
};
void sbx_request_set_stream(struct sbx_request *request, int stream, int fd_or_kind);
void sbx_request_set_terminal_size(struct sbx_request *request, unsigned rows, unsigned columns);
/* The same from a terminal of the caller's, with its modes unless those are NULL. */
struct termios;
struct winsize;
void sbx_request_set_terminal(struct sbx_request *request, const struct termios *modes,
			      const struct winsize *size);

/* Results. A command that fails is a result, not an error. */
enum sbx_ending {
	SBX_ENDED_EXIT,
	SBX_ENDED_SIGNAL,
	SBX_ENDED_TIMEOUT,
	SBX_ENDED_MEMORY,
	SBX_ENDED_CANCELLED,
	SBX_ENDED_ERROR,
};
struct sbx_result;
void sbx_result_free(struct sbx_result *result);
enum sbx_ending sbx_result_ended(const struct sbx_result *result);
/* sbx-run's exit status for it: the command's own, 128 plus a signal, or one of these. */
enum { SBX_STATUS_TIMEOUT = 124, SBX_STATUS_REFUSED, SBX_STATUS_CANNOT_RUN, SBX_STATUS_NOT_FOUND };
int sbx_result_status(const struct sbx_result *result);
/* Captured stream 1 or 2. A NUL follows it. `size` may be NULL. */
const char *sbx_result_output(const struct sbx_result *result, int stream, size_t *size);
/* Why sbx could not run the command, or NULL. */
const char *sbx_result_error(const struct sbx_result *result);
char *sbx_result_json(const struct sbx_result *result, struct sbx_error *err);
/* A line for each denial or limit, in words; empty if there was none. */
char *sbx_result_explain(const struct sbx_result *result, struct sbx_error *err);

/* Runs one command in a sandbox of its own. */
struct sbx_result *sbx_run(const struct sbx_policy *policy, const struct sbx_request *request,
			   struct sbx_error *err);

/* Sandboxes. Unless detached, one ends when its creator frees the handle, or ends. */
enum { SBX_DETACHED = 1 };
/* The name and the labels, each "KEY=VALUE", may be NULL. */
struct sbx_sandbox *sbx_sandbox_create(const struct sbx_policy *policy, const char *name,
				       const char *const *labels, unsigned flags,
				       struct sbx_error *err);
/* By id, unique prefix or name. */
struct sbx_sandbox *sbx_sandbox_attach(const char *id, struct sbx_error *err);
/* The same without contacting it, so one that has ended is noticed only when it is used. */
struct sbx_sandbox *sbx_sandbox_find(const char *id, struct sbx_error *err);
void sbx_sandbox_free(struct sbx_sandbox *sandbox);
const char *sbx_sandbox_id(const struct sbx_sandbox *sandbox);
/* A JSON array of this user's sandboxes that have all these labels, each "KEY" or "KEY=VALUE". */
char *sbx_sandbox_list(const char *const *labels, struct sbx_error *err);
/* The chief facts of each, without JSON. Of the texts, the last three may be NULL. */
struct sbx_summary {
	const char *id, *state, *name, *principal, *workspace;
	int64_t created_ns;
};
int sbx_sandbox_each(const char *const *labels,
		     void (*visit)(const struct sbx_summary *summary, void *context), void *context,
		     struct sbx_error *err);
char *sbx_sandbox_inspect(struct sbx_sandbox *sandbox, struct sbx_error *err);
int sbx_sandbox_pause(struct sbx_sandbox *sandbox, struct sbx_error *err);
int sbx_sandbox_resume(struct sbx_sandbox *sandbox, struct sbx_error *err);
/* Even if its supervisor is stopped. Succeeds if it is gone already. */
int sbx_sandbox_kill(struct sbx_sandbox *sandbox, struct sbx_error *err);
/* From now; 0 for no limit. */
int sbx_sandbox_set_lifetime(struct sbx_sandbox *sandbox, uint64_t ms, struct sbx_error *err);
/* A copy of its policy, to change and hand back. EAGAIN if another update came in between. */
struct sbx_policy *sbx_sandbox_policy(struct sbx_sandbox *sandbox, struct sbx_error *err);
int sbx_sandbox_update(struct sbx_sandbox *sandbox, const struct sbx_policy *policy,
		       struct sbx_error *err);
/* Both of those around `edit`, and again if another update comes in between. */
int sbx_sandbox_change(struct sbx_sandbox *sandbox,
		       int (*edit)(struct sbx_policy *policy, void *context, struct sbx_error *err),
		       void *context, struct sbx_error *err);
/* Runs a command to its end. */
struct sbx_result *sbx_sandbox_exec(struct sbx_sandbox *sandbox, const struct sbx_request *request,
				    struct sbx_error *err);

/* Denials and questions as they happen: of one sandbox, or with NULL of all that this user has. */
struct sbx_watch *sbx_watch_new(const char *id, struct sbx_error *err);
void sbx_watch_free(struct sbx_watch *watch);
/* When this is readable, call sbx_watch_next for each event, as JSON, until it gives NULL. */
int sbx_watch_fd(const struct sbx_watch *watch);
char *sbx_watch_next(struct sbx_watch *watch);
/* Answers the question that `network.ask` has raised for a target. ENOENT if none is open. */
enum sbx_answer { SBX_ANSWER_NO, SBX_ANSWER_ONCE, SBX_ANSWER_ALWAYS };
int sbx_sandbox_answer(struct sbx_sandbox *sandbox, const char *target, enum sbx_answer answer,
		       struct sbx_error *err);

/* Commands under way. Freeing one that still runs cancels it. Free it before its sandbox. */
struct sbx_command *sbx_command_start(struct sbx_sandbox *sandbox,
				      const struct sbx_request *request, struct sbx_error *err);
void sbx_command_free(struct sbx_command *command);
/* Readable whenever sbx_command_step has something to do. */
int sbx_command_fd(const struct sbx_command *command);
/* Moves its streams along without waiting. 1 once it has ended, 0 before that. */
int sbx_command_step(struct sbx_command *command, struct sbx_error *err);
/* Waits for its end. The result is the caller's, and can be had once. */
struct sbx_result *sbx_command_wait(struct sbx_command *command, struct sbx_error *err);
/* False once its process has ended, though output may still be on its way. */
bool sbx_command_is_running(const struct sbx_command *command);
/* In place of sbx_command_wait: a result that reports this error. The command may be NULL. */
struct sbx_result *sbx_command_fail(struct sbx_command *command, const struct sbx_error *why);
/* These two may be called from another thread while one waits. */
int sbx_command_signal(struct sbx_command *command, int signal, struct sbx_error *err);
int sbx_command_cancel(struct sbx_command *command, struct sbx_error *err);
/* What stream 1 or 2 has captured so far. Good until the next step. */
const char *sbx_command_output(const struct sbx_command *command, int stream, size_t *size);
/* The other end of an SBX_STREAM_PIPE, non-blocking and now the caller's to close; or -1. */
int sbx_command_take_pipe(struct sbx_command *command, int stream);
/* The master side of its terminal, non-blocking and still the command's; or -1. */
int sbx_command_terminal(const struct sbx_command *command);
int sbx_command_resize(struct sbx_command *command, unsigned rows, unsigned columns,
		       struct sbx_error *err);

/* Tasks: commands that need no client. The sandbox keeps their output. Ids are above 0. */
int64_t sbx_task_start(struct sbx_sandbox *sandbox, const struct sbx_request *request,
		       struct sbx_error *err);
struct sbx_result *sbx_task_wait(struct sbx_sandbox *sandbox, int64_t task, struct sbx_error *err);
/* Its end, as a command to poll and wait for. Freeing that leaves the task alone. */
struct sbx_command *sbx_task_follow(struct sbx_sandbox *sandbox, int64_t task,
				    struct sbx_error *err);
/* SIGKILL cancels it, with all its descendants. */
int sbx_task_signal(struct sbx_sandbox *sandbox, int64_t task, int signal, struct sbx_error *err);
/* Copies stream 1 or 2 from an offset. Returns how many bytes; `ended` may be NULL. */
int64_t sbx_task_read(struct sbx_sandbox *sandbox, int64_t task, int stream, uint64_t offset,
		      void *data, size_t room, bool *ended, struct sbx_error *err);

/* Files, as a command would see them. Relative paths start at the workspace. */
struct sbx_entry {
	const char *name, *link; /* in a listing: its name, and a symlink's target or NULL */
	uint32_t mode;           /* as st_mode */
	uint64_t size;
	int64_t modified_ns;
};
/* Of a symlink itself, not of what it leads to. */
int sbx_file_stat(struct sbx_sandbox *sandbox, const char *path, struct sbx_entry *entry,
		  struct sbx_error *err);
/* Calls `visit` for each entry until it returns other than 0, which is then returned. */
int sbx_file_list(struct sbx_sandbox *sandbox, const char *path,
		  int (*visit)(const struct sbx_entry *entry, void *context), void *context,
		  struct sbx_error *err);
/* A read-only descriptor of a regular file, the caller's to close. */
int sbx_file_open(struct sbx_sandbox *sandbox, const char *path, struct sbx_error *err);
/* The whole file, with a NUL after it. EFBIG past `max` bytes. */
char *sbx_file_read(struct sbx_sandbox *sandbox, const char *path, size_t max, size_t *size,
		    struct sbx_error *err);
int sbx_file_download(struct sbx_sandbox *sandbox, const char *path, int fd, struct sbx_error *err);
/* These replace the file atomically, and make its directories. Mode 0 is the old mode, or 0644. */
int sbx_file_write(struct sbx_sandbox *sandbox, const char *path, const void *data, size_t size,
		   unsigned mode, struct sbx_error *err);
int sbx_file_upload(struct sbx_sandbox *sandbox, const char *path, int fd, unsigned mode,
		    struct sbx_error *err);
/* With its parents. One that exists is fine. */
int sbx_file_make_folder(struct sbx_sandbox *sandbox, const char *path, struct sbx_error *err);
int sbx_file_make_link(struct sbx_sandbox *sandbox, const char *path, const char *target,
		       struct sbx_error *err);
int sbx_file_move(struct sbx_sandbox *sandbox, const char *from, const char *to,
		  struct sbx_error *err);
int sbx_file_remove(struct sbx_sandbox *sandbox, const char *path, bool recursive,
		    struct sbx_error *err);

/* As cp -a does, between a path of the host's and one of the sandbox's. */
int sbx_file_copy_in(struct sbx_sandbox *sandbox, const char *from, const char *to,
		     struct sbx_error *err);
int sbx_file_copy_out(struct sbx_sandbox *sandbox, const char *from, const char *to,
		      struct sbx_error *err);

/* A new sandbox with a copy of the files of one that runs, or whose changes are kept. */
struct sbx_sandbox *sbx_sandbox_fork(const char *id, const char *name, const char *const *labels,
				     unsigned flags, struct sbx_error *err);

/* The changes of a cow workspace, by the id or name of its sandbox, which may have ended. */
char *sbx_changes_list(const char *id, struct sbx_error *err); /* JSON */
char *sbx_changes_patch(const char *id, size_t *size, struct sbx_error *err);
/* NULL paths end the sandbox, and apply all that is not protected. ESTALE for a conflict. JSON. */
char *sbx_changes_apply(const char *id, const char *const *paths, struct sbx_error *err);
/* The same for named paths, where the sandbox's version wins each conflict. */
char *sbx_changes_force(const char *id, const char *const *paths, struct sbx_error *err);
int sbx_changes_discard(const char *id, struct sbx_error *err);

/* Images. */
int sbx_image_import(const char *name, const char *source, struct sbx_error *err);
int sbx_image_pull(const char *reference, struct sbx_error *err);
char *sbx_image_list(struct sbx_error *err);                      /* JSON */
char *sbx_image_inspect(const char *name, struct sbx_error *err); /* JSON; ENOENT without one */
int sbx_image_remove(const char *name, struct sbx_error *err);

/* Containers, as Docker has them: sandboxes whose first task is their main command. */
#define SBX_HOST_IMAGE "host" /* stands for the host's system directories */
enum {
	SBX_CONTAINER_TASK = 1,
	/* Flags, beside SBX_DETACHED. */
	SBX_REMOVE_ON_EXIT = 2,
	SBX_OWN_ENTRYPOINT = 4, /* the image's entrypoint and command are not used */
	SBX_CHECK_COMMAND = 8,  /* ENOEXEC if the program is surely not there */
};
/* Sets the policy's root and workspace, and makes the request the main command, to be started. */
struct sbx_sandbox *sbx_container_create(struct sbx_policy *policy, const char *image,
					 const char *name, const char *const *labels,
					 struct sbx_request *request, unsigned flags,
					 struct sbx_error *err);
/* Also by the long id that sbx_container_inspect gives. */
struct sbx_sandbox *sbx_container_find(const char *id, struct sbx_error *err);
/* JSON in Docker's shapes. Each filter is "name=TEXT" or "label=KEY[=VALUE]". */
char *sbx_container_list(const char *const *filters, bool all, struct sbx_error *err);
char *sbx_container_inspect(struct sbx_sandbox *container, struct sbx_error *err);
/* Checks that it runs, and gives a request its working directory unless that has one. */
int sbx_container_prepare(struct sbx_sandbox *container, struct sbx_request *request,
			  struct sbx_error *err);
/* SIGTERM, and SIGKILL after a time unless that is negative. */
int sbx_container_stop(struct sbx_sandbox *container, int wait_ms, struct sbx_error *err);
int sbx_container_signal(struct sbx_sandbox *container, int signal, struct sbx_error *err);
int sbx_container_pause(struct sbx_sandbox *container, int paused, struct sbx_error *err);
int sbx_container_remove(struct sbx_sandbox *container, int force, struct sbx_error *err);

/* The agent tools, for any model's tool calling. Its sandboxes end with it. */
struct sbx_toolbox *sbx_toolbox_new(struct sbx_error *err);
void sbx_toolbox_free(struct sbx_toolbox *toolbox);
/* The first profile is the default. The second form adds one whose sandbox runs already. */
int sbx_toolbox_add_profile(struct sbx_toolbox *toolbox, const char *name,
			    const struct sbx_policy *policy, struct sbx_error *err);
int sbx_toolbox_add_sandbox(struct sbx_toolbox *toolbox, const char *name, const char *id,
			    struct sbx_error *err);
/* After how long a call becomes a task: 60 s at first, 0 for never. */
void sbx_toolbox_set_patience(struct sbx_toolbox *toolbox, uint64_t ms);
/* JSON: `instructions`, and `tools`, each with a name, a description and an inputSchema. */
char *sbx_toolbox_describe(const struct sbx_toolbox *toolbox, struct sbx_error *err);
/* Starts a call, whose arguments are JSON, and returns its ticket. ENOENT for an unknown tool. */
int64_t sbx_toolbox_call(struct sbx_toolbox *toolbox, const char *name, const char *arguments,
			 struct sbx_error *err);
void sbx_toolbox_cancel(struct sbx_toolbox *toolbox, int64_t ticket);
/* When this is readable, call sbx_toolbox_next for each answer, as JSON, until it gives NULL. */
int sbx_toolbox_fd(const struct sbx_toolbox *toolbox);
char *sbx_toolbox_next(struct sbx_toolbox *toolbox, int64_t *ticket);
/* Serves the tools over the Model Context Protocol, until the input ends. */
int sbx_toolbox_serve_mcp(struct sbx_toolbox *toolbox, int input, int output,
			  struct sbx_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
