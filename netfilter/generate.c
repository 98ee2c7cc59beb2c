/*
 * Runs when sbx is built: prints, as C, the netlink requests that set a sandbox's network up. They
 * are the same for every sandbox, so libnl and libnftnl are needed here and not at each start.
 *
 * Both ends of the pair have one hardware address and no ARP, so nothing waits for a neighbour. In
 * the outer namespace every address but the sandbox's is local, and nftables says:
 *
 *     meta l4proto tcp  tproxy to :1 accept
 *     udp dport 53      accept
 *     iif lo            accept
 *                       reject
 */
#include <arpa/inet.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/if.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <netlink/route/addr.h>
#include <netlink/route/link/veth.h>
#include <netlink/route/route.h>
#include <stdlib.h>
#include <string.h>

#include "netfilter/link.h"
#include "netfilter/requests.h"

/* The pair's indexes differ, or the kernel would take up to a second to notice its carrier. */
enum { LOOPBACK = 1, OUTER = 2, INNER = 3, MTU = 65520 };

struct batch {
	_Alignas(struct nlmsghdr) char bytes[2 * NETLINK_MAX_BYTES];
	size_t size;
	struct nlmsghdr *last; /* that can be acknowledged */
};

static void check(int status)
{
	if (status < 0) {
		fprintf(stderr, "cannot build a request: %s\n", nl_geterror(status));
		exit(1);
	}
}

static struct nlmsghdr *batch_end(struct batch *batch)
{
	return (struct nlmsghdr *)(void *)(batch->bytes + batch->size);
}

static void batch_keep(struct batch *batch)
{
	batch->last = batch_end(batch);
	batch->last->nlmsg_flags |= NLM_F_REQUEST;
	batch->size += NLMSG_ALIGN(batch->last->nlmsg_len);
	check(batch->size <= NETLINK_MAX_BYTES ? 0 : -NLE_MSGSIZE);
}

static void batch_add(struct batch *batch, struct nl_msg *message)
{
	memcpy(batch_end(batch), nlmsg_hdr(message), nlmsg_hdr(message)->nlmsg_len);
	batch_keep(batch);
	nlmsg_free(message);
}

static void batch_print(struct batch *batch, const char *name)
{
	batch->last->nlmsg_flags |= NLM_F_ACK;
	printf("const struct request request_%s = { (const unsigned char[]){", name);
	for (size_t i = 0; i < batch->size; i++)
		printf("%s%u,", i % 24 ? "" : "\n", (unsigned char)batch->bytes[i]);
	printf("\n}, %zu };\n", batch->size);
	memset(batch, 0, sizeof(*batch));
}

static struct nl_addr *parse(const char *text, int family)
{
	struct nl_addr *address;

	check(nl_addr_parse(text, family, &address));
	return address;
}

static void add_link(struct batch *batch, struct rtnl_link *link, int flags)
{
	struct nl_msg *message;

	check(rtnl_link_build_add_request(link, flags, &message));
	batch_add(batch, message);
}

static void add_link_up(struct batch *batch, int index)
{
	struct rtnl_link *link = rtnl_link_alloc();

	rtnl_link_set_ifindex(link, index);
	rtnl_link_set_flags(link, IFF_UP);
	add_link(batch, link, 0);
	rtnl_link_put(link);
}

static void describe_end(struct rtnl_link *end, const char *name, int index)
{
	struct nl_addr *hardware = parse("02:00:00:00:5b:01", AF_LLC);

	rtnl_link_set_name(end, name);
	rtnl_link_set_ifindex(end, index);
	rtnl_link_set_addr(end, hardware);
	rtnl_link_set_mtu(end, MTU);
	rtnl_link_set_flags(end, IFF_NOARP);
	rtnl_link_unset_flags(end, IFF_MULTICAST);
	/* Left to itself, the kernel makes and then trims a queue for each core. */
	rtnl_link_set_num_tx_queues(end, 1);
	rtnl_link_set_num_rx_queues(end, 1);
	nl_addr_put(hardware);
}

