/* Requests, streams, commands under way, and tasks. */
#include "library.h"

enum { MIB = 1 << 20, MOST_COMMANDS = 128 };

static char *repeated(char letter, size_t count)
{
	return memset(MADE(calloc(count + 1, 1)), letter, count);
}

static void await_text(int fd, const char *wanted)
{
	char text[4096] = "";

	for (size_t size = 0; !strstr(text, wanted); size++) {
		CHECK(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, (int)scaled_ms(10000)) == 1);
		CHECK(size < sizeof(text) - 1 && read(fd, text + size, 1) == 1);
	}
}

CASE(a_request_has_variables_and_a_folder_and_can_be_reused)
{
	struct sbx_request *request = shell("echo $A $PASSED $OTHER $PWD; echo errors >&2");

	CHECK(setenv("PASSED", "2", 1) == 0 && setenv("OTHER", "3", 1) == 0);
	sbx_request_set_env(request, LIST("A=1", "PASSED"));
	sbx_request_set_cwd(request, "/usr");
	CHECK(gave(sbx_sandbox_exec(box, request, &error), 0, "1 2 /usr\n"));

	struct sbx_result *result = exec(box, request);

	CHECK(!strcmp(sbx_result_output(result, 2, NULL), "errors\n"));
	CHECK(holds(sbx_result_json(result, &error), "\"ended\": \"exit\""));
	CHECK(gave(result, 0, "1 2 /usr\n"));
}

CASE(a_command_that_cannot_start_is_a_result)
{
	struct sbx_result *result = exec(box, MADE(sbx_request_new(LIST("absent"), &error)));

	CHECK(sbx_result_ended(result) == SBX_ENDED_ERROR);
	CHECK(holds(sbx_result_explain(result, &error), "absent") && gave(result, 127, ""));
}

CASE(a_request_that_makes_no_sense_is_an_error)
{
	const int choices[][3] = { { 3, SBX_STREAM_NULL, EINVAL },
				   { 1, SBX_STREAM_MERGE, EINVAL },
				   { 1, SBX_STREAM_PIPE, EINVAL },
				   { 1, -99, EINVAL },
				   { 1, 999, EBADF } };

	for (size_t i = 0; i < sizeof(choices) / sizeof(*choices); i++) {
		struct sbx_request *request = shell("touch ran");

		sbx_request_set_stream(request, choices[i][0], choices[i][1]);
		FAILS(!sbx_sandbox_exec(box, request, &error), choices[i][2]);
		sbx_request_free(request);
	}
	CHECK(prints(box, "ls; touch ran; ls", "ran\n"));
}

CASE(large_binary_input_comes_back_whole)
{
	struct sbx_request *request = shell("cat");
	const size_t whole = 5 << 20;
	char *data = MADE(malloc(whole));
	size_t size;

	for (size_t i = 0; i < whole; i++)
		data[i] = (char)(i % 251);
	sbx_request_set_input(request, data, whole);

	struct sbx_result *result = exec(box, request);
	const char *output = sbx_result_output(result, 1, &size);

	CHECK(size == whole && !memcmp(output, data, size) && !output[size]);
	sbx_result_free(result);
	/* Nor does input that nobody reads raise SIGPIPE. The command cannot end before the library
	 * has read more than a pipe holds, and so has met the closed input. */
	request = shell("exec <&-; head -c 4M /dev/zero >&2");
	sbx_request_set_input(request, data, whole);
	CHECK(gave(exec(box, request), 0, ""));
	free(data);
}

CASE(captured_output_is_cut_at_the_limit)
{
	struct sbx_sandbox *small = create_with(LIST("limits.output", "1M"));
	struct sbx_result *result = exec(small, shell("head -c 9M /dev/zero"));
	size_t size;

	sbx_result_output(result, 1, &size);
	CHECK(size == MIB && holds(sbx_result_json(result, &error), "limits.output"));
	CHECK(gave(result, 0, ""));
	sbx_sandbox_free(small);
}

