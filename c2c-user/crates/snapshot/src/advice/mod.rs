//! What to do about a finding, in the terms of its pattern and its language.

mod pattern;
#[cfg(test)]
mod tests;

use c2c_model::{FieldName, Language, LineSize, Text, Verdict};
use pattern::{Neighbours, Parts};

use crate::{Finding, Line, Storage};

const CONFIRM: &str = "To confirm it, profile for longer, with watchpoints on and no debugger attached, \
    while its threads run on different CPUs. Or pad it, and compare the two runs with `c2c-live diff`.";

const IN_JVM: &str = "This line is the JVM's own metadata, so no change to your classes moves it. A \
    method's profile is written only until the method is fully compiled: profile after warm-up. For \
    the card table, try -XX:+UseCondCardMark. For a class's record, cast or test an object against \
    fewer interfaces in hot code, or use JDK 23 or later.";

/// `line` is the finding's worst.
pub fn advise(finding: &Finding, line: &Line, size: LineSize) -> Text {
    let parts = Parts::of(line);
    let waste = finding.waste_percent.map(|waste| waste.estimate);
    let is_mostly_true =
        finding.false_percent.zip(waste).is_some_and(|(part, all)| part < all / 2.0);
    let (padding, sharing) = (rearrange(finding, line, &parts, size), share_less(line, &parts));
    match finding.verdict {
        Verdict::Unconfirmed => CONFIRM.into(),
        _ if line.in_runtime => IN_JVM.into(),
        Verdict::FalseSharing => padding,
        Verdict::TrueSharing => format!("Padding will not help: {sharing}"),
        Verdict::Mixed if is_mostly_true => {
            format!(
                "Most of the waste is true sharing: {sharing} Padding removes the rest. {padding}"
            )
        }
        Verdict::Mixed => format!("{padding} The rest is true sharing: {sharing}"),
    }
    .into()
}

fn rearrange(finding: &Finding, line: &Line, parts: &Parts, size: LineSize) -> String {
    let neighbours = parts.neighbours(line);
    let probe = line.accesses.iter().find(|access| access.value_unused).map(|access| {
        format!(
            "{} loads this line only to check a pointer, and never uses the value. Put {size} bytes \
             of padding at the start of the struct that the pointer leads to.",
            access.symbol.as_ref().map_or("Some code".into(), |symbol| format!("`{symbol}`"))
        )
    });
    let straddler = parts.straddler().map(|part| {
        format!("Align {part} to its size: it lies across two cache lines, and so shares both.")
    });
    // One sentence about a pair of fields would leave the rest of the bug in place.
    let is_pair = matches!(
        neighbours,
        Some(Neighbours::Writers(..) | Neighbours::ReadMostly(..) | Neighbours::Variables(..))
    );
    let whole = finding.layout.as_ref().filter(|lines| is_pair && lines.len() > 2).map(|lines| {
        let list = |fields: &Vec<Text>| {
            Vec::from_iter(fields.iter().map(|it| format!("`{it}`"))).join(", ")
        };
        let lists: Vec<_> = lines.iter().map(list).collect();
        format!("The whole fix takes {} cache lines: {}.", lines.len(), lists.join(" | "))
    });
    let main =
        (neighbours.is_some() || probe.is_none()).then(|| separate(line, parts, neighbours, size));
    let header = parts.container().map(|name| {
        format!(
            "These bytes are the header of a `{name}`, which changes whenever its length does, and not \
             its contents. A thread can also work on a local one, and move it back when it is done."
        )
    });
    Vec::from_iter([straddler, main, header, whole, probe].into_iter().flatten()).join(" ")
}

