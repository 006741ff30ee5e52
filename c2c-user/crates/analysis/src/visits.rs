//! Files what a visit's watchpoints saw under its line.

use c2c_model::{Atomicity, Hit, Visit};

use super::ingest::decoded;
use super::proof::Outcome;
use super::spot::Spot;
use super::tally::Who;
use super::window::{self, Contention};
use super::{Profile, long_window};

impl Profile {
    pub(super) fn add_visit(&mut self, visit: &Visit) {
        let Visit { time, pid, code, address, coverage, busyness, .. } = *visit;
        let id = self.processes.line(pid, address, time);
        let short = visit.windows.iter().find(|hits| window::confirms(hits, busyness));
        let long = &visit.long_window;
        let confirming = match short {
            Some(hits) => Some((hits, self.classify(hits))),
            None => long_window::examine(long).map(|contention| (long, contention)),
        };
        let contention = confirming.map(|(_, contention)| contention);
        let outcome = Outcome { time, watched: !visit.windows.is_empty(), coverage, contention };
        self.proof.add(id, self.sites.site(&self.processes, pid, code, time), outcome);
        // Hits in quiet windows are visitors, not parties to the contention.
        for hit in confirming.into_iter().flat_map(|(hits, _)| hits) {
            self.add_hit(id, hit);
        }
    }

    /// A mutex's other fields look like false sharing in a window that lacks its lock word. So
    /// each instruction's distance from its lock is kept from the windows that show both.
    fn classify(&mut self, hits: &[Hit]) -> Contention {
        let mut site = |hit: &Hit| self.sites.site(&self.processes, hit.pid, hit.code, hit.time);
        let guarded = window::guarded(hits).into_iter();
        self.proof.lock_distances.extend(guarded.map(|(hit, distance)| (site(hit), distance)));
        window::classify(hits, |hit| {
            let distance = self.proof.lock_distances.get(&site(hit)).filter(|_| hit.exact)?;
            Some(hit.operand.address.offset_in_line() as i8 + distance)
        })
    }

    fn add_hit(&mut self, id: Spot, hit: &Hit) {
        let Hit { time, pid, tid, cpu, code, operand, exact, .. } = *hit;
        let who = Who { pid, tid, cpu, code };
        let touch = decoded(operand, exact);
        let key = self.key(who, [&hit.stack, &hit.returns], operand.address, touch, time);
        if let Some(next) = hit.leads_to {
            let from =
                (key.site.clone(), self.processes.line(pid, next, time), next.offset_in_line());
            self.proof.predecessors.insert(from, (id, key.offset));
            self.proof.walkers.insert(key.site.clone());
        }
        let record = self.proof.lines.entry(id).or_default();
        record.used_words |= 1 << (key.offset / 8);
        record.lock_words |= u8::from(operand.atomicity == Atomicity::Acquires) << (key.offset / 8);
        self.line(id, pid, operand.address, time).rows.entry(key).or_default().watch_hits += 1;
    }
}