CASE(streams_can_be_the_callers_files_and_give_no_hold_on_them)
{
	struct sbx_request *request =
		shell("cat; echo errors >&2; exec 2>&-; chmod 777 /dev/stdin /dev/stdout; true");
	int input = open("../input", O_RDWR | O_CREAT, 0600);
	int output = open("../output", O_RDWR | O_CREAT, 0600);
	char text[32] = "";
	struct stat status;

	CHECK(pwrite(input, "text\n", 5, 0) == 5);
	sbx_request_set_stream(request, 0, input);
	sbx_request_set_stream(request, 1, output);
	sbx_request_set_stream(request, 2, SBX_STREAM_MERGE);
	CHECK(gave(exec(box, request), 0, ""));
	CHECK(pread(output, text, sizeof(text) - 1, 0) > 0 && !strcmp(text, "text\nerrors\n"));
	CHECK(fstat(input, &status) == 0 && (status.st_mode & 0777) == 0600);
	CHECK(fstat(output, &status) == 0 && (status.st_mode & 0777) == 0600);
	close(input);
	close(output);
}

CASE(pipes_carry_a_dialogue)
{
	struct sbx_request *request = shell("while read word; do echo \"got $word\"; done");

	sbx_request_set_stream(request, 0, SBX_STREAM_PIPE);
	sbx_request_set_stream(request, 1, SBX_STREAM_PIPE);

	struct sbx_command *command = start(box, request);
	int to = sbx_command_take_pipe(command, 0), from = sbx_command_take_pipe(command, 1);

	CHECK(sbx_command_take_pipe(command, 0) < 0 && sbx_command_take_pipe(command, 2) < 0);
	CHECK(write(to, "one\n", 4) == 4);
	await_text(from, "got one\n");
	close(to);
	CHECK(gave(finish(command), 0, ""));
	close(from);
}

CASE(a_terminal_can_be_resized_and_interrupted)
{
	struct sbx_request *request = shell("stty size; read; stty size; exec sleep 600");

	for (int stream = 0; stream < 3; stream++)
		sbx_request_set_stream(request, stream, SBX_STREAM_TERMINAL);
	sbx_request_set_terminal_size(request, 30, 100);

	struct sbx_command *command = start(box, request);
	int terminal = sbx_command_terminal(command);

	await_text(terminal, "30 100");
	CHECK(sbx_command_resize(command, 50, 120, &error) == 0 && write(terminal, "\n", 1) == 1);
	await_text(terminal, "50 120");
	AWAIT(succeeds(box, "pgrep -x sleep"));
	CHECK(write(terminal, "\003", 1) == 1);
	CHECK(gave(finish(command), 128 + SIGINT, ""));
}

CASE(a_timeout_returns_the_output_so_far)
{
	struct sbx_request *request = shell("echo so far; setsid sleep 600 & sleep 600");

	sbx_request_set_timeout(request, scaled_ms(300));

	struct sbx_result *result = exec(box, request);

	CHECK(sbx_result_ended(result) == SBX_ENDED_TIMEOUT);
	CHECK(holds(sbx_result_explain(result, &error), "timeout"));
	CHECK(gave(result, 124, "so far\n") && !succeeds(box, "pgrep -x sleep"));
}

CASE(a_command_is_signalled_and_its_result_had_once)
{
	struct sbx_command *command =
		start(box, shell("trap 'exit 9' USR1; echo ready; sleep 600 & wait"));

	await_output(command, "ready\n");
	FAILS(sbx_command_signal(command, 0, &error) < 0, EINVAL);
	CHECK(sbx_command_signal(command, SIGUSR1, &error) == 0);
	CHECK(gave(sbx_command_wait(command, &error), 9, "ready\n"));
	FAILS(!sbx_command_wait(command, &error), EINVAL);
	/* Too late, and it must not reach the next command on the connection. */
	CHECK(sbx_command_cancel(command, &error) == 0);
	sbx_command_free(command);
	command = start(box, shell("trap 'echo next; exit 0' USR1; echo ready; sleep 600 & wait"));
	await_output(command, "ready\n");
	CHECK(sbx_command_signal(command, SIGUSR1, &error) == 0);
	CHECK(gave(finish(command), 0, "ready\nnext\n"));
}

