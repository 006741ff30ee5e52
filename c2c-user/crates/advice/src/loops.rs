//! Arrays that are shared out badly, where the cure is to share them out differently.

use std::collections::BTreeSet;

use c2c_model::{Array, ContainerKind, Declaration, FieldStep, Language};

use super::cause::{Cause, Clash, Elements, Unit, is_twin};
use super::parts::{Part, Thread};
use super::sentences::array_name;
use super::{Case, drafts};
use c2c_report::{Cure, Edit, Remedy, Row};

/// A chunk of so many lines shares few of them with its neighbours.
const LINES_TO_A_CHUNK: u64 = 16;

/// The cures that need no padding, and whether padding is worth offering too.
pub fn cures(case: &Case, clash: &Clash) -> (Vec<Cure>, bool) {
    let elements = match clash.cause {
        Cause::Elements(elements) => elements,
        Cause::Slots(unit) => Elements { unit, bytes: None, start: None, holders: &[] },
        _ => return (Vec::new(), true),
    };
    let (part, is_openmp) = (clash.written, case.is_openmp());
    let array = array_name(case, elements, part);
    let owners = owners(case, elements, part);
    let threads = BTreeSet::from_iter(case.parts().flat_map(|part| &part.writers)).len();
    let is_loop = is_openmp || case.accesses().any(|access| access.sweeps);
    let is_scalar = match elements.unit {
        Unit::Unknown => {
            part.paths().iter().any(|it| matches!(it.steps[..], [.., FieldStep::Index(_)]))
        }
        unit => matches!(unit, Unit::Closed(_)),
    };
    let is_spread = case.finding.line_count > 2 * threads;
    let turns = owners.chunk_by(|a, b| a == b).count();
    let alternates = turns > BTreeSet::from_iter(&owners).len();
    let dimensions = elements.dimensions();
    // Too short to give each thread lines of its own.
    let is_short = |row: &Array| row.element_bytes < 2 * case.size.bytes() * threads as u64;

    match dimensions[..] {
        _ if part.is_lock() => (Vec::new(), true),
        [.., rows, _] if is_short(rows) => (vec![swap(case, elements, part, &array)], false),
        _ if alternates && (is_loop || is_scalar) || is_spread && is_loop => {
            (vec![blocks(case, elements, &array)], !is_loop && !is_spread)
        }
        _ if matches!(elements.unit, Unit::Row) && is_spread => {
            (vec![blocks(case, elements, &array)], false)
        }
        _ if matches!(elements.unit, Unit::Row) || is_scalar && turns < owners.len() => {
            (vec![slices(case, elements, part, &array)], false)
        }
        _ if is_openmp && !matches!(elements.unit, Unit::Record(_)) => {
            (vec![reduction(case, &array)], true)
        }
        _ => (Vec::new(), true),
    }
}

/// The thread that writes each element of the part's line, in order.
fn owners(case: &Case, elements: Elements, part: &Part) -> Vec<Thread> {
    let depth = elements.holders.len().checked_sub(1);
    let place = |other: &Part| match depth.and_then(|depth| other.holders().get(depth)) {
        Some(holder) => match &holder.shape {
            ContainerKind::Array(array) => array.element_start,
            _ => None,
        },
        None => is_twin(part, other).then_some(other.offset.into()),
    };
    let beside = case.parts().filter(|other| std::ptr::eq(other.line, part.line));
    let mut owners: Vec<_> = beside.filter_map(|it| place(it).zip(it.owner())).collect();
    owners.sort_by_key(|(place, _)| *place);
    owners.dedup_by_key(|(place, _)| *place);
    owners.into_iter().map(|(_, owner)| owner).collect()
}

fn blocks(case: &Case, elements: Elements, array: &str) -> Cure {
    let each = elements.bytes.filter(|bytes| *bytes > 0).unwrap_or(1);
    let chunk = (LINES_TO_A_CHUNK * case.size.bytes()).div_ceil(each).next_power_of_two();
    let dynamic = match elements.bytes {
        Some(_) => format!("schedule(dynamic, {chunk})"),
        None => format!("schedule(dynamic) with chunks of {chunk} bytes or more"),
    };
    let schedule =
        format!("schedule(static), with no chunk size. If the work is uneven, use {dynamic}");
    let how = match case.dialect.language {
        Some(Language::Fortran) => format!(
            " Give the `!$omp do` loop {schedule}. In nested loops, run the one over the last \
             subscript in parallel."
        ),
        _ if case.is_openmp() => format!(" Give the OpenMP loop {schedule}."),
        Some(Language::Rust) => {
            " `chunks_mut`, or rayon's `par_chunks_mut`, hands those out.".into()
        }
        Some(Language::Go | Language::Java) => String::new(),
        _ => " In OpenMP, that is schedule(static), with no chunk size.".into(),
    };
    let by_hand = match case.dialect.is(Language::Fortran) {
        true => " If a thread keeps to one first subscript, swap the dimensions.",
        false => " If the index is `i * threads + thread`, make it `thread * n + i`.",
    };
    Cure::new(
        Remedy::DealBlocks,
        format!(
            "threads take turns along {array}, so each cache line holds several threads' \
             elements. Give each thread a contiguous part.{how}{by_hand}"
        ),
    )
}

