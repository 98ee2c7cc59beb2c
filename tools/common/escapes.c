/*
 * Nothing is held back, so output is never delayed. An OSC sequence is spoiled at the digit that
 * would make it a clipboard's: 52, kitty's 5522, or iTerm2's 1337, which also copies and sends
 * files.
 */
#include "tools/common/escapes.h"

#include <string.h>

enum {
	ENQUIRY = 0x05,
	ESCAPE = 0x1b,
	CANCEL = 0x18,
	SUBSTITUTE = 0x1a,
	DELETE = 0x7f,
	C1_LEAD = 0xc2,
	C1_GAP = 0x40,
	MAX_NUMBER = 100000
};

static void begin(struct escapes *escapes, int kind)
{
	escapes->state = kind == '[' ? IN_CSI : kind == ']' ? IN_OSC_NUMBER : IN_TEXT;
	escapes->number = 0;
	escapes->is_plain = true;
	escapes->is_private = false;
	escapes->has_asked |= kind && strchr("]PZ_", kind);
}

static bool add_digit(struct escapes *escapes, unsigned char byte)
{
	if (byte < '0' || byte > '9')
		return false;
	/* Past the limit it could wrap around, to any number. */
	escapes->number =
		escapes->number < MAX_NUMBER ? escapes->number * 10 + byte - '0' : MAX_NUMBER;
	return true;
}

static char take_in_osc(struct escapes *escapes, unsigned char byte)
{
	bool is_digit = add_digit(escapes, byte);
	unsigned number = escapes->number;

	if (!is_digit && byte == ';')
		escapes->state = number == 52 ? IN_CLIPBOARD : IN_TEXT;
	if (!is_digit || !((number == 52 && !escapes->allows_clipboard) || number == 5522 ||
			   number == 1337 || number >= MAX_NUMBER))
		return (char)byte;
	escapes->state = IN_TEXT;
	return 'x';
}

/* Each of these finals, with some parameters, is a query. Colours and cursor moves are not. */
static void take_in_csi(struct escapes *escapes, unsigned char byte)
{
	if (add_digit(escapes, byte) || byte < ' ' || byte == DELETE)
		return;
	if (byte < '@') {
		escapes->is_plain = false;
		escapes->is_private |= byte == '?';
		return;
	}
	escapes->state = IN_TEXT;
	escapes->statuses += byte == 'n' && escapes->is_plain && escapes->number == 5;
	escapes->has_asked |= strchr("cnpqtuvwxy|S", byte) || (byte == 'm' && escapes->is_private);
}

static char take(struct escapes *escapes, unsigned char byte)
{
	escapes->has_asked |= byte == ENQUIRY;
	if (byte == ESCAPE || (byte == C1_LEAD && escapes->state == IN_TEXT))
		escapes->state = byte == ESCAPE ? AFTER_ESCAPE : AFTER_C2;
	else if (byte == CANCEL || byte == SUBSTITUTE ||
		 (byte == '\a' && escapes->state >= IN_OSC_NUMBER))
		escapes->state = IN_TEXT;
	else if (byte == C1_LEAD)
		return (char)byte;
	else if (escapes->state == AFTER_C2 ||
		 (byte >= 0x80 && byte < 0xa0 && escapes->state != IN_TEXT))
		begin(escapes, byte >= 0x80 && byte < 0xa0 ? byte - C1_GAP : 0);
	else if (escapes->state == AFTER_ESCAPE && byte >= ' ' && byte < DELETE)
		begin(escapes, byte);
	else if (escapes->state == IN_CSI)
		take_in_csi(escapes, byte);
	else if (escapes->state == IN_OSC_NUMBER)
		return take_in_osc(escapes, byte);
	/* Even where it may be written, it may not be read. */
	else if (escapes->state == IN_CLIPBOARD && byte == '?')
		return '!';
	return (char)byte;
}

void escapes_filter(struct escapes *escapes, char *bytes, size_t size)
{
	for (char *end = bytes + size; bytes < end; bytes++) {
		unsigned char byte = (unsigned char)*bytes;

		if (escapes->state != IN_TEXT || byte == ESCAPE || byte == C1_LEAD ||
		    byte == ENQUIRY)
			*bytes = take(escapes, byte);
	}
}