fn separate(line: &Line, parts: &Parts, neighbours: Option<Neighbours>, size: LineSize) -> String {
    let typed = line.object.as_ref().map(|object| format!("`{object}`"));
    let or = |unnamed: &str| typed.clone().unwrap_or_else(|| unnamed.into());
    let (field, whole) = (pad_field(line, size), pad_type(line, parts, size));
    match neighbours {
        Some(Neighbours::Elements) => {
            let array = match parts.array() {
                Some(array) if array.steps.is_empty() && line.language == Some(Language::Java) => {
                    format!("a `{}[]`", array.object)
                }
                Some(array) => format!("`{}`", FieldName::of([array]).unwrap_or_default()),
                None if line.storage == Storage::Global => or("the array"),
                None => typed.map_or("the array".into(), |name| format!("the array of {name}")),
            };
            format!(
                "Each thread uses its own element of {array}, but several fit in one cache line. Pad each element to {size} bytes: {whole}."
            )
        }
        Some(Neighbours::Interleaved) => {
            format!(
                "Threads take turns along {}, so each cache line holds several threads' elements. Give each thread a contiguous part, or a copy of its own. Or pad each element to {size} bytes: {whole}.",
                or("an array")
            )
        }
        Some(Neighbours::Count(data)) => {
            format!(
                "The reference count, which each copy of the pointer writes, is beside {data}. Align {} to {size} bytes, which leaves the count a line of its own: {whole}.",
                or("the shared value")
            )
        }
        Some(Neighbours::Allocations) => {
            format!(
                "Separate allocations of {} landed in one cache line. Align each allocation to {size} bytes: {whole}.",
                or("small objects")
            )
        }
        Some(Neighbours::Slots) => {
            format!(
                "Each thread uses its own slot, next to another's. Pad each array element, or align each allocation, to {size} bytes: {whole}."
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
        None => format!("Keep the bytes that different threads use {size} bytes apart: {field}."),
    }
}

fn pad_field(line: &Line, size: LineSize) -> String {
    match line.language {
        _ if line.storage == Storage::Kernel => "mark it ____cacheline_aligned_in_smp".into(),
        Some(Language::C) if line.storage == Storage::Heap => {
            format!(
                "declare it _Alignas({size}), as well as the field after it, and allocate with aligned_alloc({size}, ..)"
            )
        }
        Some(Language::C) => format!("declare it _Alignas({size}), as well as the field after it"),
        Some(Language::Cpp) => {
            format!("declare it alignas({size}), as well as the member after it")
        }
        Some(Language::Rust) => {
            format!("wrap it in crossbeam's CachePadded, or a #[repr(align({size}))] struct")
        }
        Some(Language::Go) => format!("put a `_ [{size}]byte` field on each side of it"),
        Some(Language::Java) => "mark it @Contended and run with -XX:-RestrictContended".into(),
        None => format!("align it to {size} bytes, or put {size} bytes of padding on each side"),
    }
}

fn pad_type(line: &Line, parts: &Parts, size: LineSize) -> String {
    match line.language {
        _ if line.storage == Storage::Kernel => {
            "use per-CPU data, or ____cacheline_aligned_in_smp".into()
        }
        Some(Language::C) if line.storage == Storage::Heap => {
            format!(
                "use a struct whose first field is _Alignas({size}), from aligned_alloc({size}, ..)"
            )
        }
        Some(Language::C) => format!("use a struct whose first field is _Alignas({size})"),
        Some(Language::Cpp) => format!("use a struct declared alignas({size})"),
        Some(Language::Rust) => {
            format!("use crossbeam's CachePadded, or a #[repr(align({size}))] struct")
        }
        Some(Language::Go) => format!("use a struct that ends in a `_ [{size}]byte` field"),
        Some(Language::Java) if parts.array().is_some() => {
            format!("make the array longer, and use only elements that are {size} bytes apart")
        }
        Some(Language::Java) => {
            "mark the class @Contended and run with -XX:-RestrictContended".into()
        }
        None => format!("give its type an alignment of {size}"),
    }
}

fn share_less(line: &Line, parts: &Parts) -> String {
    let Some(part) = parts.most_shared() else {
        return "threads use the same bytes. Shard the data by thread, or batch its updates."
            .into();
    };
    let cure = match line.language {
        _ if part.is_reference_count() => {
            "Keep one reference for each thread and borrow from it, instead of copying it on each use."
        }
        _ if part.is_lock() => {
            "Shard the data, with a lock for each shard, or batch more work into each turn at the lock."
        }
        _ if part.has_one_writer() => {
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
    format!("threads use the same bytes, {part}. {cure}")
}
