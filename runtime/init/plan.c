/*
 * Carries init's plan across the channel. One walk over its pointers serves both ways: the sender
 * appends what each points to, and the receiver points each at its copy. Init trusts the sender.
 */
#include "runtime/init/plan.h"

#include "runtime/protocol/init.h"

struct walk {
	struct buffer *out; /* NULL in the receiver */
	char *in;
};

static void *carry(struct walk *walk, const void *data, size_t size)
{
	size_t padding = -size % sizeof(uint64_t);

	if (!data)
		return NULL;
	if (!walk->out)
		return (walk->in += size + padding) - size - padding;
	buffer_add(walk->out, data, size);
	buffer_add(walk->out, &(uint64_t){ 0 }, padding);
	return (void *)data;
}

static const char *carry_text(struct walk *walk, const char *text)
{
	return text ? carry(walk, text, strlen(walk->out ? text : walk->in) + 1) : NULL;
}

/* The padding of a struct can hold any bytes that were on the sender's stack. */
#if __has_builtin(__builtin_clear_padding)
#define clear_padding __builtin_clear_padding
#else
#define clear_padding(object) (void)(object)
#endif

static struct mount_op *carry_mounts(struct walk *walk, struct mount_op *ops, size_t count)
{
	for (size_t i = 0; walk->out && i < count; i++)
		clear_padding(&ops[i]);
	ops = carry(walk, ops, count * sizeof(*ops));
	for_each_of(op, ops, count) {
		struct overlay *overlay = op->overlay;

		op->target = carry_text(walk, op->target);
		op->source = carry_text(walk, op->source);
		op->shared.data = carry(walk, op->shared.data, op->shared.size);
		op->shown.data = carry(walk, op->shown.data, op->shown.size);
		if (!overlay)
			continue;
		if (walk->out)
			clear_padding(overlay);
		op->overlay = overlay = carry(walk, overlay, sizeof(*overlay));
		overlay->dir = carry_text(walk, overlay->dir);
		overlay->upper = carry_text(walk, overlay->upper);
		overlay->work = carry_text(walk, overlay->work);
		overlay->layers.data = carry(walk, overlay->layers.data, overlay->layers.size);
	}
	return ops;
}

static void carry_plan(struct walk *walk, struct init_plan *plan)
{
	struct rootfs_plan *rootfs = &plan->rootfs;
	struct buffer *lists[] = { &plan->env, &plan->host_ports, &rootfs->programs,
				   &rootfs->program_dirs };

	for_each_row(list, lists)
		(*list)->data = carry(walk, (*list)->data, (*list)->size);
	plan->cwd = carry_text(walk, plan->cwd);
	plan->ns.hostname = carry_text(walk, plan->ns.hostname);
	plan->ns.groups = carry(walk, plan->ns.groups, plan->ns.group_count * sizeof(gid_t));
	plan->filter.code =
		carry(walk, plan->filter.code, plan->filter.length * sizeof(*plan->filter.code));
	rootfs->ops = carry_mounts(walk, rootfs->ops, rootfs->count);
	rootfs->image = carry_mounts(walk, rootfs->image, rootfs->image != NULL);
	rootfs->tools = carry_mounts(walk, rootfs->tools, rootfs->tools != NULL);
}

static int carry_tree(int channel, int *tree, bool sending)
{
	struct message message = { INIT_TREE, .fds = { *tree }, 1 };

	if (*tree < 0)
		return 0;
	if (sending ? channel_send(channel, &message) < 0 : channel_receive(channel, &message) <= 0)
		return -1;
	*tree = sending ? -1 : fd_take(message.fds);
	message_release(&message);
	return 0;
}

static int carry_trees(int channel, const struct rootfs_plan *rootfs, bool sending)
{
	for_each_mount(op, rootfs)
		if (carry_tree(channel, &op->tree, sending) < 0 ||
		    (op->overlay && carry_tree(channel, &op->overlay->tree, sending) < 0))
			return -1;
	return 0;
}

int init_plan_send(int channel, struct init_plan plan)
{
	auto_buffer data = { 0 };

	carry_plan(&(struct walk){ &data }, &plan);
	clear_padding(&plan);
	return channel_post(channel, INIT_PLAN, BODY_OF(plan), .data = data) < 0
		       ? -1
		       : carry_trees(channel, &plan.rootfs, true);
}

struct init_plan *init_plan_receive(int channel, struct message *message, struct sbx_error *err)
{
	if (channel_receive(channel, message) <= 0)
		return fail_null(fail_errno(err, "receive init's plan"));

	struct init_plan *plan = (struct init_plan *)message_body(message, init_plan);

	if (!plan || message->type != INIT_PLAN)
		return fail_null(fail(err, SBX_ERROR_VERSION,
				      "sbx-init is from another release than its supervisor"));
	carry_plan(&(struct walk){ .in = message->data.data }, plan);
	return carry_trees(channel, &plan->rootfs, false) < 0
		       ? fail_null(fail_errno(err, "receive init's mounts"))
		       : plan;
}
