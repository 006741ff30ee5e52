//! The calls that lead to an access, for flame graphs here and in pprof.

use c2c_model::Text;
use c2c_report::{Access, Frame};

/// A function on the way to an access, or the field at the end of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackStep {
    pub name: Text,
    /// Its place in the source, as `file:line`.
    pub source: Option<Text>,
}

/// A way to count an access by one source. Counts from two sources are never added.
#[derive(Clone, Copy)]
pub struct CountBy {
    pub count: fn(&Access) -> u64,
    pub unit: &'static str,
}

pub const HITS: CountBy = CountBy { count: |it| it.watch_hits, unit: "watchpoint hits" };
pub const TIMER: CountBy = CountBy {
    count: |it| if it.hardware.is_none() { it.samples } else { 0 },
    unit: "timer samples",
};
pub const HARDWARE: CountBy = CountBy {
    count: |it| if it.hardware.is_some() { it.samples } else { 0 },
    unit: "hardware samples",
};

impl CountBy {
    /// Returns the source whose stacks go furthest.
    pub fn deepest(accesses: &[&Access]) -> Option<Self> {
        let all = [HITS, TIMER, HARDWARE].into_iter();
        all.filter(|it| it.depth(accesses).is_some()).max_by_key(|it| it.depth(accesses))
    }

    /// Returns the most callers that any access with a count has.
    pub fn depth(self, accesses: &[&Access]) -> Option<usize> {
        let counted = accesses.iter().filter(|it| (self.count)(it) > 0);
        counted.map(|it| it.callers.as_ref().map_or(0, |all| all.len())).max()
    }
}

/// Returns an access's field, and then its functions from the innermost on. `name` says what to
/// call a function.
pub fn steps(access: &Access, name: fn(&Frame) -> Text) -> impl Iterator<Item = StackStep> {
    let bare = |name: Text| StackStep { name, source: None };
    let of_frame =
        move |frame: &Frame| StackStep { name: name(frame), source: frame.source.clone() };
    let field = access.field_text().unwrap_or_else(|| format!("offset {}", access.offset).into());
    let via = access.via.iter().flat_map(|via| via.iter()).map(of_frame);
    let own = access.frame().as_ref().map(of_frame).or(access.symbol.clone().map(bare));
    let callers = access.callers.iter().flat_map(|all| all.iter()).map(of_frame);
    let inlined_into = access.inlined_into.iter().cloned().map(bare);
    [bare(field)].into_iter().chain(via).chain(own).chain(inlined_into).chain(callers)
}
