/* Runs in init as it starts, and in a helper when a running sandbox is given a network or a port.
 */
#include "runtime/init/listeners.h"

#include <sys/socket.h>

#include "runtime/protocol/init.h"

static int send_host_port(int channel, uint16_t port, struct sbx_error *err)
{
	auto_fd v4 = link_listen_on_loopback(AF_INET, &port);
	auto_fd v6 = v4 < 0 ? -1 : link_listen_on_loopback(AF_INET6, &port);

	if (v4 < 0 || channel_post(channel, INIT_HOST_PORT, BODY(init_port, port),
				   .fds = { v4, v6 }, v6 < 0 ? 1 : 2) < 0)
		return fail_errno(err, "open port %u in the sandbox", port);
	return 0;
}

int listeners_send(int channel, struct link *link, const struct buffer *host_ports,
		   struct sbx_error *err)
{
	uint8_t opened[(UINT16_MAX + 1) / 8] = { 0 }; /* a port may be named twice */

	for_each_string(text, host_ports) {
		uint16_t port = (uint16_t)strtoul(text, NULL, 10);

		if (isclr(opened, port) && send_host_port(channel, port, err) < 0)
			return -1;
		opened[port / 8] |= (uint8_t)(1 << port % 8);
	}
	if ((link->egress || host_ports->size) &&
	    channel_post(channel, INIT_NETWORK, .fds = { link->streams, link->dns },
			 link->egress ? 2 : 0) < 0)
		return fail_errno(err, "hand the listeners to the supervisor");
	fd_close(&link->streams);
	fd_close(&link->dns);
	return 0;
}
