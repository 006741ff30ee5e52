// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A PMU that samples nothing: it delivers the records written to /dev/stand_in to the events on
 * the writer's CPU. It refuses the attributes that the real drivers refuse. For test guests only.
 */
#include <linux/delay.h>
#include <linux/kprobes.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/uaccess.h>
#include <linux/version.h>

/* Before this, a driver did not say which fields it had set, and IBS set none. */
#define HAS_FLAGS (LINUX_VERSION_CODE >= KERNEL_VERSION(6, 1, 0))

#define LOADS 0x01cd
#define AUX 0x8203
#define STORES (aux ? 0x02cd : 0x82d0)

static bool aux, ibs, throttle, fixed;
module_param(aux, bool, 0);
MODULE_PARM_DESC(aux, "Sapphire Rapids rather than Skylake: loads need a leader");
module_param(ibs, bool, 0);
MODULE_PARM_DESC(ibs, "AMD: one event for every operation");
module_param(throttle, bool, 0);
MODULE_PARM_DESC(throttle, "let the kernel throttle a burst, as it would real samples");
module_param(fixed, bool, 0);
MODULE_PARM_DESC(fixed, "refuse a frequency, so that a test can tell that none is asked for");

struct record {
	u64 ip, addr, data_src, weight;
};

static struct pmu stand_in;
static DEFINE_PER_CPU(struct hlist_head, scheduled);
static int (*overflow)(struct perf_event *, struct perf_sample_data *, struct pt_regs *);
static struct perf_callchain_entry *(*callchain)(struct perf_event *, struct pt_regs *);

static int event_init(struct perf_event *event)
{
	struct perf_event_attr *attr = &event->attr;

	if (attr->type != stand_in.type)
		return -ENOENT;
	if (fixed && attr->freq)
		return -EINVAL;
#if !HAS_FLAGS
	/* As the real drivers do. Without it, BPF may not ask a precise event for stacks. */
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		attr->sample_type |= __PERF_SAMPLE_CALLCHAIN_EARLY;
#endif
	if (ibs)
		return attr->config || attr->config1 ? -EINVAL : 0;
	if (attr->config == AUX)
		return aux ? 0 : -EINVAL;
	if ((attr->config != LOADS && attr->config != STORES) || !attr->precise_ip)
		return -EINVAL;
	if (aux && attr->config == LOADS && event->group_leader->attr.config != AUX)
		return -ENODATA;
	return 0;
}

static void event_start(struct perf_event *event, int flags)
{
	event->hw.state = 0;
}

static void event_stop(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED;
}

static int event_add(struct perf_event *event, int flags)
{
	event->hw.state = flags & PERF_EF_START ? 0 : PERF_HES_STOPPED;
	hlist_add_head(&event->hlist_entry, this_cpu_ptr(&scheduled));
	return 0;
}

static void event_del(struct perf_event *event, int flags)
{
	hlist_del(&event->hlist_entry);
}

static void event_read(struct perf_event *event)
{
}

static bool wants(struct perf_event *event, const struct record *record, struct pt_regs *regs)
{
	if (event->hw.state || (user_mode(regs) ? event->attr.exclude_user : event->attr.exclude_kernel))
		return false;
	if (ibs)
		return true;
	if (record->data_src & PERF_MEM_OP_STORE)
		return event->attr.config == STORES;
	return event->attr.config == LOADS && record->weight >= event->attr.config1;
}

#if HAS_FLAGS
/* IBS reports this itself; for PEBS the kernel looks it up. */
static void add_physical_address(struct perf_sample_data *data)
{
	struct page *page;

	if (get_user_pages_fast_only(data->addr, 1, 0, &page) != 1)
		return;
	data->phys_addr = PFN_PHYS(page_to_pfn(page)) + offset_in_page(data->addr);
	data->sample_flags |= PERF_SAMPLE_PHYS_ADDR;
	put_page(page);
}

static void describe(struct perf_sample_data *data, const struct record *record)
{
	data->data_src.val = record->data_src;
	data->sample_flags |= PERF_SAMPLE_DATA_SRC;
	if (!ibs || record->addr) {
		data->addr = record->addr;
		data->sample_flags |= PERF_SAMPLE_ADDR;
	}
	if (!ibs || record->weight) {
		data->weight.full = record->weight;
		data->sample_flags |= PERF_SAMPLE_WEIGHT_TYPE;
	}
	if (ibs && record->addr)
		add_physical_address(data);
}
#else
static void describe(struct perf_sample_data *data, const struct record *record)
{
	if (ibs)
		return;
	data->data_src.val = record->data_src;
	data->addr = record->addr;
	data->weight = record->weight;
}
#endif

