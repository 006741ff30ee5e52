// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Makes an Arm64 kernel behave as those before commit d11a69873d9a did. The kernel steps a thread
 * past a watchpoint only if the event has the default handler, so this gives another to each event
 * that has a BPF program. */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/perf_event.h>

static void ignore(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
}

static int replace_handler(struct kprobe *probe, struct pt_regs *regs)
{
	struct perf_event *event = (struct perf_event *)regs->regs[0];

	if (event->prog)
		event->orig_overflow_handler = ignore;
	return 0;
}

static struct kprobe probe = {
	.symbol_name = "arch_install_hw_breakpoint",
	.pre_handler = replace_handler,
};

module_driver(probe, register_kprobe, unregister_kprobe);
MODULE_LICENSE("Dual MIT/GPL");
