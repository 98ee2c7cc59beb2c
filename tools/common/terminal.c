/*
 * The caller's terminal is never handed to a command, which could go on using it afterwards.
 *
 * With the terminal to ourselves it goes raw, and the sandbox's terminal does all the work. In a
 * pipeline, a pager may want it too: then the caller's terminal goes on editing and echoing lines,
 * the sandbox's passes them on untouched (EXTPROC), and we follow the command if it changes modes.
 */
#include "tools/common/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/process.h"

enum { TICK_MS = 100, ANSWER_MS = 500, MAX_DRAIN_US = 5000000, MAX_BUFFERED_BYTES = 128 << 10 };

#define FOLLOWED (ICANON | ECHO | ISIG)

static bool is_in_front(void)
{
	pid_t front = tcgetpgrp(STDIN_FILENO);

	/* Job control applies to the controlling terminal alone. */
	return front < 0 || front == getpgrp();
}

static bool are_same_modes(const struct termios *left, const struct termios *right)
{
	return left->c_lflag == right->c_lflag && left->c_oflag == right->c_oflag &&
	       left->c_iflag == right->c_iflag &&
	       !memcmp(left->c_cc, right->c_cc, sizeof(left->c_cc));
}

/* Restores the caller's terminal modes once we are gone, unless a shell has changed them since. */
static _Noreturn void guard(int pipe)
{
	struct termios modes[2], now;
	bool told = false;

	setsid();
	close(STDOUT_FILENO);
	close(STDERR_FILENO);
	fd_close_others(&pipe, 1);
	while (read(pipe, modes, sizeof(modes)) == sizeof(modes))
		told = true;
	if (told && tcgetattr(STDIN_FILENO, &now) == 0 && are_same_modes(&now, &modes[0]))
		tcsetattr(STDIN_FILENO, TCSANOW, &modes[1]);
	_exit(0);
}

static void tell_guardian(struct terminal *terminal)
{
	struct termios modes[] = { terminal->set, terminal->saved };
	int ends[2];

	if (terminal->guardian < 0 && pipe2(ends, O_CLOEXEC) == 0) {
		if ((terminal->guardian_pid = process_fork(0, -1, 0)) == 0)
			guard(ends[0]);
		close(ends[0]);
		terminal->guardian = ends[1];
	}
	fd_write_all(terminal->guardian, modes, sizeof(modes));
}

static void set_modes(struct terminal *terminal, const struct termios *modes)
{
	if (terminal->changed && are_same_modes(modes, &terminal->set))
		return;
	terminal->set = *modes;
	tell_guardian(terminal);
	terminal->changed = tcsetattr(STDIN_FILENO, TCSANOW, modes) == 0;
}

void terminal_release(struct terminal *terminal)
{
	if (terminal->changed)
		tcsetattr(STDIN_FILENO, TCSANOW, &terminal->saved);
	terminal->changed = false;
}

/* Sets the caller's terminal modes as needed now. Returns whether we should read its input. */
static bool claim(struct terminal *terminal)
{
	struct termios modes = terminal->saved, inner, now;

	if (!is_in_front())
		return false;
	/* Started in the background, we saw the modes of the shell's line editor. */
	if (terminal->started_behind && tcgetattr(STDIN_FILENO, &terminal->saved) == 0)
		modes = terminal->saved;
	terminal->started_behind = false;
	if (terminal->whole) {
		cfmakeraw(&modes);
		set_modes(terminal, &modes);
		return true;
	}
	if (tcgetattr(terminal->master, &inner) == 0 &&
	    ((inner.c_lflag ^ modes.c_lflag) & FOLLOWED)) {
		modes.c_lflag = inner.c_lflag & ~(tcflag_t)EXTPROC;
		modes.c_iflag = inner.c_iflag;
		memcpy(modes.c_cc, inner.c_cc, sizeof(modes.c_cc));
		set_modes(terminal, &modes);
		return true;
	}
	terminal_release(terminal);
	return tcgetattr(STDIN_FILENO, &now) == 0 && !((now.c_lflag ^ modes.c_lflag) & ICANON);
}

