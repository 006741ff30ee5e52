//! Makes the first pass over a recording, which reads everything but its samples.

use anyhow::{Result, ensure};
use c2c_model::{Address, Event, RunOrigin, Text, Time, UNCHECKED_ON_ARM};
use c2c_perf_record::{Fields, PerfRecord};
use indicatif::ProgressBar;
use perf_event_open_sys::bindings as perf;
use rustc_hash::FxHashMap;

use super::attr::Attrs;
use super::features::Features;
use super::perf_file::PerfFile;
use super::records::{Integrity, Segment, kind};
use super::sideband::{KERNEL, SidebandEvents};

/// Process events are kept in memory, at about 250 bytes each.
const MAX_EVENTS: usize = 3_000_000;

/// All that a recording says apart from its samples: its events, machine, losses and damage.
#[derive(Default)]
pub struct Metadata {
    pub attrs: Attrs,
    pub features: Features,
    pub segments: Vec<Segment>,
    sideband: SidebandEvents,
    integrity: Integrity,
    has_aux_trace: bool,
    /// The number of throttles by event id. Each CPU has ids of its own.
    throttles: FxHashMap<u64, u64>,
    /// perf may report one loss both ways: as it happens, and in each event's total at the end.
    lost: [u64; 2],
    unreadable: u64,
}

impl Metadata {
    /// Makes the first pass. It also returns the process events, in time order.
    pub fn read(perf_file: &PerfFile, progress: &ProgressBar) -> Result<(Self, Vec<Event>)> {
        let (attrs, features) = (perf_file.attrs.clone(), perf_file.features.clone());
        let mut metadata = Self { attrs, features, ..Self::default() };
        let (integrity, segments) = perf_file.find_segments(progress, |record| {
            if record.kind != perf::PERF_RECORD_SAMPLE && metadata.add(record).is_none() {
                metadata.unreadable += 1;
            }
        })?;
        ensure!(
            metadata.sideband.len() <= MAX_EVENTS,
            "it has over {MAX_EVENTS} records of processes and mappings, which is the limit. \
             Record for less time, or with -p"
        );
        metadata.integrity =
            integrity.max(if perf_file.is_cut_off { Integrity::CutOff } else { Integrity::Whole });
        metadata.segments = segments;
        metadata.attrs.name_all(&metadata.features.event_names);
        metadata.sideband.kernel.sort_by_key(|range| range.start);
        let events = metadata.sideband.take_events(&metadata.features.build_ids);
        Ok((metadata, events))
    }

    fn add(&mut self, record: PerfRecord) -> Option<()> {
        const NAME_UPDATE: u64 = 2;
        const DROPPED_BY_FILTER: u16 = 1 << 15;
        let mut body = record.body;
        match record.kind {
            perf::PERF_RECORD_LOST => {
                self.lost[0] = self.lost[0].saturating_add(record.lost()?);
            }
            perf::PERF_RECORD_LOST_SAMPLES if record.misc & DROPPED_BY_FILTER == 0 => {
                self.lost[1] = self.lost[1].saturating_add(body.u64()?);
            }
            perf::PERF_RECORD_THROTTLE if self.throttles.len() < MAX_EVENTS => {
                let (_time, id) = (body.u64()?, body.u64()?);
                *self.throttles.entry(id).or_default() += 1;
            }
            kind::ATTR => {
                let attr_bytes = { body }.u64()? >> 32;
                self.attrs.add(Fields(body.bytes(attr_bytes)?), body)?;
            }
            kind::BUILD_ID => self.features.add_build_id(record.misc, body)?,
            kind::FEATURE => self.features.add(body.u64()?, body),
            kind::EVENT_UPDATE if body.u64()? == NAME_UPDATE => {
                self.attrs.name_one(body.u64()?, body.rest_as_text().into());
            }
            kind::AUXTRACE => self.has_aux_trace = true,
            _ if self.sideband.len() > MAX_EVENTS => {}
            _ => self.sideband.add(record, self.attrs.time_of(body).unwrap_or(Time(0)))?,
        }
        Some(())
    }

    pub fn most_throttles(&self) -> u64 {
        self.throttles.values().copied().max().unwrap_or(0)
    }

    pub fn lost(&self) -> u64 {
        // The cap keeps a damaged count from overflowing the sums that it goes into.
        self.lost[0].max(self.lost[1]).min(1 << 48)
    }

    /// Returns whether an address is in the kernel's image or in one of its modules.
    pub fn kernel_maps(&self, address: Address) -> bool {
        let kernel = &self.sideband.kernel;
        let below = kernel.partition_point(|range| range.start <= address).checked_sub(1);
        below.and_then(|index| kernel.get(index)).is_some_and(|range| range.contains(&address))
    }

    pub fn origin(&self) -> RunOrigin {
        let listed = || self.features.build_ids.get(KERNEL).cloned();
        RunOrigin::Recording {
            kernel_build_id: self.sideband.kernel_build_id.clone().or_else(listed),
            kernel_anchor: self.sideband.kernel_anchor.clone(),
        }
    }

    /// Describes any damage, for the user. `unreadable_samples` is the count from a later pass.
    pub fn damage(&self, unreadable_samples: u64) -> Option<String> {
        let unreadable = self.unreadable + unreadable_samples;
        let what = match self.integrity {
            Integrity::Damaged => "is damaged part of the way through".into(),
            Integrity::CutOff => "is cut off".into(),
            Integrity::Whole if unreadable > 0 => format!("has {unreadable} damaged records"),
            Integrity::Whole => return None,
        };
        Some(format!("The recording {what}, so only what could be read is counted."))
    }

    pub fn notes(&self, unreadable_samples: u64) -> Vec<Text> {
        let unchecked = self.features.is_arm.then(|| UNCHECKED_ON_ARM.into());
        self.damage(unreadable_samples).into_iter().chain(unchecked).map(Text::from).collect()
    }

    pub fn why_no_memory_samples(&self, unreadable_samples: u64) -> String {
        let cure = if self.has_aux_trace && self.features.is_arm {
            "Arm SPE data must be decoded first: perf inject --itrace=M --strip -i FILE -o DECODED"
        } else {
            "Record them with `perf c2c record -- COMMAND`, or `c2c-live record -- COMMAND`"
        };
        let damage = self.damage(unreadable_samples).map(|damage| damage + " ").unwrap_or_default();
        format!("it holds no memory samples. {damage}{cure}")
    }
}