static void add_pair(struct batch *batch)
{
	struct rtnl_link *outer = rtnl_link_veth_alloc(), *inner = rtnl_link_veth_get_peer(outer);

	describe_end(outer, LINK_OUTER_NAME, OUTER);
	describe_end(inner, LINK_INNER_NAME, INNER);
	rtnl_link_set_ns_fd(inner, NETLINK_NAMESPACE_MARK);
	rtnl_link_set_flags(outer, IFF_UP);
	add_link(batch, outer, NLM_F_CREATE | NLM_F_EXCL);
	rtnl_link_veth_release(outer);
	rtnl_link_put(inner);
}

static void add_address(struct batch *batch, int index, int family, const char *text)
{
	struct rtnl_addr *address = rtnl_addr_alloc();
	struct nl_addr *local = parse(text, family);
	struct nl_msg *message;

	rtnl_addr_set_ifindex(address, index);
	rtnl_addr_set_flags(address, family == AF_INET6 ? IFA_F_NODAD : 0);
	check(rtnl_addr_set_local(address, local));
	check(rtnl_addr_build_add_request(address, 0, &message));
	batch_add(batch, message);
	nl_addr_put(local);
	rtnl_addr_put(address);
}

static void add_route(struct batch *batch, int index, int family, const char *text)
{
	struct rtnl_route *route = rtnl_route_alloc();
	struct rtnl_nexthop *hop = rtnl_route_nh_alloc();
	struct nl_addr *destination = parse(text, family);
	struct nl_msg *message;

	check(rtnl_route_set_dst(route, destination));
	check(rtnl_route_set_type(route, index == LOOPBACK ? RTN_LOCAL : RTN_UNICAST));
	rtnl_route_set_scope(route, index == LOOPBACK ? RT_SCOPE_HOST : RT_SCOPE_LINK);
	rtnl_route_nh_set_ifindex(hop, index);
	rtnl_route_add_nexthop(route, hop);
	check(rtnl_route_build_add_request(route, 0, &message));
	batch_add(batch, message);
	nl_addr_put(destination);
	rtnl_route_put(route);
}

static struct nlmsghdr *nft_header(struct batch *batch, uint16_t type)
{
	return nftnl_nlmsg_build_hdr((char *)batch_end(batch), type, NFPROTO_INET,
				     NLM_F_CREATE | (type == NFT_MSG_NEWRULE ? NLM_F_APPEND : 0),
				     0);
}

static struct nftnl_expr *expression(struct nftnl_rule *rule, const char *name)
{
	struct nftnl_expr *expr = nftnl_expr_alloc(name);

	nftnl_rule_add_expr(rule, expr);
	return expr;
}

static void match_register(struct nftnl_rule *rule, const void *value, uint32_t size)
{
	struct nftnl_expr *compare = expression(rule, "cmp");

	nftnl_expr_set_u32(compare, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
	nftnl_expr_set_u32(compare, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
	nftnl_expr_set(compare, NFTNL_EXPR_CMP_DATA, value, size);
}

static struct nftnl_rule *rule_matching(uint32_t key, const void *value, uint32_t size)
{
	struct nftnl_rule *rule = nftnl_rule_alloc();
	struct nftnl_expr *meta = expression(rule, "meta");

	nftnl_expr_set_u32(meta, NFTNL_EXPR_META_KEY, key);
	nftnl_expr_set_u32(meta, NFTNL_EXPR_META_DREG, NFT_REG_1);
	match_register(rule, value, size);
	return rule;
}

static void add_rule(struct batch *batch, struct nftnl_rule *rule, bool accept)
{
	struct nftnl_expr *verdict = expression(rule, accept ? "immediate" : "reject");

	if (accept) {
		nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
		nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_VERDICT, NF_ACCEPT);
	} else {
		nftnl_expr_set_u32(verdict, NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_ICMPX_UNREACH);
		nftnl_expr_set_u8(verdict, NFTNL_EXPR_REJECT_CODE, NFT_REJECT_ICMPX_PORT_UNREACH);
	}
	nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, "sbx");
	nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, "egress");
	nftnl_rule_nlmsg_build_payload(nft_header(batch, NFT_MSG_NEWRULE), rule);
	batch_keep(batch);
	nftnl_rule_free(rule);
}

