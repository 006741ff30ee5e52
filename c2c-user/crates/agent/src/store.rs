//! Keeps all that requests can read. A spell is recorded here once it has ended.

use std::cell::{OnceCell, RefCell};
use std::io::{self, Write};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use c2c_report::Report;
use c2c_views::metrics::{self, MetricsFormat};
use c2c_views::{Display, html, pprof};
use tokio::sync::watch;

use crate::duty::Duty;
use crate::metrics::{AgentMetrics, SeriesCaps};
use crate::recent::RecentSpells;
use crate::spell::Spell;

/// The metrics, the latest spell, and the sum of the recent ones.
pub struct SpellStore {
    counters: RefCell<AgentMetrics>,
    recent: RefCell<RecentSpells>,
    /// This is served while no spell stands for the present.
    blank: Report,
    latest: watch::Sender<Option<Rc<Spell>>>,
    /// Each kind of document is made when it is first asked for, and kept until the next spell
    /// ends.
    documents: RefCell<[OnceCell<Bytes>; 3]>,
}

/// A form in which the recent findings are served.
#[derive(Clone, Copy)]
pub enum Document {
    Json,
    Html,
    Pprof,
}

impl SpellStore {
    pub fn new(duty: Duty, caps: SeriesCaps, blank: Report) -> Self {
        Self {
            counters: AgentMetrics::new(duty, caps, Instant::now()).into(),
            recent: RefCell::default(),
            blank,
            latest: watch::Sender::new(None),
            documents: RefCell::default(),
        }
    }

    pub fn record(&self, spell: Spell) {
        let (spell, now) = (Rc::new(spell), Instant::now());
        self.counters.borrow_mut().record(Rc::clone(&spell), now);
        self.recent.borrow_mut().add(&spell.report, now);
        self.documents.take();
        self.latest.send_replace(Some(spell));
    }

    pub fn count_refusal(&self) {
        self.counters.borrow_mut().refused_requests += 1;
    }

    pub fn metrics(&self, dialect: MetricsFormat) -> Bytes {
        let families = self.counters.borrow_mut().families(Instant::now());
        in_memory(|out| metrics::write(&families, dialect, out))
    }

    /// Returns the findings of the last few minutes.
    pub fn document(&self, kind: Document) -> Bytes {
        let write = |report: &Report| {
            in_memory(|out| match kind {
                Document::Json => c2c_snapshot::write(report, out),
                Document::Html => {
                    html::write(report, &Display { no_source: true, ..Display::default() }, out)
                }
                Document::Pprof => pprof::StackProfile::of(report).write(out),
            })
        };
        if self.latest.borrow().as_ref().is_none_or(|spell| Instant::now() >= spell.expires) {
            return write(&self.blank);
        }
        let recent = || write(self.recent.borrow().report().as_ref().unwrap_or(&self.blank));
        self.documents.borrow()[kind as usize].get_or_init(recent).clone()
    }

    /// Waits for `duration`, and returns a profile of that time, scaled up from spells as the
    /// counters are. It starts no spell.
    pub async fn profile(&self, duration: Duration) -> pprof::StackProfile {
        let (mut profile, mut spells) = (pprof::StackProfile::default(), self.latest.subscribe());
        (profile.start, profile.duration) = (Some(SystemTime::now()), duration);
        let (mut from, mut unsampled) = (Instant::now(), duration);
        let end = from + duration;
        while from < end {
            let spell = spells.borrow_and_update().clone();
            _ = tokio::time::timeout_at(end.into(), spells.changed()).await;
            let period = from..Instant::now().min(end);
            if let Some(spell) = spell {
                profile.add(&spell.profile, spell.scale(&period));
                unsampled = unsampled.saturating_sub(spell.stands_for(&period));
            }
            from = period.end;
        }
        let scaled = "Scaled up from the latest short spell of profiling at each moment.";
        profile.comments.push(scaled.into());
        if !unsampled.is_zero() {
            let seconds = unsampled.as_secs_f64();
            profile.comments.push(format!("No spell stands for {seconds:.1} s of it.").into());
        }
        profile
    }
}

/// Returns the bytes that a function writes.
pub fn in_memory(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Bytes {
    let mut bytes = Vec::new();
    // Writing to memory cannot fail.
    let _ = write(&mut bytes);
    bytes.into()
}