fn swap(case: &Case, elements: Elements, part: &Part, array: &str) -> Cure {
    let place = if case.dialect.is(Language::Fortran) { "last" } else { "first" };
    let mut text = format!(
        "the index that tells threads apart is the one that runs fastest in {array}, so each \
         cache line holds several threads' elements. Swap its dimensions, so that this index \
         comes {place}."
    );
    let (spacing, rounded) = (case.dialect.spacing, rounded(case, elements));
    if rounded.is_some() {
        text += &match can_align_variable(case) {
            true => format!(
                " Align it to {spacing} bytes, and make each thread's part a multiple of that, or \
                 the parts still meet in a line."
            ),
            false => format!(
                " Leave {spacing} bytes unused after each thread's part, or the parts still meet \
                 in a line."
            ),
        };
    }
    if case.is_openmp() {
        text += " If the threads' parts are added up afterwards, an OpenMP reduction(+:...) on \
                 one array without that dimension does as well.";
    }
    Cure {
        edits: Vec::from_iter(swapped(case, elements, part, rounded)),
        ..Cure::new(Remedy::SwapDimensions, text)
    }
}

fn can_align_variable(case: &Case) -> bool {
    case.dialect.is(Language::C) || case.dialect.is(Language::Cpp)
}

/// How many elements keep one thread's part from the next, if it is so short that their border matters.
fn rounded(case: &Case, elements: Elements) -> Option<u64> {
    let [.., outer, inner] = elements.dimensions()[..] else { return None };
    let (bytes, spacing) =
        (outer.count?.checked_mul(inner.element_bytes)?, case.dialect.spacing.bytes());
    (1..LINES_TO_A_CHUNK * case.size.bytes()).contains(&bytes).then_some(())?;
    let mut lengths = outer.count?..;
    match can_align_variable(case) {
        true => lengths.find(|length| (length * inner.element_bytes).is_multiple_of(spacing)),
        false => lengths.find(|length| length * inner.element_bytes >= bytes + spacing),
    }
}

fn swapped(case: &Case, elements: Elements, part: &Part, rounded: Option<u64>) -> Option<Edit> {
    let [outer, inner] = elements.dimensions()[..] else { return None };
    let (rows, columns, element) = (rounded.or(outer.count)?, inner.count?, &inner.element);
    let (declaration, bytes) = elements.declaration(part.line)?;
    let (ty, suffix) = match case.dialect.language? {
        _ if matches!(elements.unit, Unit::Row) => return None,
        Language::Rust => (format!("[[{element}; {rows}]; {columns}]"), String::new()),
        Language::Go => (format!("[{columns}][{rows}]{element}"), String::new()),
        Language::Fortran => (declaration.ty.to_string(), format!("({rows}, {columns})")),
        _ if declaration.suffix.is_empty() => return None,
        _ => (declaration.ty.to_string(), format!("[{columns}][{rows}]")),
    };
    let after = Declaration { ty: ty.into(), suffix: suffix.into(), ..declaration.clone() };
    let [old, new] = [declaration, &after].map(|it| elements.spell(it, case.dialect));
    let alignment =
        rounded.filter(|_| can_align_variable(case)).map(|_| case.dialect.spacing.bytes());
    let new = alignment.map_or(new.clone(), |bytes| case.dialect.aligned(&new, bytes));
    let total = rows.checked_mul(columns)?.checked_mul(inner.element_bytes)?;
    let row = Row { alignment, ..drafts::retyped(new, total) };
    Some(drafts::of_declaration(declaration, (old, bytes), None, row, &[]))
}

fn slices(case: &Case, elements: Elements, part: &Part, array: &str) -> Cure {
    let (size, is_row) = (case.size, matches!(elements.unit, Unit::Row));
    let inner = part.holders().get(elements.holders.len()).filter(|_| is_row);
    let length = inner.zip(elements.bytes).and_then(|(inner, bytes)| {
        let ContainerKind::Array(row) = &inner.shape else { return None };
        let longer =
            bytes.checked_next_multiple_of(size.bytes())?.div_ceil(row.element_bytes.max(1));
        Some(format!(
            ", which makes it {longer} elements in place of {}",
            row.count.filter(|it| *it < longer)?
        ))
    });
    Cure::new(
        Remedy::RoundUpSlices,
        format!(
            "each thread uses its own part of {array}, but the parts meet within a cache line. \
             Round each up to a multiple of {size} bytes{}, and align the array to {size} bytes. \
             Or give each thread an array of its own.",
            length.unwrap_or_default()
        ),
    )
}

fn reduction(case: &Case, array: &str) -> Cure {
    let directive = if case.dialect.is(Language::Fortran) { "!$omp do" } else { "#pragma omp for" };
    Cure::new(
        Remedy::Reduce,
        format!(
            "each thread keeps writing its own element of {array}, and several fit in one cache \
             line. If those are partial results, replace the array with one variable and \
             `{directive} reduction(+:total)`. Otherwise work in a private variable, and store it \
             once after the loop."
        ),
    )
}
