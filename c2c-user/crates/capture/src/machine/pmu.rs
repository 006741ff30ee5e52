//! Finds the performance monitoring units (PMUs) that sample memory accesses, in sysfs.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use c2c_model::SampleSource::{self, Ibs, Pebs};
use c2c_model::{Cpu, Text};

/// A PMU that can sample memory accesses, with what sysfs says about how to encode its events.
#[derive(Clone, Debug, PartialEq)]
pub struct Pmu {
    pub name: Text,
    pub source: SampleSource,
    /// The value for `perf_event_attr.type`.
    pub event_type: u32,
    /// The PMU's CPUs. This is set on a hybrid processor, where each kind of core has its own PMU.
    pub cpus: Option<Vec<Cpu>>,
    formats: SysfsFiles,
    events: SysfsFiles,
    capabilities: SysfsFiles,
}

/// The contents of a sysfs directory's files, by name.
type SysfsFiles = BTreeMap<String, String>;

/// The words `config`, `config1` and `config2` of an event's attributes, which select the event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventConfig(pub [u64; 3]);

/// Returns the usable PMUs under `sysfs_root`, normally `/sys`, in order of name.
pub fn discover(sysfs_root: &Path) -> Vec<Pmu> {
    let entries = fs::read_dir(sysfs_root.join("bus/event_source/devices"));
    let directories = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    let mut pmus: Vec<_> = directories.filter_map(|directory| Pmu::read(&directory)).collect();
    pmus.sort_by(|a, b| a.name.cmp(&b.name));
    pmus
}

impl Pmu {
    fn read(directory: &Path) -> Option<Self> {
        let name = directory.file_name()?.to_str()?;
        let source = match name {
            "ibs_op" => Ibs,
            _ if directory.join("events/mem-loads").exists() => Pebs,
            _ => return None,
        };
        let pmu = Self {
            name: name.into(),
            source,
            event_type: fs::read_to_string(directory.join("type")).ok()?.trim().parse().ok()?,
            cpus: super::files::cpu_list(directory.join("cpus")),
            formats: files(&directory.join("format")),
            events: files(&directory.join("events")),
            capabilities: files(&directory.join("caps")),
        };
        // A hybrid CPU with all cores of one kind turned off still lists their PMU.
        let has_cpus = pmu.cpus.as_ref().is_none_or(|cpus| !cpus.is_empty());
        // A guest can list the events and still lack the precision that carries their addresses.
        (has_cpus && (source == Ibs || pmu.capability("max_precise") >= 2)).then_some(pmu)
    }

    pub fn has_event(&self, name: &str) -> bool {
        self.events.contains_key(name)
    }

    /// Returns a number from `caps/`, or 0 if it is absent.
    pub fn capability(&self, name: &str) -> u32 {
        self.capabilities.get(name).and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    /// Encodes a named event, whose file holds terms such as `event=0xcd,umask=0x1,ldlat=3`.
    pub fn event(&self, name: &str) -> Result<EventConfig> {
        let terms =
            self.events.get(name).with_context(|| format!("{} has no {name} event", self.name))?;
        terms.split(',').try_fold(EventConfig::default(), |config, term| {
            let (field, value) = term.split_once('=').unwrap_or((term, "1"));
            let value = match value.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16),
                None => value.parse(),
            };
            self.with(config, field, value.with_context(|| format!("cannot read {term:?}"))?)
        })
    }

    /// Replaces one field of `config`.
    pub fn with(&self, mut config: EventConfig, field: &str, value: u64) -> Result<EventConfig> {
        let (word, mask) = (self.formats.get(field).and_then(|format| parse_format(format)))
            .with_context(|| format!("{} does not say how to encode {field}", self.name))?;
        let mut rest = value;
        for bit in (0..64).filter(|bit| mask >> bit & 1 == 1) {
            config.0[word] = config.0[word] & !(1 << bit) | (rest & 1) << bit;
            rest >>= 1;
        }
        ensure!(rest == 0, "{field}={value} is too large for {}", self.name);
        Ok(config)
    }
}

/// Returns the index of the word, and the mask, that a format such as `config:8-15,40-47` names.
fn parse_format(format: &str) -> Option<(usize, u64)> {
    let (word, ranges) = format.split_once(':')?;
    let word = ["config", "config1", "config2"].iter().position(|name| *name == word)?;
    let bits = Cpu::parse_list(ranges)?;
    let mask = bits.iter().try_fold(0, |mask, bit| Some(mask | 1u64.checked_shl(bit.0.into())?));
    Some((word, mask?))
}

fn files(directory: &Path) -> SysfsFiles {
    let read = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path()).ok()?;
        Some((entry.file_name().into_string().ok()?, text.trim().to_owned()))
    };
    fs::read_dir(directory).into_iter().flatten().flatten().filter_map(read).collect()
}
