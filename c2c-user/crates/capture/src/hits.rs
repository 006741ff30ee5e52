//! Turns the kernel's records of watchpoint hits into the model's accesses.

use anyhow::Result;
use c2c_ebpf::layout::WatchHit;
use c2c_ebpf::recipe::{Locking, Resolution};
use c2c_model::{
    Address, CodeContext, Cpu, Hit, LineSize, Outcome, Pid, Processes, Tid, Time, Window, Word,
};
use rustc_hash::FxHashMap;

use super::counts::{KernelCounts, instruction, operand};
use super::silent_stores;
use super::window::RawWindow;

/// Converts a window, after making recipes for any code that it met for the first time.
pub fn decode(
    raw: RawWindow,
    words: &[Word],
    line: LineSize,
    counts: &mut KernelCounts,
    known: &Processes,
) -> Result<Window> {
    let RawWindow { armed, closed, traps } = raw;
    let met_new_code = traps.iter().any(|trap| trap.key.operand.resolution == Resolution::EARLY);
    if met_new_code {
        counts.recipes.learn()?;
    }
    let on = |word| traps.iter().filter(|trap| line.word_of(Address(trap.word)) == word).count();
    Ok(Window {
        armed,
        closed,
        traps: words.iter().map(|word| (*word, on(*word) as u32)).collect(),
        met_new_code,
        hits: hits(&traps, counts, known)?,
    })
}

fn hits(raw: &[WatchHit], counts: &mut KernelCounts, known: &Processes) -> Result<Vec<Hit>> {
    if raw.iter().any(|hit| hit.key.stack != 0) {
        counts.stacks.fetch_walked()?;
    }
    if raw.iter().any(|hit| hit.key.copy != 0) {
        counts.stacks.unwind(known);
    }
    // A wide or unaligned access trips several watchpoints at once, and counts for the first that
    // it tripped.
    let mut first_words = FxHashMap::default();
    let counts_once = |hit: &&WatchHit| {
        let access = (hit.key.tid, hit.key.ip, hit.key.address);
        hit.key.operand.resolution != Resolution::ADDRESS
            || *first_words.entry(access).or_insert(hit.word) == hit.word
    };
    let with_value = |record: &WatchHit| {
        Some((hit(record, counts)?, (record.key.operand.effects.written(), record.value)))
    };
    let (mut hits, values): (Vec<_>, Vec<_>) =
        raw.iter().filter(counts_once).filter_map(with_value).unzip();
    silent_stores::mark(&mut hits, &values);
    Ok(hits)
}

/// Converts one hit. Returns `None` if the accessing instruction is unknown.
fn hit(&WatchHit { time, word, mut key, .. }: &WatchHit, counts: &KernelCounts) -> Option<Hit> {
    let resolution = key.operand.resolution;
    if resolution == Resolution::EARLY {
        key.operand = counts.recipes.operand(key.address)?;
    }
    let size = u64::from(key.operand.size);
    let on_word = key.address < word + 8 && key.address.saturating_add(size) > word;
    if size == 0 || resolution == Resolution::ADDRESS && !on_word {
        // It was a call through the word, or the like, and the instruction is unknown.
        return None;
    }
    let addressed = resolution == Resolution::ADDRESS;
    let outcome = match key.operand.effects {
        effects if effects.locking() == Locking::Exclusive => Outcome::Failed,
        effects if effects.probes() => Outcome::Unused,
        _ => Outcome::Unknown,
    };
    Some(Hit {
        time: Time(time),
        pid: Pid(key.pid),
        tid: Tid(key.tid),
        cpu: Cpu(key.cpu),
        code: instruction(&key),
        stack: counts.stacks.walked(&key),
        returns: counts.stacks.returns(&key),
        operand: operand(if addressed { key.address } else { word }, key.operand),
        // A whole word is all that can be told without an address, and is right if it is aligned.
        exact: addressed || size == 8 && resolution != Resolution::EARLY,
        leads_to: (resolution == Resolution::CHASE).then_some(Address(key.address)),
        context: CodeContext {
            straight_bytes: key.operand.straight_bytes,
            outcome,
            sweeps: key.operand.effects.sweeps(),
        },
    })
}
