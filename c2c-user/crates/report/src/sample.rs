//! Made-up reports for tests.

#![allow(clippy::unwrap_used, reason = "only tests use this")]

use c2c_model::{
    AccessKind, Address, Counters, Cpu, Distance, Estimate, EvidenceCounts, Latencies, Pid,
    PlacedField, SampleSource, Samples, Text, Tid, Verdict,
};

use crate::spelling::{parse_field, parse_objects};
use crate::{
    Access, Blame, Executable, Finding, Frame, HardwareAccess, Line, Report, Storage, Thread,
};

pub const PROGRAM: &str = "/opt/server";

/// Returns a run of two seconds with two busy threads, and no finding.
pub fn healthy() -> Report {
    let name = |id| Some(format!("worker-{id}").into());
    let thread = |id: u32| Thread { pid: Pid(70), tid: Tid(71 + id), name: name(id) };
    let samples =
        Samples { total: 4000, on_lines: 3000, not_admitted: 988, unresolved: 12, lost: 0 };
    Report {
        target: "server (pid 70)".into(),
        sources: vec![SampleSource::Timer, SampleSource::Watchpoint],
        duration_s: 2.0,
        samples,
        busy_cpus: Some(2.0),
        executables: vec![executable(PROGRAM, 4000, 3900)],
        threads: vec![thread(0), thread(1)],
        ..Report::default()
    }
}

/// Returns a run as a perf.data file gives it, with hardware counts and no shares of time.
pub fn recording() -> Report {
    let uses = ["Config.mask@lookup", "Config.last_used@touch"];
    let mut run = healthy().with(Verdict::FalseSharing, 10.0, "config", &uses);
    let loads =
        Counters { records: 200, loads: 200, lcl_hitm: 150, ld_l1hit: 50, ..Counters::default() };
    let stores = Counters { records: 200, stores: 200, st_l1miss: 200, ..Counters::default() };
    let mut total = Counters::default();
    for (access, counters) in run.lines[0].accesses.iter_mut().zip([loads, stores]) {
        total += &counters;
        let cycles = Latencies { lcl_hitm: counters.lcl_hitm * 110, ..Latencies::default() };
        let hardware = HardwareAccess { counters: counters.into(), cycles, physical: [].into() };
        access.hardware = Some(Box::new(hardware));
        access.watch_hits = 0;
    }
    let evidence = EvidenceCounts { transfers: 150, ..EvidenceCounts::default() };
    let (line, finding) = (&mut run.lines[0], &mut run.findings[0]);
    (line.hardware, line.time_percent, line.evidence) = (Some(total.clone()), None, evidence);
    (finding.time_percent, finding.worst_thread_percent, finding.false_percent) =
        (None, None, None);
    (finding.waste_percent, finding.transfers_per_second) = (None, None);
    (finding.evidence, finding.executables) = (evidence, Vec::new());
    Report {
        target: "perf.data".into(),
        sources: vec![SampleSource::Pebs],
        hardware: Some(total),
        busy_cpus: None,
        executables: Vec::new(),
        ..run
    }
}

pub fn executable(path: &str, samples: u64, parallel_samples: u64) -> Executable {
    Executable { path: path.into(), samples, parallel_samples, ..Executable::default() }
}

/// Returns a run with two of the C library's mutexes in one line of the heap. `caller` takes them.
pub fn in_a_lock(caller: &str) -> Report {
    let uses = ["@___pthread_mutex_lock", "@__GI___pthread_mutex_unlock_usercnt"];
    let mut run = healthy().with(Verdict::FalseSharing, 60.0, "", &uses);
    let frame =
        Frame { address: Address(0x401300), symbol: Some(caller.into()), ..Frame::default() };
    (run.lines[0].storage, run.findings[0].id) = (Storage::Heap, None);
    for access in &mut run.lines[0].accesses {
        access.object_file = Some("libc.so.6".into());
        access.callers = (!caller.is_empty()).then(|| [frame.clone()].into());
    }
    crate::identity::add_ids(&mut run);
    run
}

impl Report {
    /// Adds a finding of one line, in which a thread for each `field@function` has a word.
    /// A mixed finding is a quarter false.
    pub fn with(mut self, verdict: Verdict, percent: f64, object: &str, uses: &[&str]) -> Self {
        let named = |name: &str| (!name.is_empty()).then(|| Text::from(name));
        let objects = parse_objects(named(object).as_deref());
        let samples = percent / 100.0 * self.samples.total as f64;
        let access = |(index, text): (u8, &&str)| {
            let (field, function) = text.split_once('@').unwrap();
            Access {
                offset: if verdict == Verdict::TrueSharing { 0 } else { index * 8 },
                size: Some(8),
                kind: Some(if index == 0 { AccessKind::Load } else { AccessKind::Store }),
                pid: Some(Pid(70)),
                tid: Some(Tid(71 + u32::from(index))),
                cpu: Some(Cpu(index.into())),
                field: named(field).map(|_| parse_field(field, &objects)),
                symbol: named(function),
                source: named(function).map(|_| format!("server.c:{}", 12 + index * 9).into()),
                code_address: Some(Address(0x401200 + 0x40 * u64::from(index))),
                object_file: Some(PROGRAM.into()),
                samples: samples as u64 / uses.len() as u64,
                watch_hits: 300,
                ..Access::default()
            }
        };
        let accesses = Vec::from_iter((0..).zip(uses).map(access));
        let field =
            |a: &Access| Some(PlacedField { offset: a.offset, size: 8, name: a.field.clone()? });
        let mut fields: Vec<_> = accesses.iter().filter_map(field).collect();
        fields.dedup();
        let address = Address(0x404380 + 0x80 * self.lines.len() as u64);
        let confirmed_windows = if verdict == Verdict::Unconfirmed { 0 } else { 20 };
        let evidence = EvidenceCounts {
            timer_samples: samples as u64,
            windows: confirmed_windows,
            confirmed_windows,
            transfers: 0,
        };
        self.lines.push(Line {
            address,
            verdict: Some(verdict),
            finding: Some(self.findings.len()),
            time_percent: Some(percent),
            objects: objects.clone(),
            storage: Storage::Global,
            fields,
            evidence,
            accesses,
            ..Line::default()
        });
        let is_priced = verdict != Verdict::Unconfirmed;
        let waste = Estimate { low: percent * 0.6, estimate: percent, high: percent * 1.4 };
        self.findings.push(Finding {
            verdict,
            waste_percent: is_priced.then_some(waste),
            transfers_per_second: is_priced.then_some(percent * 2e5),
            distance: is_priced.then_some(Distance::SameCache),
            time_percent: Some(percent),
            worst_thread_percent: Some((percent * 1.5).min(100.0)),
            false_percent: Some(match verdict {
                Verdict::FalseSharing => percent,
                Verdict::Mixed => percent / 4.0,
                Verdict::TrueSharing | Verdict::Unconfirmed => 0.0,
            }),
            objects,
            lines: vec![address],
            line_count: 1,
            advice: (verdict == Verdict::FalseSharing)
                .then(|| "Give each field a line of its own.".into()),
            evidence,
            executables: vec![Blame { path: PROGRAM.into(), samples, false_samples: None }],
            ..Finding::default()
        });
        crate::identity::add_ids(&mut self);
        self
    }
}
