//! Plans the hardware's memory-sampling events. Nothing is opened here.

use anyhow::{Result, bail, ensure};
use c2c_ebpf::class::Op;
use c2c_model::{Cpu, SampleSource, Text};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use crate::machine::pmu::{Config, Family, Pmu};

/// perf's threshold, in cycles.
const DEFAULT_LDLAT: u16 = 30;

#[derive(Clone, Debug, Default)]
pub struct HardwareOptions {
    pub frequency: u64,
    pub ldlat: Option<u16>,
    /// The names of `perf c2c record -e`. Empty for loads and stores.
    pub events: Vec<String>,
    pub user_only: bool,
    pub kernel_only: bool,
    pub stacks: bool,
    /// One event with a frequency restarts the scheduler's tick on every `nohz_full` CPU.
    pub has_fixed_period: bool,
}

#[derive(Clone)]
pub struct Plan {
    pub source: SampleSource,
    pub events: Vec<HardwareEvent>,
}

/// To be opened on each of its CPUs, and enabled once it has its BPF program.
#[derive(Clone)]
pub struct HardwareEvent {
    /// In perf's notation.
    pub name: Text,
    /// `None` for every CPU.
    pub cpus: Option<Vec<Cpu>>,
    pub attr: perf_event_attr,
    /// An event that must lead this one's group. It starts enabled, and takes no program.
    pub leader: Option<perf_event_attr>,
    pub op: Op,
}

/// `None` if this machine has no PMU that samples memory accesses.
pub fn plan(pmus: &[Pmu], options: &HardwareOptions) -> Result<Option<Plan>> {
    let ops = wanted_ops(&options.events)?;
    let Some(first) = pmus.first() else { return Ok(None) };
    Ok(Some(match first.family {
        Family::Ibs => Plan { source: SampleSource::Ibs, events: vec![ibs(first, &ops, options)?] },
        Family::Pebs => {
            let each = pmus.iter().flat_map(|pmu| ops.iter().map(|op| pebs(pmu, *op, options)));
            Plan { source: SampleSource::Pebs, events: each.collect::<Result<_>>()? }
        }
    }))
}

/// Refuses an `-e` or an `--ldlat` that means nothing, or without which there would be a plan.
pub fn check_flags(pmus: &[Pmu], options: &HardwareOptions) -> Result<()> {
    wanted_ops(&options.events)?;
    let without_them = HardwareOptions { ldlat: None, events: Vec::new(), ..options.clone() };
    plan(pmus, &without_them).map_or(Ok(()), |_| plan(pmus, options).map(drop))
}

/// The names that `-e` takes on this machine.
pub fn event_names(pmus: &[Pmu]) -> &'static [&'static str] {
    match pmus.first().map(|pmu| pmu.family) {
        Some(Family::Pebs) => &["ldlat-loads", "ldlat-stores"],
        Some(Family::Ibs) => &["mem-ldst"],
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

fn pebs(pmu: &Pmu, op: Op, options: &HardwareOptions) -> Result<HardwareEvent> {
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
    Ok(HardwareEvent { name, cpus: pmu.cpus.clone(), attr, leader, op })
}

/// IBS refuses every `exclude_*` bit, so user and kernel mode are left to the BPF program.
fn ibs(pmu: &Pmu, ops: &[Op], options: &HardwareOptions) -> Result<HardwareEvent> {
    ensure!(ops.len() == 2, "AMD IBS samples loads and stores together: use -e mem-ldst, or no -e");
    let (terms, config) = match options.ldlat {
        None | Some(0) => (String::new(), Config::default()),
        Some(ldlat) => {
            ensure!(
                pmu.capability("ldlat") == 1,
                "IBS has no latency threshold on this CPU and kernel: leave out --ldlat"
            );
            ensure!((128..=2048).contains(&ldlat), "--ldlat must be 128 to 2048 with AMD IBS");
            (format!("ldlat={ldlat}"), pmu.with(Config::default(), "ldlat", ldlat.into())?)
        }
    };
    Ok(HardwareEvent {
        name: format!("{}/{terms}/", pmu.name).into(),
        cpus: None,
        attr: sampling(pmu, config, Op::Other, options),
        leader: None,
        op: Op::Other,
    })
}

fn counting(pmu: &Pmu, Config([config, config1, config2]): Config) -> perf_event_attr {
    let size = size_of::<perf_event_attr>() as u32;
    let mut attr = perf_event_attr { type_: pmu.event_type, size, config, ..Default::default() };
    attr.config1 = config1;
    attr.config2 = config2;
    // So that a record of throttling says who was running.
    attr.sample_type = perf::PERF_SAMPLE_TID.into();
    attr.set_sample_id_all(1);
    attr
}

fn sampling(pmu: &Pmu, config: Config, op: Op, options: &HardwareOptions) -> perf_event_attr {
    let mut attr = counting(pmu, config);
    attr.set_disabled(1);
    // This stops PEBS from batching, where only a batch's last sample reaches BPF.
    attr.wakeup_events = 1;
    if options.has_fixed_period {
        // The most that a CPU counts in a second: slow loads, or else stores or cycles.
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