/* Returns whether the sandbox's terminal had room for all that was typed. */
static bool type_held(struct terminal *terminal)
{
	struct buffer *held = &terminal->typed;
	ssize_t sent = held->size ? write(terminal->master, held->data, held->size) : 0;

	if (sent > 0)
		memmove(held->data, held->data + sent, held->size -= (size_t)sent);
	return held->size == 0;
}

void terminal_update(struct terminal *terminal)
{
	if (terminal->keys.fd < 0)
		return;

	bool ours = claim(terminal), room = type_held(terminal);

	watch_set(&terminal->keys, ours && room ? EPOLLIN : 0);
	timer_set(&terminal->tick, !room ? 1 : ours && terminal->whole ? 0 : TICK_MS);
}

static void tick(struct watch *watch)
{
	terminal_update(CONTAINER_OF(watch, struct terminal, tick));
}

/*
 * The kernel ignores Ctrl-Z for a session leader, which has no shell above it in the sandbox. If
 * that process is in the foreground and would have stopped, we stop in its place.
 */
static bool means_suspend(const struct terminal *terminal, const char *keys, size_t count)
{
	pid_t leader = tcgetsid(terminal->master);
	struct termios inner;

	if (count != 1 || tcgetattr(terminal->master, &inner) < 0 || !(inner.c_lflag & ISIG) ||
	    !*keys || (cc_t)*keys != inner.c_cc[VSUSP] || tcgetpgrp(terminal->master) != leader)
		return false;

	auto_free char *status =
		file_read(AT_FDCWD, text_of("/proc/%d/status", leader).text, 1 << 16);
	const char *ignored = status ? strstr(status, "\nSigIgn:") : NULL;

	return ignored && !(strtoull(ignored + 8, NULL, 16) >> (SIGTSTP - 1) & 1);
}

static void count_statuses(struct terminal *terminal, const char *keys, size_t count)
{
	for_each_of(key, keys, count) {
		size_t matched = *key == ESCAPES_STATUS[terminal->status_matched]
					 ? terminal->status_matched + 1
					 : *key == *ESCAPES_STATUS;

		terminal->statuses_heard += matched == strlen(ESCAPES_STATUS);
		terminal->status_matched = matched % strlen(ESCAPES_STATUS);
	}
}

/*
 * A terminal answers in order. So we ask one more question, and throw away all that comes before
 * its answer, which the caller's shell would otherwise take for typing.
 */
static void drain_answers(struct terminal *terminal)
{
	auto_fd own = terminal->escapes.has_asked
			      ? open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK)
			      : -1;
	uint64_t deadline_us = clock_now_us() + MAX_DRAIN_US;
	struct termios before, raw;
	char keys[4096];

	if (own < 0 && terminal->escapes.has_asked && terminal->reads)
		own = open(fd_path(STDIN_FILENO), O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
	else if (tcgetpgrp(own) != getpgrp() || tcgetsid(own) != tcgetsid(terminal->screen))
		return;
	if (tcgetattr(own, &before) < 0)
		return;
	raw = before;
	raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	terminal->statuses_heard = MIN(terminal->statuses_heard, terminal->escapes.statuses);
	/* CAN ends any sequence that the command left open. */
	if (tcsetattr(own, TCSANOW, &raw) == 0 && dprintf(own, "\030" ESCAPES_ASK_STATUS) > 0)
		for (ssize_t got; terminal->statuses_heard <= terminal->escapes.statuses &&
				  clock_now_us() < deadline_us &&
				  poll(&(struct pollfd){ own, POLLIN, 0 }, 1, ANSWER_MS) > 0 &&
				  (got = read(own, keys, sizeof(keys))) > 0;)
			count_statuses(terminal, keys, (size_t)got);
	tcsetattr(own, TCSAFLUSH, &before);
}

