//! A finding's callers, as a flame graph whose tips are the accessed fields.

use std::collections::BTreeMap;

use c2c_model::Text;
use c2c_report::{Access, Frame, Report};
use maud::{Markup, html};

use super::markup::percent;
use crate::Display;
use crate::names::shorten;
use crate::stacks::{CountBy, steps};

const MAX_FRAMES: usize = 24;
/// A box with a smaller share of the whole graph could not be seen.
const NARROWEST: f64 = 0.005;
/// This many letters fit across the graph on a wide page.
const LETTERS: f64 = 110.0;

#[derive(Default)]
struct FlameNode {
    weight: u64,
    /// The key is a child's name, and whether that is a field's.
    children: BTreeMap<(Text, bool), FlameNode>,
}

pub fn draw(report: &Report, finding: usize, display: &Display) -> Markup {
    let lines = report.lines.iter().filter(|line| line.finding == Some(finding));
    let accesses: Vec<_> = lines.flat_map(|line| &line.accesses).collect();
    let chosen = CountBy::deepest(&accesses).filter(|_| display.callers.limit > 0);
    let Some(measure @ CountBy { count, unit }) = chosen else {
        return html! {};
    };
    let mut root = FlameNode::default();
    for access in accesses.iter().filter(|it| count(it) > 0) {
        root.add(path(access), count(access));
    }
    html! {
        h3 { "Callers" }
        p.muted {
            "Each box is a function, and stands on the one that called it. The outlined ones \
             are the fields. Width is the share of "
            (root.weight) " " (unit) "."
            @if measure.depth(&accesses) == Some(0) {
                " No caller was recorded: " code { "-g dwarf" } " collects them."
            }
        }
        div.scroll tabindex="0" { div.flame { (root.boxes(root.weight)) } }
    }
}

/// Returns the boxes from an access's outermost caller to its field.
fn path(access: &Access) -> Vec<(Text, bool)> {
    let steps = steps(access, Frame::function).take(MAX_FRAMES);
    let mut path = Vec::from_iter(steps.enumerate().map(|(depth, step)| (step.name, depth == 0)));
    path.reverse();
    path
}

impl FlameNode {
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
