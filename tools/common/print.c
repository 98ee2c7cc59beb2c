/* Prints to standard output. */
#include "tools/common/print.h"

#include <limits.h>
#include <signal.h>

#include "base/fd.h"

enum { LOG_BLOCK_BYTES = 1 << 20, FOLLOW_US = 50000 };

void print_safely(const char *text, int width)
{
	char safe[4 * PATH_MAX];

	text_escape(safe, sizeof(safe), text, strlen(text));
	printf("%-*s", width, safe);
}

/* stdio drops what it could not write, so a last flush that works proves nothing by itself. */
int print_flush(struct sbx_error *err)
{
	if (fflush(stdout) != 0)
		return fail_errno(err, "write to standard output");
	return ferror(stdout) ? fail(err, EIO, "cannot write to standard output") : 0;
}

int print_id(struct sbx_sandbox *sandbox, const char *id, struct sbx_error *err)
{
	signal(SIGPIPE, SIG_IGN);
	puts(id);
	if (print_flush(err) == 0)
		return 0;
	sbx_sandbox_kill(sandbox, NO_ERROR);
	return -1;
}

static bool is_nested(const json_t *value)
{
	return json_object_size(value) || json_array_size(value);
}

static void print_lines(const json_t *value, int indent)
{
	const char *key;
	const json_t *member;

	if (!is_nested(value)) {
		auto_free char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(14));

		print_safely(json_is_string(value) ? json_string_value(value)
			     : text                ? text
						   : "",
			     0);
		putchar('\n');
	}
	json_object_foreach((json_t *)value, key, member) {
		if (key != json_object_iter_key(json_object_iter((json_t *)value)))
			printf("%*s", indent, "");
		print_safely(key, 0);
		printf(":%s%*s", is_nested(member) ? "\n" : "", is_nested(member) ? indent + 2 : 1,
		       "");
		print_lines(member, indent + 2);
	}
	for_each_json(item, value) {
		printf("%*s- ", item_at ? indent : 0, "");
		print_lines(item, indent + 2);
	}
}

int print_json(json_t *value, bool as_json)
{
	json_auto_t *taken = value;

	if (taken && !as_json)
		print_lines(taken, 0);
	else if (taken && json_dumpf(taken, stdout, JSON_PRETTY | JSON_ENSURE_ASCII) == 0)
		putchar('\n');
	return taken ? 0 : -1;
}

int print_logs(struct sbx_sandbox *sandbox, int64_t task, bool follow, struct sbx_error *err)
{
	auto_free char *block = malloc(LOG_BLOCK_BYTES);
	uint64_t offsets[3] = { 0 };

	while (block) {
		bool ended[3], more = false;

		for (int stream = 1; stream <= 2; stream++) {
			int64_t size = sbx_task_read(sandbox, task, stream, offsets[stream], block,
						     LOG_BLOCK_BYTES, &ended[stream], err);

			if (size < 0)
				return -1;
			if (fd_write_all(stream, block, (size_t)size) < 0)
				return fail_errno(err, "write the output");
			offsets[stream] += (uint64_t)size;
			more |= size == LOG_BLOCK_BYTES;
		}
		if (!more && (!follow || ended[1]))
			return 0;
		if (!more)
			usleep(FOLLOW_US);
	}
	return fail_memory(err);
}
