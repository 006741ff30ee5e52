//! Merges the notes of runs, and their reasons for blindness. More runs make up for a lack of
//! samples, but for no other limit.

use c2c_model::Text;
use c2c_report::caveats::{self, Blindness};
use c2c_report::{Merged, Remark, Report};

const MAX_NOTES: usize = 12;
/// With more of its samples from blind runs, a sum is blind too.
const MAX_BLIND: f64 = 0.1;

/// Adds a run's notes to the sum. Returns whether the run was blind in a way that its own figures
/// do not allow for yet.
pub fn add(sum: &mut Merged, run: &Report) -> bool {
    if let Some(merged) = &run.merged {
        merged.notes.iter().for_each(|note| add_note(sum, note));
        merged.blind.iter().for_each(|why| add_blind(sum, why, merged.blind_samples));
        return false;
    }
    let remark = |text: Text| Remark { runs: 1, text };
    let on_amount = Vec::from_iter(caveats::on_amount(run));
    let notes = run.notes.iter().filter(|note| !on_amount.contains(note));
    notes.for_each(|note| add_note(sum, &remark(note.clone())));
    let why = match caveats::blindness(run) {
        None | Some((Blindness::Idle | Blindness::Serial, _)) => return false,
        Some((Blindness::NoAddresses | Blindness::Other, why)) => why,
    };
    add_blind(sum, &remark(why), run.samples.total);
    true
}

/// Gives the sum its notes, and says whether it is blind.
pub fn finish(sum: &mut Report, merged: Merged) {
    let all = merged.all.runs;
    let in_words = |Remark { runs, text }: &Remark| {
        let holds_for_all = all == 1 || *runs == all && !text.split(' ').any(is_figure);
        if holds_for_all { text.clone() } else { format!("In {runs} of {all} runs: {text}").into() }
    };
    sum.notes = merged.notes.iter().map(in_words).collect();
    sum.blind = caveats::blindness(sum).map(|(_, why)| why);
    if let Some(why) = &merged.blind {
        let is_much = merged.blind_samples as f64 > MAX_BLIND * sum.samples.total as f64;
        match is_much || why.runs == all {
            true => sum.blind = Some(in_words(why)),
            false => sum.notes.push(format!("Blind runs clear nothing. {}", in_words(why)).into()),
        }
    }
    if sum.blind.is_none() {
        sum.notes.extend(Vec::from_iter(caveats::on_amount(sum)));
    }
    sum.merged = Some(merged);
}

fn add_blind(sum: &mut Merged, why: &Remark, samples: u64) {
    let known = sum.blind.get_or_insert_with(|| Remark { runs: 0, text: why.text.clone() });
    known.runs = known.runs.saturating_add(why.runs);
    sum.blind_samples = sum.blind_samples.saturating_add(samples);
}

/// Adds a note. Notes that differ only in their figures count as one.
fn add_note(sum: &mut Merged, note: &Remark) {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(' ').filter(|word| !is_figure(word))
    }
    let has_room = sum.notes.len() < MAX_NOTES;
    match sum.notes.iter_mut().find(|known| words(&known.text).eq(words(&note.text))) {
        Some(known) => known.runs = known.runs.saturating_add(note.runs).min(sum.all.runs),
        None => sum.notes.extend(has_room.then(|| note.clone())),
    }
}

fn is_figure(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_digit())
}