static struct nftnl_rule *rule_for_tcp(void)
{
	struct nftnl_rule *rule = rule_matching(NFT_META_L4PROTO, &(uint8_t){ IPPROTO_TCP }, 1);
	struct nftnl_expr *port = expression(rule, "immediate"),
			  *proxy = expression(rule, "tproxy");

	nftnl_expr_set_u32(port, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
	nftnl_expr_set_u16(port, NFTNL_EXPR_IMM_DATA, htons(LINK_PROXY_PORT));
	nftnl_expr_set_u32(proxy, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_UNSPEC);
	nftnl_expr_set_u32(proxy, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1);
	return rule;
}

static struct nftnl_rule *rule_for_dns(void)
{
	struct nftnl_rule *rule = rule_matching(NFT_META_L4PROTO, &(uint8_t){ IPPROTO_UDP }, 1);
	struct nftnl_expr *port = expression(rule, "payload");

	nftnl_expr_set_u32(port, NFTNL_EXPR_PAYLOAD_BASE, NFT_PAYLOAD_TRANSPORT_HEADER);
	nftnl_expr_set_u32(port, NFTNL_EXPR_PAYLOAD_OFFSET, 2);
	nftnl_expr_set_u32(port, NFTNL_EXPR_PAYLOAD_LEN, 2);
	nftnl_expr_set_u32(port, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
	match_register(rule, &(uint16_t){ htons(LINK_DNS_PORT) }, 2);
	return rule;
}

static void add_ruleset(struct batch *batch)
{
	struct nftnl_table *table = nftnl_table_alloc();
	struct nftnl_chain *chain = nftnl_chain_alloc();

	nftnl_batch_begin((char *)batch_end(batch), 0);
	batch_keep(batch);
	nftnl_table_set_str(table, NFTNL_TABLE_NAME, "sbx");
	nftnl_table_nlmsg_build_payload(nft_header(batch, NFT_MSG_NEWTABLE), table);
	batch_keep(batch);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, "sbx");
	nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, "egress");
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, NF_INET_PRE_ROUTING);
	nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, 0);
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, NF_DROP);
	nftnl_chain_nlmsg_build_payload(nft_header(batch, NFT_MSG_NEWCHAIN), chain);
	batch_keep(batch);
	add_rule(batch, rule_for_tcp(), true);
	add_rule(batch, rule_for_dns(), true);
	add_rule(batch, rule_matching(NFT_META_IIF, &(uint32_t){ LOOPBACK }, 4), true);
	add_rule(batch, nftnl_rule_alloc(), false);

	struct nlmsghdr *last_rule = batch->last;

	nftnl_batch_end((char *)batch_end(batch), 0);
	batch_keep(batch);
	batch->last = last_rule;
	nftnl_chain_free(chain);
	nftnl_table_free(table);
}

int main(void)
{
	static struct batch batch;

	puts("#include \"netfilter/requests.h\"");
	add_link_up(&batch, LOOPBACK);
	batch_print(&batch, "inner_loopback");

	add_ruleset(&batch);
	batch_print(&batch, "outer_rules");

	add_link_up(&batch, LOOPBACK);
	add_pair(&batch);
	batch_print(&batch, "outer_pair");

	add_link_up(&batch, INNER);
	add_address(&batch, INNER, AF_INET, LINK_SANDBOX_V4);
	add_route(&batch, INNER, AF_INET, "0.0.0.0/0");
	batch_print(&batch, "inner_v4");

	add_route(&batch, OUTER, AF_INET, LINK_SANDBOX_V4);
	add_route(&batch, LOOPBACK, AF_INET, "0.0.0.0/0");
	batch_print(&batch, "outer_v4");

	add_address(&batch, INNER, AF_INET6, LINK_SANDBOX_V6);
	add_route(&batch, INNER, AF_INET6, "::/0");
	batch_print(&batch, "inner_v6");

	add_route(&batch, OUTER, AF_INET6, LINK_SANDBOX_V6);
	add_route(&batch, LOOPBACK, AF_INET6, "::/0");
	batch_print(&batch, "outer_v6");
	return fflush(stdout) != 0;
}
