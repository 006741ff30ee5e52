//! What to do about a finding, in the terms of its pattern and its language.

mod pattern;
#[cfg(test)]
mod tests;

use c2c_model::{Language, Text, Verdict};
use pattern::{Neighbours, Spots};

use crate::{Line, Storage};

const CONFIRM: &str = "To confirm it, profile for longer, with watchpoints on and no debugger attached, \
    while its threads run on different CPUs. Or pad it, and compare the two runs with `c2c-live diff`.";

/// Advice for a finding's lines, which come worst first.
pub fn advise(verdict: Verdict, lines: &[&Line]) -> Option<Text> {
    let line = lines.first()?;
    let spots = Spots::of(line);
    let advice = match verdict {
        Verdict::FalseSharing => separate(line, &spots),
        Verdict::TrueSharing => format!("Padding will not help: {}", share_less(line, &spots)),
        Verdict::Mixed => format!(
            "{} Padding will not help with the rest: {}",
            separate(line, &spots),
            share_less(line, &spots)
        ),
        Verdict::Unconfirmed => CONFIRM.into(),
    };
    Some(advice.into())
}

fn separate(line: &Line, spots: &Spots) -> String {
    let typed = line.object.as_ref().map(|object| format!("`{object}`"));
    let or = |unnamed: &str| typed.clone().unwrap_or_else(|| unnamed.into());
    let (field, whole) = (pad_field(line), pad_type(line));
    match spots.neighbours(line) {
        Some(Neighbours::Elements) => {
            let array = if line.storage == Storage::Global {
                or("the array")
            } else {
                typed.map_or("the array".into(), |name| format!("the array of {name}"))
            };
            format!(
                "Each thread uses its own element of {array}, but several fit in one cache line. Pad each element to 64 bytes: {whole}."
            )
        }
        Some(Neighbours::Interleaved) => {
            format!(
                "Threads take turns along {}, so each cache line holds several threads' elements. Give each thread a contiguous part, or a copy of its own. Or pad each element to 64 bytes: {whole}.",
                or("an array")
            )
        }
        Some(Neighbours::Count(data)) => {
            format!(
                "The reference count, which each copy of the pointer writes, is beside {data}. Align {} to 64 bytes, which leaves the count a line of its own: {whole}.",
                or("the shared value")
            )
        }
        Some(Neighbours::Allocations) => {
            format!(
                "Separate allocations of {} landed in one cache line. Align each allocation to 64 bytes: {whole}.",
                or("small objects")
            )
        }
        Some(Neighbours::Slots) => {
            format!(
                "Each thread uses its own slot, next to another's. Pad each array element, or align each allocation, to 64 bytes: {whole}."
            )
        }
        Some(Neighbours::Variables(written, other)) => {
            format!(
                "The linker placed {written} and {other}, of separate variables, side by side. Give each its own cache line: {whole}."
            )
        }
        Some(Neighbours::Writers(first, second)) => {
            format!(
                "Give {second} its own cache line, away from {first}, which another thread writes: {field}."
            )
        }
        Some(Neighbours::ReadMostly(written, read)) => {
            format!(
                "Move {written}, which is written, onto a cache line of its own, away from {read}, which is mostly read: {field}."
            )
        }
        None => format!("Keep the bytes that different threads use 64 bytes apart: {field}."),
    }
}

fn pad_field(line: &Line) -> &'static str {
    match line.language {
        _ if line.storage == Storage::Kernel => "mark it ____cacheline_aligned_in_smp",
        Some(Language::C) if line.storage == Storage::Heap => {
            "declare it _Alignas(64), as well as the field after it, and allocate with aligned_alloc(64, ..)"
        }
        Some(Language::C) => "declare it _Alignas(64), as well as the field after it",
        Some(Language::Cpp) => "declare it alignas(64), as well as the member after it",
        Some(Language::Rust) => {
            "wrap it in crossbeam's CachePadded, or a #[repr(align(64))] struct"
        }
        Some(Language::Go) => "put a `_ [64]byte` field on each side of it",
        Some(Language::Java) => "mark it @Contended and run with -XX:-RestrictContended",
        None => "align it to 64 bytes, or put 64 bytes of padding on each side",
    }
}

fn pad_type(line: &Line) -> &'static str {
    match line.language {
        _ if line.storage == Storage::Kernel => "use per-CPU data, or ____cacheline_aligned_in_smp",
        Some(Language::C) if line.storage == Storage::Heap => {
            "use a struct whose first field is _Alignas(64), from aligned_alloc(64, ..)"
        }
        Some(Language::C) => "use a struct whose first field is _Alignas(64)",
        Some(Language::Cpp) => "use a struct declared alignas(64)",
        Some(Language::Rust) => "use crossbeam's CachePadded, or a #[repr(align(64))] struct",
        Some(Language::Go) => "use a struct that ends in a `_ [64]byte` field",
        Some(Language::Java) => {
            "mark the class @Contended and run with -XX:-RestrictContended, or use every 16th element of a primitive array"
        }
        None => "give its type an alignment of 64",
    }
}

fn share_less(line: &Line, spots: &Spots) -> String {
    let Some(spot) = spots.most_shared() else {
        return "threads use the same bytes. Shard the data by thread, or batch its updates."
            .into();
    };
    let cure = match line.language {
        _ if spot.is_reference_count() => {
            "Keep one reference for each thread and borrow from it, instead of copying it on each use."
        }
        _ if spot.is_lock() => {
            "Shard the data, with a lock for each shard, or batch more work into each turn at the lock."
        }
        _ if spot.has_one_writer() => {
            "Write it less often, by batching updates, or let readers keep a copy and check it less often."
        }
        Some(Language::Java) => {
            "Shard it by thread, as LongAdder does, or batch updates locally and publish them less often."
        }
        Some(Language::Go) => {
            "Shard it by goroutine and sum on reading, or batch updates locally and publish them less often."
        }
        _ => {
            "Shard it by thread and sum on reading, or batch updates locally and publish them less often."
        }
    };
    format!("threads use the same bytes, {spot}. {cure}")
}
