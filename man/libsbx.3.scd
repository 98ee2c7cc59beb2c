libsbx(3)

# NAME

libsbx - run commands in sandboxes

# SYNOPSIS

```
#include <sbx.h>

cc program.c $(pkg-config --cflags --libs sbx)
```

# DESCRIPTION

libsbx runs one command in a sandbox, as *sbx-run*(1) does, or keeps a sandbox for
many, as *sbx-ctl*(1) does. _sbx.h_ has the prototypes.

A function that can fail returns -1 or NULL and fills in its last argument, a
struct sbx_error with a _code_ and a _message_; it must not be NULL. A command that
fails is a result, not an error. A returned char \* is the caller's to *free*(3).
Lists of strings end with NULL and are copied. The functions that free accept NULL.

The library never prints, exits, forks or sets a signal handler. It starts
_libexec/sbx/sbx-supervisor_, found relative to itself, with *posix_spawn*(3), and
passes on none of the host's descriptors. The host gets one SIGCHLD for each
sandbox, and may reap or ignore it. The supervisor is not its child, unless the
host is pid 1 or a subreaper, which must then reap it.

A sandbox handle may be shared between threads, and with a forked child. Any other
object belongs to one thread at a time.

*sbx_version*() gives the release. *sbx_host_describe*() tries each control, and
gives JSON that says which this host can enforce.

## Policies

*sbx_policy_new*(), *sbx_policy_free*()
	A new policy is the default one, as is a NULL given to *sbx_run*() or
	*sbx_sandbox_create*(). No file is read unasked.

*sbx_policy_load*(_policy_, _path_, _profile_)
	With no path, reads the user's own file if there is one. With no profile,
	takes the file's default.

*sbx_policy_set*(_policy_, _key_, _yaml_), *sbx_policy_add*(_policy_, _key_, _text_)
	The first takes YAML, as *--set* does. The second takes plain text, as a flag
	does, and adds it to a list. Use it for values that you did not write. The
	keys are in *sbx-run*(1); the second also takes a flag, such as "--read".

*sbx_policy_add_fields*(_policy_, _key_, _fields_)
	The same for a structured value. For filesystem.read and filesystem.write,
	the fields are the host's path, where it appears, and whether it is optional.

*sbx_policy_remove*(_policy_, _key_, _text_)
	Takes a plain value out of a list, or with NULL unsets the key. A list of
	grants that loses its last value permits nothing.

*sbx_policy_load_each*(_path_, _profile_, _visit_, _context_)
	Lends _visit_, an sbx_profile_visitor, the named profile. With NULL it lends
	each of the file's, starting with the default one.

*sbx_policy_key*(_index_, _key_)
	Fills in a struct sbx_key with a key's name, flag, help and default. Returns
	false past the last key.

*sbx_policy_explain*(_policy_), *sbx_policy_suggest*(_paths_)
	The JSON of *sbx-ctl explain*, and the YAML of *sbx-ctl suggest*.

*sbx_policy_open_output*(_policy_, _path_)
	Opens a host file to write, such as one for a result. It follows no symlink
	that a sandbox of this policy could have made, and a sandbox that is then
	made from the policy cannot change the file.

*sbx_policy_default_to_scratch*(_policy_)
	Gives it a scratch workspace, unless it names a workspace or a mode.

## Requests

*sbx_request_new*(_argv_), *sbx_request_free*()
	What to run. It can be used any number of times. A setter's mistake is
	reported when the request is used.

*sbx_request_new_code*(_language_, _context_, _code_)
	Code, as for *sbx-ctl code*. _context_ may be NULL. A context's result has
	value, exception, figures, output_files and state_lost in its JSON.

*sbx_request_new_install*(_ecosystem_, _specs_)
	Packages, as for *sbx-ctl install*. The output of these two kinds of request
	is always captured, and they take no input. One that the policy does not
	permit is a result with status 126 and a denial.

*sbx_request_set_env*(), *sbx_request_set_cwd*(), *sbx_request_set_timeout*()
	The first takes environment variables, each NAME=VALUE or a name that passes
	the host's value. The directory is by default the workspace. The timeout is in
	milliseconds; 0 is the policy's, and SBX_NO_TIMEOUT is none.

