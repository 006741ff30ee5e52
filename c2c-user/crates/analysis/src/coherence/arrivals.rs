//! Accesses whose order is unknown, as samples give them. They are taken to arrive independently.

use c2c_model::ByteSet;

use super::{ByteUse, LineTraffic};

/// The samples of one use of a line.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub access: ByteUse,
    pub samples: u64,
    /// How many of the samples waited for the line.
    pub stalled: u64,
}

/// A line's arrivals, sorted by user. Each has its chance of needing a transfer in the line as it
/// is.
pub struct Arrivals(Vec<(Arrival, f64)>);

impl Arrivals {
    pub fn new(all: impl IntoIterator<Item = Arrival>) -> Self {
        let mut arrivals = Self(all.into_iter().map(|arrival| (arrival, 0.0)).collect());
        arrivals.0.sort_by_key(|(arrival, _)| arrival.access.user);
        let chances: Vec<_> = arrivals.chances(ByteSet::ALL).map(|(_, chance)| chance).collect();
        arrivals.0.iter_mut().zip(chances).for_each(|((_, now), chance)| *now = chance);
        arrivals
    }

    /// Returns whether some sample waited for a user that no sample shows.
    pub fn lack_a_user(&self) -> bool {
        self.0.iter().any(|(arrival, chance)| arrival.stalled > 0 && *chance == 0.0)
    }

    /// Returns each arrival on these bytes, with the chance that another user has taken their line
    /// since its own user last had it.
    fn chances(&self, bytes: ByteSet) -> impl Iterator<Item = (&(Arrival, f64), f64)> {
        let is_there = move |(it, _): &&(Arrival, f64)| it.access.bytes.overlaps(bytes);
        let count = move |some: &[(Arrival, f64)]| {
            some.iter().filter(is_there).fold((0.0, 0.0), |(all, writes), (it, _)| {
                let samples = it.samples as f64;
                (all + samples, writes + if it.access.writes { samples } else { 0.0 })
            })
        };
        let (all, writes) = count(&self.0);
        self.0.chunk_by(|a, b| a.0.access.user == b.0.access.user).flat_map(move |own| {
            let (own_all, own_writes) = count(own);
            own.iter().filter(is_there).map(move |entry| {
                let others =
                    if entry.0.access.writes { all - own_all } else { writes - own_writes };
                (entry, others / (own_all + others).max(1.0))
            })
        })
    }
}

impl LineTraffic for Arrivals {
    fn uses(&self) -> impl Iterator<Item = ByteUse> {
        self.0.iter().map(|(arrival, _)| arrival.access)
    }

    fn transfers(&self) -> f64 {
        self.transfers_of(ByteSet::ALL)
    }

    /// Returns how many of the observed stalls would stay. Sample counts are no access rates, so
    /// they can say no more than that.
    fn transfers_of(&self, bytes: ByteSet) -> f64 {
        let explained = self.chances(bytes).filter(|((_, now), _)| *now > 0.0);
        explained.map(|((it, now), then)| it.stalled as f64 * (then / now).min(1.0)).sum()
    }

    fn saw_both(&self, _: ByteSet, _: ByteSet) -> bool {
        true
    }
}
