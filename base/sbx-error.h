/* How every part of sbx reports a failure. Installed beside sbx.h. */
#ifndef SBX_ERROR_H
#define SBX_ERROR_H

/* Of a fixed size and free of pointers, so that it can cross a socket. */
struct sbx_error {
	int code;           /* an errno value */
	char message[1020]; /* what failed, on what, and what to do next */
};

#endif
