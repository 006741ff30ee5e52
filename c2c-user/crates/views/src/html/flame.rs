//! A finding's callers, as a flame graph whose tips are the accessed fields.

use std::collections::BTreeMap;

use c2c_model::Text;
use c2c_snapshot::{Access, Frame, Snapshot};
use maud::{Markup, html};

use super::percent;
use crate::Display;
use crate::names::shorten;

const MOST_FRAMES: usize = 24;
/// Of the whole graph. A narrower box could not be seen.
const NARROWEST: f64 = 0.005;
/// How many fit across the graph on a wide page.
const LETTERS: f64 = 110.0;

#[derive(Default)]
struct Node {
    weight: u64,
    /// By their name, and whether that is a field's.
    children: BTreeMap<(Text, bool), Node>,
}

/// One source's count for an access, and its name. Counts from two sources are never added.
type Measure = (fn(&Access) -> u64, &'static str);

const MEASURES: [Measure; 3] = [
    (|it| it.watch_hits, "watchpoint hits"),
    (|it| if it.hardware.is_none() { it.samples } else { 0 }, "timer samples"),
    (|it| if it.hardware.is_some() { it.samples } else { 0 }, "hardware samples"),
];

pub fn draw(snapshot: &Snapshot, finding: usize, display: &Display) -> Markup {
    let lines = snapshot.lines.iter().filter(|line| line.finding == Some(finding));
    let accesses: Vec<_> = lines.flat_map(|line| &line.accesses).collect();
    // The source whose stacks go furthest.
    let depth = |(count, _): &Measure| {
        accesses
            .iter()
            .filter(|it| count(it) > 0)
            .map(|it| it.callers.as_ref().map_or(0, |all| all.len()))
            .max()
    };
    let chosen = MEASURES.into_iter().filter(|it| depth(it).is_some()).max_by_key(depth);
    let Some(measure @ (count, unit)) = chosen.filter(|_| display.callers.limit > 0) else {
        return html! {};
    };
    let mut root = Node::default();
    accesses
        .iter()
        .filter(|it| count(it) > 0)
        .for_each(|access| root.add(path(access), count(access)));
    html! {
        h3 { "Callers" }
        p.muted {
            "Each box is a function, and stands on the one that called it. The outlined ones \
             are the fields. Width is the share of "
            (root.weight) " " (unit) "."
            @if depth(&measure) == Some(0) {
                " No caller was recorded: " code { "-g dwarf" } " collects them."
            }
        }
        div.scroll tabindex="0" { div.flame { (root.boxes(root.weight)) } }
    }
}

/// Outermost first.
fn path(access: &Access) -> Vec<(Text, bool)> {
    let via = access.via.iter().flat_map(|via| via.iter()).map(Frame::function);
    let own = access.frame().map(|frame| frame.function()).or(access.symbol.clone());
    let callers = access.callers.iter().flat_map(|all| all.iter()).map(Frame::function);
    let functions = via.chain(own).chain(access.inlined_into.iter().cloned()).chain(callers);
    let field = access.field.clone().unwrap_or_else(|| format!("offset {}", access.offset).into());
    let mut path = Vec::from_iter(
        [(field, true)].into_iter().chain(functions.map(|it| (it, false))).take(MOST_FRAMES),
    );
    path.reverse();
    path
}

impl Node {
    fn add(&mut self, path: Vec<(Text, bool)>, weight: u64) {
        self.weight += weight;
        path.into_iter().fold(self, |node, name| {
            let child = node.children.entry(name).or_default();
            child.weight += weight;
            child
        });
    }

    fn boxes(&self, all: u64) -> Markup {
        let share = |node: &Self, of: u64| node.weight as f64 / of as f64;
        let visible = self.children.iter().filter(|(_, it)| share(it, all) >= NARROWEST);
        html! {
            div.level { @for ((name, is_field), child) in visible {
                @let room = ((share(child, all) * LETTERS) as usize).max(12);
                div.stack style={ "width:" (percent(share(child, self.weight))) } {
                    (child.boxes(all))
                    div.box.tip[*is_field]
                        title={ (name) ": " (format!("{:.1}%", 100.0 * share(child, all))) } {
                        (shorten(name, room))
                    }
                }
            } }
        }
    }
}
