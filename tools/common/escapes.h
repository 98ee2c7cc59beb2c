/* Follows the escape sequences that a command sends to a terminal. A pure function of hostile
 * input. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct escapes {
	bool allows_clipboard;
	enum { IN_TEXT, AFTER_ESCAPE, AFTER_C2, IN_CSI, IN_OSC_NUMBER, IN_CLIPBOARD } state;
	unsigned number;
	bool is_plain;   /* the CSI sequence has only digits so far */
	bool is_private; /* it has a question mark */
	bool has_asked;  /* something may have made the terminal answer */
	size_t statuses; /* how often it was asked for the answer that ends with ESCAPES_STATUS */
};

#define ESCAPES_ASK_STATUS "\033[5n"
#define ESCAPES_STATUS "\033[0n"

/* Changes each use of the clipboard, in place, into a sequence that terminals ignore. */
void escapes_filter(struct escapes *escapes, char *bytes, size_t size);
