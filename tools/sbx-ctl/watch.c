/* `sbx-ctl watch`: prints events, and reads a line of standard input for each question in turn. */
#include <poll.h>
#include <termios.h>

#include "base/text.h"
#include "tools/sbx-ctl/verbs.h"

struct viewer {
	struct call *call;
	const char *as_json;
	json_t *questions; /* that are open, oldest first */
	json_t *asked;     /* the one that the user has been shown, or NULL */
	bool has_ended, has_input;
};

static bool is_about(const json_t *question, const json_t *event)
{
	const json_t *target = json_object_get(event, "target");

	return json_equal(json_object_get(question, "sandbox"),
			  json_object_get(event, "sandbox")) &&
	       (!target || json_equal(json_object_get(question, "target"), target));
}

static void print_event(const json_t *event, const char *before, const char *field,
			const char *after)
{
	print_safely(json_text_in(event, "sandbox", ""), 0);
	printf(" %s", before);
	print_safely(json_text_in(event, field, ""), 0);
	printf("%s\n", after);
}

static void take_event(struct viewer *viewer, const char *text)
{
	json_auto_t *event = json_loads(text, 0, NULL);
	const char *kind = json_text_in(event, "event", "");

	if (viewer->as_json)
		puts(text);
	else if (!strcmp(kind, "denial"))
		print_event(event, "", "advice", "");
	else if (!strcmp(kind, "answer"))
		print_event(event, "answer for ", "target",
			    text_of(": %.8s", json_text_in(event, "answer", "")).text);
	if (!strcmp(kind, "question"))
		json_array_append(viewer->questions, event);
	for (size_t i = json_array_size(viewer->questions);
	     text_lists("answer end", kind, " ") && i-- > 0;)
		if (is_about(json_array_get(viewer->questions, i), event))
			json_array_remove(viewer->questions, i);
	viewer->has_ended |= !strcmp(kind, "end") && viewer->call->operands[0];
}

/* What was typed for a question that has closed must not answer the next. */
static void ask_next(struct viewer *viewer)
{
	json_t *first = json_array_get(viewer->questions, 0);

	if (first == viewer->asked)
		return;
	json_decref(viewer->asked);
	viewer->asked = json_incref(first);
	tcflush(STDIN_FILENO, TCIFLUSH);
	if (first && !viewer->as_json)
		print_event(first, "asks to connect to ", "target", ". Allow it? [once/always/no]");
}

static void read_answer(struct viewer *viewer)
{
	struct call *call = viewer->call;
	char line[64];

	if (!(viewer->has_input = fgets(line, sizeof(line), stdin)))
		return;

	char *word = line + strspn(line, " \t");

	word[strcspn(word, " \t\r\n")] = '\0';

	int answer = text_find("no once always n o a", word, " ", true);

	if (answer < 0) {
		fputs("sbx-ctl: answer once, always or no\n", stderr);
		return;
	}
	if (call_find(call, json_text_in(viewer->asked, "sandbox", "")) < 0 ||
	    sbx_sandbox_answer(call->sandbox, json_text_in(viewer->asked, "target", ""),
			       (enum sbx_answer)(answer % 3), &call->err) < 0)
		fprintf(stderr, "sbx-ctl: %s\n", call->err.message);
	json_array_remove(viewer->questions, 0);
}

int ctl_watch(struct call *call)
{
	json_auto_t *questions = json_array();
	struct viewer viewer = { call, .questions = questions, .has_input = true };
	auto_sbx(watch) watch = call_parse(call, JSON_OPTION(&viewer.as_json)) < 0
					? NULL
					: sbx_watch_new(call->operands[0], &call->err);

	setvbuf(stdin, NULL, _IONBF, 0);
	while (watch && !viewer.has_ended && print_flush(&call->err) == 0) {
		struct pollfd both[] = { { sbx_watch_fd(watch), POLLIN, 0 },
					 { viewer.asked && viewer.has_input ? STDIN_FILENO : -1,
					   POLLIN, 0 } };

		poll(both, COUNT(both), -1);
		if (both[1].revents)
			read_answer(&viewer);
		for (char *event; (event = sbx_watch_next(watch)); free(event))
			take_event(&viewer, event);
		ask_next(&viewer);
	}
	json_decref(viewer.asked);
	return viewer.has_ended ? 0 : -1;
}