static void deliver(const struct record *record)
{
	struct pt_regs regs = *current_pt_regs();
	struct perf_sample_data data;
	struct perf_event *event;

	regs.ip = record->ip;
	if (record->ip >> 63)
		regs.cs = __KERNEL_CS;
	hlist_for_each_entry(event, this_cpu_ptr(&scheduled), hlist_entry) {
		if (!wants(event, record, &regs))
			continue;
		/* What a driver does not set is whatever was on its stack. */
		memset(&data, 0xa5, sizeof(data));
		perf_sample_data_init(&data, 0, 1);
		describe(&data, record);
		if (!HAS_FLAGS && event->attr.sample_type & PERF_SAMPLE_CALLCHAIN)
			data.callchain = callchain(event, &regs);
		if (!throttle)
			event->hw.interrupts = 0;
		if (overflow(event, &data, &regs))
			event_stop(event, 0);
	}
}

static ssize_t inject(struct file *file, const char __user *buffer, size_t size, loff_t *position)
{
	struct record record;
	size_t done;

	for (done = 0; done + sizeof(record) <= size; done += sizeof(record)) {
		if (copy_from_user(&record, buffer + done, sizeof(record)))
			return -EFAULT;
		local_irq_disable();
		deliver(&record);
		local_irq_enable();
	}
	/* An event is throttled once a tick, so bursts have to take time on a guest of any speed. */
	if (throttle)
		mdelay(2);
	return done;
}

static ssize_t show(struct device *device, struct device_attribute *attribute, char *page)
{
	return sysfs_emit(page, "%s\n",
			  container_of(attribute, struct perf_pmu_events_attr, attr)->event_str);
}

#define FILE(name, text) \
	(&(struct perf_pmu_events_attr){ .attr = __ATTR(name, 0444, show, NULL), .event_str = text }.attr.attr)
#define DIRECTORY(title, ...) \
	(&(struct attribute_group){ .name = title, .attrs = (struct attribute *[]){ __VA_ARGS__, NULL } })

#define INTEL(...) \
	DIRECTORY("format", FILE(event, "config:0-7"), FILE(umask, "config:8-15"), \
		  FILE(ldlat, "config1:0-15")), \
	DIRECTORY("caps", FILE(max_precise, "3")), \
	DIRECTORY("events", FILE(mem-loads, "event=0xcd,umask=0x1,ldlat=3"), __VA_ARGS__)

static const struct attribute_group *skylake[] = {
	INTEL(FILE(mem-stores, "event=0xd0,umask=0x82")), NULL
};
static const struct attribute_group *sapphire_rapids[] = {
	INTEL(FILE(mem-stores, "event=0xcd,umask=0x2"), FILE(mem-loads-aux, "event=0x03,umask=0x82")), NULL
};
static const struct attribute_group *zen[] = { DIRECTORY("format", FILE(cnt_ctl, "config:19")), NULL };

static struct pmu stand_in = {
	.module = THIS_MODULE,
	/* Per-CPU events only: Linux 6.1 lets just one PMU per boot have the per-task context. */
	.task_ctx_nr = perf_invalid_context,
	.event_init = event_init,
	.add = event_add,
	.del = event_del,
	.start = event_start,
	.stop = event_stop,
	.read = event_read,
};

static const struct file_operations operations = { .owner = THIS_MODULE, .write = inject };
static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR, .name = "stand_in", .fops = &operations, .mode = 0666
};

/* The functions are not exported, but a probe learns their addresses. */
static void *address_of(const char *function)
{
	struct kprobe probe = { .symbol_name = function };
	void *address = register_kprobe(&probe) ? NULL : probe.addr;

	if (address)
		unregister_kprobe(&probe);
	return address;
}

static int __init load(void)
{
	int error;

	overflow = address_of("perf_event_overflow");
	callchain = address_of("perf_callchain");
	if (!overflow || !callchain)
		return -ENOENT;

	stand_in.attr_groups = ibs ? zen : aux ? sapphire_rapids : skylake;
	stand_in.capabilities = ibs ? PERF_PMU_CAP_NO_EXCLUDE : 0;
	error = perf_pmu_register(&stand_in, ibs ? "ibs_op" : "cpu", ibs ? -1 : PERF_TYPE_RAW);
	if (error)
		return error;
	error = misc_register(&device);
	if (error)
		perf_pmu_unregister(&stand_in);
	return error;
}

static void __exit unload(void)
{
	misc_deregister(&device);
	perf_pmu_unregister(&stand_in);
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("A stand-in for PEBS and IBS");
MODULE_LICENSE("Dual MIT/GPL");
