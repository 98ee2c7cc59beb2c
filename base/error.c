/* Error messages. Each is escaped as it is made, so any of them is safe to show on a terminal. */
#include "base/error.h"

#include <stdarg.h>
#include <string.h>

#include "base/scope.h"
#include "base/text.h"

__attribute__((format(printf, 3, 0))) static void compose(struct sbx_error *err, const char *before,
							  const char *format, va_list args,
							  const char *after)
{
	char middle[sizeof(err->message)], whole[3 * sizeof(err->message)];

	vsnprintf(middle, sizeof(middle), format, args);
	print_into(whole, "%s%s%s", before, middle, after);
	text_escape(err->message, sizeof(err->message), whole, strlen(whole));
}

#define COMPOSE(err, before, format, after)                \
	do {                                               \
		va_list args;                              \
		va_start(args, format);                    \
		compose(err, before, format, args, after); \
		va_end(args);                              \
	} while (0)

void error_set(struct sbx_error *err, int code, const char *format, ...)
{
	err->code = code;
	COMPOSE(err, "", format, "");
}

void error_set_errno(struct sbx_error *err, const char *format, ...)
{
	char after[128], scratch[96];

	err->code = errno;
	print_into(after, ": %s", strerror_r(err->code, scratch, sizeof(scratch)));
	COMPOSE(err, "cannot ", format, after);
}

void error_prefix(struct sbx_error *err, const char *format, ...)
{
	char after[sizeof(err->message) + 2];

	print_into(after, ": %s", err->message);
	COMPOSE(err, "", format, after);
}

void error_advise(struct sbx_error *err, const char *format, ...)
{
	char before[sizeof(err->message) + 2];

	print_into(before, "%s; ", err->message);
	COMPOSE(err, before, format, "");
}

void error_adopt(struct sbx_error *err, const struct sbx_error *foreign)
{
	error_set(err, foreign->code, "%.*s", (int)sizeof(foreign->message) - 1, foreign->message);
}
