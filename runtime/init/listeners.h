/* The gateway's listeners, which only a process in the sandbox's namespaces can make. */
#pragma once

#include "base/buffer.h"
#include "netfilter/link.h"

/* Sends INIT_HOST_PORT for each port, and then INIT_NETWORK if there is anything to listen to. */
int listeners_send(int channel, struct link *link, const struct buffer *host_ports,
		   struct sbx_error *err);