static void pass_keys(struct watch *watch)
{
	struct terminal *terminal = CONTAINER_OF(watch, struct terminal, keys);
	char keys[4096];
	bool ours = claim(terminal);
	ssize_t got = ours ? read(watch->fd, keys, sizeof(keys)) : -1;

	if (got > 0)
		count_statuses(terminal, keys, (size_t)got);
	if (got > 0 && means_suspend(terminal, keys, (size_t)got))
		kill(0, SIGTSTP);
	else if (got > 0)
		buffer_add(&terminal->typed, keys, (size_t)got);
	if (got == 0)
		buffer_add(&terminal->typed, &terminal->saved.c_cc[VEOF], 1);
	terminal_update(terminal);
	/* It has hung up. */
	if (got <= 0 && !isatty(watch->fd)) {
		watch_close(watch);
		watch_close(&terminal->tick);
	}
}

struct terminal terminal_none(int loop)
{
	return (struct terminal){ .loop = loop,
				  .master = -1,
				  .screen = -1,
				  .guardian = -1,
				  .keys = watch_of(loop, -1, pass_keys),
				  .tick = watch_of(loop, -1, tick),
				  .output = relay_none() };
}

void terminal_open(struct terminal *terminal, bool always, bool without_input,
		   struct sbx_request *request)
{
	struct winsize size = { 0 };

	for (const int *fd = (const int[]){ 1, 2, 0, -1 }; *fd >= 0; fd++) {
		if ((*fd == 0 && without_input) || !isatty(*fd) ||
		    (terminal->screen >= 0 && *fd && !fd_same_file(*fd, terminal->screen)))
			continue;
		sbx_request_set_stream(request, *fd, SBX_STREAM_TERMINAL);
		terminal->reads |= *fd == 0;
		terminal->screen = terminal->screen < 0 ? *fd : terminal->screen;
	}
	if (always) {
		sbx_request_set_stream(request, 1, SBX_STREAM_TERMINAL);
		sbx_request_set_stream(request, 2, SBX_STREAM_TERMINAL);
		terminal->screen = STDOUT_FILENO;
	}
	if (terminal->screen < 0)
		return;
	terminal->whole = terminal->reads && terminal->screen == STDOUT_FILENO;
	ioctl(terminal->screen, TIOCGWINSZ, &size);

	bool has_modes =
		tcgetattr(terminal->reads ? STDIN_FILENO : terminal->screen, &terminal->saved) == 0;
	struct termios modes = terminal->saved;

	terminal->started_behind = terminal->reads && !is_in_front();
	if (terminal->started_behind) {
		modes.c_lflag |= FOLLOWED;
		modes.c_iflag |= ICRNL;
	}
	if (!terminal->whole) {
		modes.c_lflag |= EXTPROC;
		modes.c_oflag &= ~(tcflag_t)OPOST;
	}
	sbx_request_set_terminal(request, has_modes ? &modes : NULL, &size);
}

static void filter_output(struct relay *relay, char *bytes, size_t size)
{
	escapes_filter(&CONTAINER_OF(relay, struct terminal, output)->escapes, bytes, size);
}

void terminal_attach(struct terminal *terminal, int master)
{
	terminal->master = master;
	relay_start(&terminal->output, terminal->loop, fd_dup(master),
		    isatty(terminal->screen) ? fd_reopen_terminal(terminal->screen)
					     : dup(terminal->screen));
	terminal->output.edit = isatty(terminal->screen) ? filter_output : NULL;
	if (terminal->reads) {
		terminal->keys.fd = fd_reopen_terminal(STDIN_FILENO);
		terminal_update(terminal);
	}
}

void terminal_resize(const struct terminal *terminal)
{
	struct winsize size;

	if (terminal->master >= 0 && ioctl(terminal->screen, TIOCGWINSZ, &size) == 0)
		ioctl(terminal->master, TIOCSWINSZ, &size);
}

void terminal_finish(struct terminal *terminal)
{
	watch_close(&terminal->keys);
	watch_close(&terminal->tick);
	if (!terminal->output.done && terminal->output.left == SIZE_MAX)
		relay_drain(&terminal->output, MAX_BUFFERED_BYTES);
}

void terminal_close(struct terminal *terminal)
{
	watch_close(&terminal->keys);
	watch_close(&terminal->tick);
	relay_close(&terminal->output);
	drain_answers(terminal);
	terminal_release(terminal);
	buffer_free(&terminal->typed);
	fd_close(&terminal->guardian);
	if (terminal->guardian_pid > 0)
		process_reap(terminal->guardian_pid);
}