static bool main_thread_sleeps(void)
{
	FILE *file = MADE(fopen("/proc/self/stat", "re"));
	char line[256];

	CHECK(fgets(line, sizeof(line), file) && fclose(file) == 0);
	return strstr(line, ") S ");
}

struct waiting {
	struct sbx_command *command;
	int stalled_pipe; /* its writing end, or -1 */
};

static void *cancel_once_blocked(void *argument)
{
	const struct waiting *waiting = argument;

	AWAIT(poll(&(struct pollfd){ waiting->stalled_pipe, POLLOUT, 0 }, 1, 0) == 0);
	AWAIT(main_thread_sleeps());
	CHECK(sbx_command_cancel(waiting->command, &error) == 0);
	return NULL;
}

static void cancel_while_waiting(struct sbx_command *command, int stalled_pipe, const char *output)
{
	struct waiting waiting = { command, stalled_pipe };
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, cancel_once_blocked, &waiting) == 0);

	struct sbx_result *result = MADE(sbx_command_wait(command, &error));

	CHECK(pthread_join(thread, NULL) == 0);
	CHECK(sbx_result_ended(result) == SBX_ENDED_CANCELLED && gave(result, 137, output));
	sbx_command_free(command);
}

CASE(another_thread_can_cancel)
{
	struct sbx_command *command = start(box, shell("setsid sleep 600 & echo ready; wait"));

	await_output(command, "ready\n");
	cancel_while_waiting(command, -1, "ready\n");
	CHECK(!succeeds(box, "pgrep -x sleep"));
}

static struct sbx_command *start_stalled(struct sbx_sandbox *box, int ends[2], unsigned timeout_ms)
{
	struct sbx_request *request = shell("yes");

	CHECK(pipe(ends) == 0);
	sbx_request_set_stream(request, 1, ends[1]);
	sbx_request_set_timeout(request, timeout_ms);
	expect_no_hang();
	return start(box, request);
}

CASE(a_cancel_ends_the_wait_though_the_reader_has_stalled)
{
	int ends[2];
	struct sbx_command *command = start_stalled(box, ends, 0);

	cancel_while_waiting(command, ends[1], "");
	close(ends[0]);
	close(ends[1]);
}

CASE(a_timeout_ends_a_poll_loop_though_the_reader_has_stalled)
{
	int ends[2];
	struct sbx_command *command = start_stalled(box, ends, 100);

	while (sbx_command_step(command, &error) == 0)
		poll(&(struct pollfd){ sbx_command_fd(command), POLLIN, 0 }, 1, -1);
	CHECK(gave(finish(command), 124, ""));
	close(ends[0]);
	close(ends[1]);
}

CASE(freeing_a_command_cancels_it)
{
	struct sbx_command *command = start(box, shell("setsid sleep 600 & wait"));

	AWAIT(succeeds(box, "pgrep -x sleep"));
	sbx_command_free(command);
	AWAIT(!succeeds(box, "pgrep -x sleep"));
}

CASE(a_background_job_neither_holds_its_command_nor_loses_its_output_pipe)
{
	CHECK(prints(
		box,
		"(until [ -e go ]; do sleep 0.01; done; seq 99999 && touch end) & echo started",
		"started\n"));
	CHECK(prints(box, "touch go", ""));
	AWAIT(access("end", F_OK) == 0);
}

CASE(commands_past_the_limit_are_refused)
{
	struct sbx_request *request = MADE(sbx_request_new(LIST("sleep", "600"), &error));
	int64_t task = 0;

	for (int i = 0; i < MOST_COMMANDS; i++)
		CHECK((task = sbx_task_start(box, request, &error)) > 0);
	FAILS(!sbx_sandbox_exec(box, request, &error), EAGAIN);
	CHECK(strstr(error.message, "128"));
	FAILS(sbx_task_start(box, request, &error) < 0, EAGAIN);
	CHECK(sbx_task_signal(box, task, SIGKILL, &error) == 0);
	CHECK(gave(sbx_task_wait(box, task, &error), 137, ""));
	CHECK(prints(box, "echo room", "room\n"));
	sbx_request_free(request);
}

