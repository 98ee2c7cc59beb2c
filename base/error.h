/* Fills in an error once, where it happens. Each macro is -1, for `return fail(...)`. */
#pragma once

#include <errno.h>

#include "sbx.h"

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void error_set(struct sbx_error *err, int code, const char *format, ...) PRINTF_LIKE(3);
void error_set_errno(struct sbx_error *err, const char *format, ...) PRINTF_LIKE(2);
void error_prefix(struct sbx_error *err, const char *format, ...) PRINTF_LIKE(2);
void error_advise(struct sbx_error *err, const char *format, ...) PRINTF_LIKE(2);

/* Makes an error that came from a less trusted process safe to use. */
void error_adopt(struct sbx_error *err, const struct sbx_error *foreign);

/* "TEXT" */
#define fail(...) (error_set(__VA_ARGS__), -1)
/* "cannot TEXT: what errno says" */
#define fail_errno(...) (error_set_errno(__VA_ARGS__), -1)
/* "TEXT: the message so far" */
#define fail_in(...) (error_prefix(__VA_ARGS__), -1)
/* "the message so far; TEXT" */
#define fail_advise(...) (error_advise(__VA_ARGS__), -1)
/* "cannot TEXT: what errno says; ADVICE" */
#define fail_errno_advise(err, advice, ...) \
	(error_set_errno(err, __VA_ARGS__), fail_advise(err, advice))
#define fail_memory(err) fail(err, ENOMEM, "out of memory")
#define fail_as(err, cause) (*(err) = *(cause), -1)
/* For a function that returns a pointer. */
#define fail_null(failure) ((void)(failure), NULL)
/* In place of `err`, where a failure needs no explanation. */
#define NO_ERROR (&(struct sbx_error){ 0 })
