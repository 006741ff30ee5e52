//! All that requests can read. A spell is posted here once it has ended.

use std::cell::{OnceCell, RefCell};
use std::io::{self, Write};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use c2c_report::Report;
use c2c_views::metrics::{self, Dialect};
use c2c_views::{Display, html, pprof};
use tokio::sync::watch;

use super::duty::Duty;
use super::ledger::{Ledger, SeriesCaps};
use super::recent::Recent;
use super::spell::Spell;

pub struct Board {
    ledger: RefCell<Ledger>,
    recent: RefCell<Recent>,
    /// For while no spell stands for the present.
    blank: Report,
    latest: watch::Sender<Option<Rc<Spell>>>,
    /// One for each form, made when it is first asked for after a spell.
    documents: RefCell<[OnceCell<Bytes>; 3]>,
}

#[derive(Clone, Copy)]
pub enum Form {
    Json,
    Html,
    Pprof,
}

impl Board {
    pub fn new(duty: Duty, caps: SeriesCaps, blank: Report) -> Self {
        Self {
            ledger: Ledger::new(duty, caps, Instant::now()).into(),
            recent: RefCell::default(),
            blank,
            latest: watch::Sender::new(None),
            documents: RefCell::default(),
        }
    }

    pub fn post(&self, spell: Spell) {
        let (spell, now) = (Rc::new(spell), Instant::now());
        self.ledger.borrow_mut().post(Rc::clone(&spell), now);
        self.recent.borrow_mut().add(&spell.found.report, now);
        self.documents.take();
        self.latest.send_replace(Some(spell));
    }

    pub fn count_refusal(&self) {
        self.ledger.borrow_mut().refused_requests += 1;
    }

    pub fn metrics(&self, dialect: Dialect) -> Bytes {
        let families = self.ledger.borrow_mut().metrics(Instant::now());
        in_memory(|out| metrics::write(&families, dialect, out))
    }

    /// The last few minutes.
    pub fn document(&self, form: Form) -> Bytes {
        let write = |report: &Report| {
            in_memory(|out| match form {
                Form::Json => c2c_snapshot::write(report, out),
                Form::Html => {
                    html::write(report, &Display { no_source: true, ..Display::default() }, out)
                }
                Form::Pprof => pprof::Profile::of(report).write(out),
            })
        };
        if self.latest.borrow().as_ref().is_none_or(|spell| Instant::now() >= spell.term.end) {
            return write(&self.blank);
        }
        let recent = || write(self.recent.borrow().report().as_ref().unwrap_or(&self.blank));
        self.documents.borrow()[form as usize].get_or_init(recent).clone()
    }

    /// Of the time from now on, as the counters have it. It starts no spell.
    pub async fn profile(&self, duration: Duration) -> pprof::Profile {
        let (mut profile, mut spells) = (pprof::Profile::default(), self.latest.subscribe());
        (profile.start, profile.duration) = (Some(SystemTime::now()), duration);
        let (mut from, mut unsampled) = (Instant::now(), duration);
        let end = from + duration;
        while from < end {
            let spell = spells.borrow_and_update().clone();
            _ = tokio::time::timeout_at(end.into(), spells.changed()).await;
            let stretch = from..Instant::now().min(end);
            if let Some(spell) = spell {
                profile.add(&spell.found.profile, spell.scale(&stretch));
                unsampled = unsampled.saturating_sub(spell.stands_for(&stretch));
            }
            from = stretch.end;
        }
        profile
            .comments
            .push("Scaled up from the latest short spell of profiling at each moment.".into());
        if !unsampled.is_zero() {
            let seconds = unsampled.as_secs_f64();
            profile.comments.push(format!("No spell stands for {seconds:.1} s of it.").into());
        }
        profile
    }
}

pub fn in_memory(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Bytes {
    let mut bytes = Vec::new();
    // Writing to memory cannot fail.
    let _ = write(&mut bytes);
    bytes.into()
}
