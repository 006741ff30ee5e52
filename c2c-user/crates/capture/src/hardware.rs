//! Works out which events make the hardware sample memory accesses. Nothing is opened here.

use anyhow::{Result, bail, ensure};
use c2c_ebpf::class::Op;
use c2c_model::SampleSource::{Ibs, Pebs};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use crate::event::{EventSpec, attributes};
use crate::machine::pmu::{EventConfig, Pmu};

/// The least latency of a sampled load, in cycles, is the same as perf's.
const DEFAULT_LDLAT: u16 = 30;

/// The settings for hardware samples. Most come from flags that `perf c2c record` has too.
#[derive(Clone, Debug, Default)]
pub struct HardwareOptions {
    pub frequency: u64,
    /// The least latency of a sampled load, in cycles.
    pub ldlat: Option<u16>,
    /// The event names given with `-e`. If there are none, loads and stores are sampled.
    pub events: Vec<String>,
    pub user_only: bool,
    pub kernel_only: bool,
    pub stacks: bool,
    /// Whether to use a period instead of a frequency. Even one event with a frequency restarts the
    /// scheduler's tick on every `nohz_full` CPU.
    pub has_fixed_period: bool,
}

/// Returns the events to open. There are none if no PMU of this machine samples memory accesses.
pub fn plan(pmus: &[Pmu], options: &HardwareOptions) -> Result<Vec<EventSpec>> {
    let ops = wanted_ops(&options.events)?;
    match pmus.first() {
        Some(pmu) if pmu.source == Ibs => Ok(vec![ibs(pmu, &ops, options)?]),
        _ => pmus.iter().flat_map(|pmu| ops.iter().map(|op| pebs(pmu, *op, options))).collect(),
    }
}

/// Fails if `-e` names an unknown event, or if `-e` or `--ldlat` is what makes [`plan`] fail.
pub fn check_flags(pmus: &[Pmu], options: &HardwareOptions) -> Result<()> {
    wanted_ops(&options.events)?;
    let without_them = HardwareOptions { ldlat: None, events: Vec::new(), ..options.clone() };
    plan(pmus, &without_them).map_or(Ok(()), |_| plan(pmus, options).map(drop))
}

/// Returns the names that `-e` takes on this machine.
pub fn event_names(pmus: &[Pmu]) -> &'static [&'static str] {
    match pmus.first().map(|pmu| pmu.source) {
        Some(Ibs) => &["mem-ldst"],
        Some(_) => &["ldlat-loads", "ldlat-stores"],
        None => &[],
    }
}

fn wanted_ops(names: &[String]) -> Result<Vec<Op>> {
    let (mut loads, mut stores) = (names.is_empty(), names.is_empty());
    for name in names.iter().flat_map(|list| list.split(',')) {
        match name {
            "ldlat-loads" | "mem-loads" => loads = true,
            "ldlat-stores" | "mem-stores" => stores = true,
            "mem-ldst" => (loads, stores) = (true, true),
            "spe-load" | "spe-store" | "spe-ldst" => {
                bail!(
                    "{name} is an event of Arm's SPE, which c2c-live cannot sample: use --source timer, or record it with perf and open that with `report -i`"
                )
            }
            _ => bail!("{name:?} is not a memory event: use ldlat-loads, ldlat-stores or mem-ldst"),
        }
    }
    Ok([loads.then_some(Op::Load), stores.then_some(Op::Store)].into_iter().flatten().collect())
}

fn pebs(pmu: &Pmu, op: Op, options: &HardwareOptions) -> Result<EventSpec> {
    let ldlat = options.ldlat.unwrap_or(DEFAULT_LDLAT);
    let (terms, config) = match op {
        Op::Load => {
            let config = pmu.with(pmu.event("mem-loads")?, "ldlat", ldlat.into())?;
            (format!("mem-loads,ldlat={ldlat}"), config)
        }
        _ => ("mem-stores".into(), pmu.event("mem-stores")?),
    };
    let in_wanted_mode = |mut attr: perf_event_attr| {
        attr.set_exclude_kernel(options.user_only.into());
        attr.set_exclude_user(options.kernel_only.into());
        attr
    };
    let mut attr = in_wanted_mode(sampling(pmu, config, op, options));
    // Level 2 names the accessing instruction. Level 3 needs a counter that loads may not use.
    attr.set_precise_ip(2);
    let leader = match op == Op::Load && pmu.has_event("mem-loads-aux") {
        true => Some(in_wanted_mode(counting(pmu, pmu.event("mem-loads-aux")?))),
        false => None,
    };
    let name = format!("{}/{terms}/pp", pmu.name).into();
    Ok(EventSpec { source: Pebs, name, cpus: pmu.cpus.clone(), attr, leader, op })
}

/// Describes AMD's one event. IBS refuses every `exclude_*` bit, so the BPF program filters user
/// and kernel mode instead.
fn ibs(pmu: &Pmu, ops: &[Op], options: &HardwareOptions) -> Result<EventSpec> {
    ensure!(ops.len() == 2, "AMD IBS samples loads and stores together: use -e mem-ldst, or no -e");
    let (terms, config) = match options.ldlat {
        None | Some(0) => (String::new(), EventConfig::default()),
        Some(ldlat) => {
            ensure!(
                pmu.capability("ldlat") == 1,
                "IBS has no latency threshold on this CPU and kernel: leave out --ldlat"
            );
            ensure!((128..=2048).contains(&ldlat), "--ldlat must be 128 to 2048 with AMD IBS");
            (format!("ldlat={ldlat}"), pmu.with(EventConfig::default(), "ldlat", ldlat.into())?)
        }
    };
    let name = format!("{}/{terms}/", pmu.name).into();
    Ok(EventSpec::new(Ibs, name, sampling(pmu, config, Op::Other, options)))
}

/// Returns the attributes of an event that only counts, and starts enabled.
fn counting(pmu: &Pmu, EventConfig([config, config1, config2]): EventConfig) -> perf_event_attr {
    let mut attr = attributes(pmu.event_type, config);
    (attr.config1, attr.config2) = (config1, config2);
    attr.set_disabled(0);
    // With these, a record of throttling says which thread was running.
    attr.sample_type = perf::PERF_SAMPLE_TID.into();
    attr.set_sample_id_all(1);
    attr
}

/// Returns the attributes of an event that samples, and starts disabled.
fn sampling(pmu: &Pmu, config: EventConfig, op: Op, options: &HardwareOptions) -> perf_event_attr {
    let mut attr = counting(pmu, config);
    attr.set_disabled(1);
    // This stops PEBS from batching, where only a batch's last sample reaches BPF.
    attr.wakeup_events = 1;
    if options.has_fixed_period {
        // This is the highest rate at which a CPU counts slow loads, or else stores or cycles.
        let fastest: u64 = if op == Op::Load { 50_000_000 } else { 3_000_000_000 };
        // IBS takes only multiples of 16.
        attr.sample_period = (fastest / options.frequency.max(1)).next_multiple_of(16);
    } else {
        attr.set_freq(1);
        attr.sample_freq = options.frequency;
    }
    let fields = perf::PERF_SAMPLE_IP
        | perf::PERF_SAMPLE_TID
        | perf::PERF_SAMPLE_ADDR
        | perf::PERF_SAMPLE_DATA_SRC
        | perf::PERF_SAMPLE_WEIGHT
        | perf::PERF_SAMPLE_PHYS_ADDR;
    let stacks = if options.stacks { perf::PERF_SAMPLE_CALLCHAIN } else { 0 };
    attr.sample_type = (fields | stacks).into();
    attr
}

#[cfg(test)]
mod tests;