*sbx_request_set_input*(_request_, _data_, _size_)
	Bytes for standard input.

*sbx_request_set_stream*(_request_, _stream_, _fd_or_kind_)
	Connects stream 0, 1 or 2 to a descriptor, which stays the caller's, or to:

	- SBX_STREAM_NULL: nothing; the default for input.
	- SBX_STREAM_CAPTURE: the result; the default for output. What passes
	  limits.output (16M for both streams) is dropped, and is a denial.
	- SBX_STREAM_MERGE: for stream 2, wherever stream 1 goes.
	- SBX_STREAM_PIPE, SBX_STREAM_TERMINAL: only with *sbx_command_start*().

*sbx_request_set_terminal_size*(), *sbx_request_set_terminal*(_request_, _modes_, _size_)
	A terminal has 24 rows of 80 columns by default. The second takes a struct
	termios, which may be NULL, and a struct winsize.

## Results

*sbx_result_ended*()
	SBX_ENDED_EXIT, SBX_ENDED_SIGNAL, SBX_ENDED_TIMEOUT, SBX_ENDED_MEMORY,
	SBX_ENDED_CANCELLED, or SBX_ENDED_ERROR if the command did not start.

*sbx_result_status*()
	The exit status that *sbx-run* would give: the command's own, 128 plus a
	signal, SBX_STATUS_TIMEOUT, SBX_STATUS_REFUSED, SBX_STATUS_CANNOT_RUN or
	SBX_STATUS_NOT_FOUND.

*sbx_result_error*()
	Why sbx could not run the command, or NULL.

*sbx_result_output*(_result_, _stream_, _size_)
	What stream 1 or 2 captured, with a NUL after it. _size_ may be NULL.

*sbx_result_json*(), *sbx_result_explain*(), *sbx_result_free*()
	The JSON of *sbx-run --result*; and a line for each denial or limit.

## Sandboxes

*sbx_run*(_policy_, _request_)
	Runs one command in a sandbox of its own.

*sbx_sandbox_create*(_policy_, _name_, _labels_, _flags_), *sbx_sandbox_free*()
	The name and the labels, each KEY=VALUE, may be NULL. The sandbox ends when
	its creator frees the handle or ends; with SBX_DETACHED it does not. Either
	way it can expire, as in *sbx-ctl*(1).

*sbx_sandbox_attach*(_id_), *sbx_sandbox_find*(_id_), *sbx_sandbox_id*()
	A handle by id, unique prefix or name. Freeing it ends nothing. The second
	does not contact the sandbox, so use it for one that may not answer.

*sbx_sandbox_list*(_labels_), *sbx_sandbox_inspect*()
	JSON for this user's sandboxes that have all the labels, or for one.

*sbx_sandbox_each*(_labels_, _visit_, _context_)
	Calls _visit_ with the id, state, name, principal, workspace and time of
	creation of each sandbox in that list. The texts last for that call.

*sbx_sandbox_exec*(_sandbox_, _request_)
	Runs a command to its end. Jobs that it leaves running stay.

*sbx_sandbox_pause*(), *sbx_sandbox_resume*(), *sbx_sandbox_kill*()
	A kill cancels what runs, even if the supervisor is stopped, and succeeds if
	the sandbox is gone. It fails, after ending the sandbox, with any error that
	the supervisor had been unable to report.

*sbx_sandbox_set_lifetime*(_sandbox_, _ms_)
	From now; 0 for no limit.

*sbx_sandbox_policy*(), *sbx_sandbox_update*()
	Take a copy of its policy, change what *sbx-ctl update* can, and hand it back.

*sbx_sandbox_change*(_sandbox_, _edit_, _context_)
	Does both around _edit_, and again if another update comes in between.

## Denials as they happen

*sbx_watch_new*(_id_), *sbx_watch_free*()
	Follows one sandbox, or with NULL all of this user's, starting with their
	latest denials and open questions.

*sbx_watch_fd*(), *sbx_watch_next*()
	When the descriptor is readable, call the second until it gives NULL. Each
	string is JSON, with the sandbox and the event: denial, question, answer or
	end. A caller that does not keep up misses events.