/* Requests and answers, all large, cross between supervisor and init in one burst. */
CASE(a_burst_of_commands_that_fail_to_start_is_answered)
{
	struct sbx_sandbox *handles[MOST_COMMANDS];
	struct sbx_command *commands[MOST_COMMANDS];
	char *word = repeated('x', 8000);
	struct sbx_request *request = MADE(sbx_request_new(LIST("/absent", word), &error));
	pid_t supervisor = supervisor_of(box);

	sbx_request_set_stream(request, 1, SBX_STREAM_NULL);
	sbx_request_set_stream(request, 2, SBX_STREAM_NULL);
	for (int i = 0; i < MOST_COMMANDS; i++)
		handles[i] = MADE(sbx_sandbox_attach(sbx_sandbox_id(box), &error));
	CHECK(kill(supervisor, SIGSTOP) == 0);
	for (int i = 0; i < MOST_COMMANDS; i++)
		commands[i] = MADE(sbx_command_start(handles[i], request, &error));
	CHECK(kill(supervisor, SIGCONT) == 0);
	expect_no_hang();
	for (int i = 0; i < MOST_COMMANDS; i++) {
		CHECK(gave(finish(commands[i]), 127, ""));
		sbx_sandbox_free(handles[i]);
	}
	sbx_request_free(request);
	free(word);
}

CASE(arguments_and_variables_past_the_limits_are_refused)
{
	static const char *words[4098] = { "sh", "-c", "echo $#", "sh" };
	char *word = repeated('x', 100000);

	for (int i = 4; i < 14; i++)
		words[i] = word;
	CHECK(gave(exec(box, MADE(sbx_request_new(words, &error))), 0, "10\n"));
	for (int i = 14; i < 50; i++)
		words[i] = word;

	struct sbx_request *request = MADE(sbx_request_new(words, &error));

	FAILS(!sbx_sandbox_exec(box, request, &error), E2BIG);
	sbx_request_free(request);
	request = shell("echo $A");
	for (int i = 0; i < 4097; i++)
		words[i] = "A=1";
	sbx_request_set_env(request, words);
	FAILS(!sbx_sandbox_exec(box, request, &error), E2BIG);
	sbx_request_set_env(request, words + 1);
	CHECK(gave(exec(box, request), 0, "1\n"));
	free(word);
}

CASE(a_task_is_read_from_an_offset_and_the_oldest_are_forgotten)
{
	struct sbx_request *request = MADE(sbx_request_new(LIST("echo", "abcdef"), &error));
	int64_t first = sbx_task_start(box, request, &error);
	char text[8] = "";
	bool ended = false;

	CHECK(gave(sbx_task_wait(box, first, &error), 0, ""));
	CHECK(sbx_task_read(box, first, 1, 2, text, 3, &ended, &error) == 3);
	CHECK(!strcmp(text, "cde") && ended);
	CHECK(sbx_task_read(box, first, 1, 99, text, 3, NULL, &error) == 0);
	FAILS(sbx_task_read(box, first, 0, 0, text, 3, NULL, &error) < 0, EINVAL);
	for (int later = 1; later <= 256; later++) {
		CHECK(sbx_task_read(box, first, 1, 0, text, 1, NULL, &error) == 1);
		CHECK(gave(sbx_task_wait(box, sbx_task_start(box, request, &error), &error), 0,
			   ""));
	}
	FAILS(!sbx_task_wait(box, first, &error), ESRCH);
	sbx_request_set_input(request, "x", 1);
	FAILS(sbx_task_start(box, request, &error) < 0, EINVAL);
	sbx_request_free(request);
}