*sbx_sandbox_answer*(_sandbox_, _target_, _answer_)
	Answers a question with SBX_ANSWER_ONCE, SBX_ANSWER_ALWAYS or SBX_ANSWER_NO.

## Commands under way

*sbx_command_start*(_sandbox_, _request_), *sbx_command_free*()
	Freeing a command that runs cancels it. Free it before its sandbox.

*sbx_command_fd*(), *sbx_command_step*()
	Streams move only in a step or a wait. The descriptor is readable when a
	step has work. A step returns 1 once the command has ended, and 0 before.

*sbx_command_wait*()
	Waits for the result, which can be had once.

*sbx_command_is_running*()
	False once its process has ended, though output may still be on its way.

*sbx_command_fail*(_command_, _why_)
	In place of a wait, gives a result that reports your own error. The command
	may be NULL.

*sbx_command_signal*(), *sbx_command_cancel*()
	May be called while another thread waits. A cancel, like a timeout, kills
	the command and all its descendants, and keeps the output so far.

*sbx_command_output*()
	What has been captured so far. Good until the next step.

*sbx_command_take_pipe*(), *sbx_command_terminal*(), *sbx_command_resize*()
	A pipe's other end, now the caller's to close; or the terminal's master
	side, still the command's. Both are non-blocking, and the caller's to read.

## Tasks

A task needs no client. It has no input, and the sandbox keeps its output.

*sbx_task_start*(), *sbx_task_wait*(), *sbx_task_signal*()
	Ids are above 0. The result holds no output. SIGKILL cancels the task.

*sbx_task_follow*(_sandbox_, _task_)
	Its end, as a command to poll and wait for. Freeing that leaves the task
	alone.

*sbx_task_read*(_sandbox_, _task_, _stream_, _offset_, _data_, _room_, _ended_)
	Copies up to 1 MiB of stream 1 or 2, and returns how much. It never waits
	for more.

## Files

A path means what it does to a command, under the same policy. Relative ones start
at the workspace. Only regular files outside _/proc_ are read or written.

*sbx_file_read*(_sandbox_, _path_, _max_, _size_)
	The whole file, with a NUL after it.

*sbx_file_open*(), *sbx_file_download*(_sandbox_, _path_, _fd_)
	A read-only descriptor; or a copy, in constant memory.

*sbx_file_write*(), *sbx_file_upload*(_sandbox_, _path_, _fd_, _mode_)
	Replace the file atomically, and make its directories. Mode 0 keeps the old
	file's, or is 0644. A path that is itself a symlink is refused.

*sbx_file_stat*(), *sbx_file_list*(_sandbox_, _path_, _visit_, _context_)
	Describe symlinks themselves. A listing stops when _visit_ returns other
	than 0, and returns that.

*sbx_file_make_folder*(), *sbx_file_make_link*()
	Make a directory, with its parents, unless it exists; and make a symlink.

*sbx_file_move*(), *sbx_file_remove*()
	Only a regular file moves between mounts. A recursive removal follows no
	symlink, and goes 512 directories deep.

*sbx_file_copy_in*(_sandbox_, _from_, _to_), *sbx_file_copy_out*(_sandbox_, _from_, _to_)
	Copy a file or a whole directory from the host, or to it, as *sbx-ctl cp* does.

## Changes, forks and images

These do as the subcommands of *sbx-ctl*(1) do. An _id_ may be a prefix or a name, and its
sandbox may have ended.

*sbx_changes_list*(_id_), *sbx_changes_patch*(_id_, _size_)
	The changes of a cow workspace or of reviewed paths, as JSON or as a patch.

*sbx_changes_apply*(_id_, _paths_), *sbx_changes_discard*(_id_)
	With NULL for _paths_, the sandbox ends, and all that is not protected is
	applied. With paths, it goes on running. The JSON lists the paths applied and
	left. Discarding ends the sandbox.

*sbx_changes_force*(_id_, _paths_)
	Applies these paths, and replaces the host's version of each that conflicts.

*sbx_sandbox_fork*(_id_, _name_, _labels_, _flags_)
	A new sandbox with a copy of its files. The other arguments are those of
	*sbx_sandbox_create*().

*sbx_image_import*(_name_, _source_), *sbx_image_pull*(_reference_)
	Add an image, for the policy key image.

*sbx_image_list*(), *sbx_image_inspect*(_name_), *sbx_image_remove*(_name_)
	The first two give JSON.

## Containers

A container, as *sbx-docker*(1) has them, is a sandbox with a main command. When
that ends, every other process is killed, and the files and output stay.

*sbx_container_create*(_policy_, _image_, _name_, _labels_, _request_, _flags_)
	Sets the policy's root and workspace for the image, which may be
	SBX_HOST_IMAGE, and makes the request the main command. You then start the
	request; as a task, its id is SBX_CONTAINER_TASK. Beside SBX_DETACHED, the
	flags are:

	- SBX_REMOVE_ON_EXIT: the sandbox ends with its main command.
	- SBX_OWN_ENTRYPOINT: the image's entrypoint and command are not used.
	- SBX_CHECK_COMMAND: fail with ENOEXEC if the program is not there.

*sbx_container_find*(_id_)
	A handle by name, id, unique prefix, or the long id that Docker's clients use.

*sbx_container_list*(_filters_, _all_), *sbx_container_inspect*()
	JSON in Docker's shapes. A filter is name=TEXT or label=KEY[=VALUE].

*sbx_container_prepare*(_container_, _request_)
	Call it before an exec. It checks that the container runs, and gives the
	request the container's working directory unless it has one.

*sbx_container_stop*(_container_, _wait_ms_), *sbx_container_signal*()
	Signal the main command. A stop sends SIGTERM, and after _wait_ms_ SIGKILL.
	A negative time waits for ever.

*sbx_container_pause*(_container_, _paused_), *sbx_container_remove*(_container_, _force_)
	Without _force_, one that runs is not removed.

## Agent tools

The tools of *sbx-mcp*(1), for any model's tool calling. A toolbox is for one
thread at a time.

*sbx_toolbox_new*(), *sbx_toolbox_free*(_toolbox_)
	The sandboxes that it makes end with it.

*sbx_toolbox_add_profile*(_toolbox_, _name_, _policy_), *sbx_toolbox_add_sandbox*(_toolbox_, _name_, _id_)
	The first profile is the default. The second form makes a running sandbox
	that profile's default one.

*sbx_toolbox_set_patience*(_toolbox_, _ms_)
	After how long a call becomes a task: 60 s at first, 0 for never.

*sbx_toolbox_describe*(_toolbox_)
	JSON: instructions, and tools, each with a name, a description and an
	inputSchema.

*sbx_toolbox_call*(_toolbox_, _name_, _arguments_), *sbx_toolbox_cancel*(_toolbox_, _ticket_)
	Starts a call, whose arguments are JSON, and returns its ticket. An unknown
	tool is ENOENT.

*sbx_toolbox_fd*(_toolbox_), *sbx_toolbox_next*(_toolbox_, _ticket_)
	When the descriptor is readable, call the second until it gives NULL. Each
	string is the answer to a call, as JSON.

*sbx_toolbox_serve_mcp*(_toolbox_, _input_, _output_)
	Serves the tools over the Model Context Protocol on two descriptors, until
	the input ends.

# ERRORS

SBX_ERROR_UNKNOWN
	No sandbox has this id or name.

SBX_ERROR_EXPIRED
	One had, and the message says why it ended.

SBX_ERROR_VERSION
	The sandbox speaks another version of the control protocol.

Any other code is an errno value, among them:

E2BIG
	Over 4 MiB of arguments and environment, or over 4096 environment variables.

EAGAIN
	The sandbox has 128 commands or 512 connections; or another update came
	in between. A handle keeps up to 4 idle connections.

EBUSY
	The sandbox is paused; or another overlays the directory to apply to.

EEXIST
	The name is taken.

EFBIG
	The file has more than _max_ bytes.

ESRCH
	No such task. The last 256 that ended are kept, and 64M of their output.

ESTALE
	The host has changed a path that was to be applied.

# EXAMPLES

See _examples/_ in the source: _run_once.c_, _files.c_ and _poll_loop.c_.

# SEE ALSO

*sbx-run*(1), *sbx-ctl*(1)
