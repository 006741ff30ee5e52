//! Defines each column once, for both the text report and the live view.

mod access;
mod line;
mod nodes;

use std::cmp::Ordering;
use std::fmt;

use c2c_model::{Address, Text};
use textwrap::core::display_width;

use super::{Rank, Tables};

/// One column of a table whose rows are of type `Row`.
pub struct Column<Row> {
    /// Neighbours with the same group share it as a heading.
    pub group: &'static str,
    pub title: &'static str,
    /// The width of a usual value. Longer text may be cut, but numbers never are.
    pub width: u16,
    pub is_text: bool,
    pub help: &'static str,
    /// This gives a row's cell, which is also its sort key.
    pub value: fn(&Tables, &Row) -> Value,
    /// This says whether a report has anything for the column.
    shown: fn(&Tables) -> bool,
}

impl<Row> Column<Row> {
    const fn number(
        group: &'static str,
        title: &'static str,
        help: &'static str,
        value: fn(&Tables, &Row) -> Value,
    ) -> Self {
        Self { group, title, width: 7, is_text: false, help, value, shown: |_| true }
    }

    const fn hardware(
        group: &'static str,
        title: &'static str,
        help: &'static str,
        value: fn(&Tables, &Row) -> Value,
    ) -> Self {
        Self::number(group, title, help, value).when(Tables::has_hardware)
    }

    const fn text(
        title: &'static str,
        width: u16,
        help: &'static str,
        value: fn(&Tables, &Row) -> Value,
    ) -> Self {
        Self { is_text: true, ..Self::number("", title, help, value).width(width) }
    }

    const fn width(self, width: u16) -> Self {
        Self { width, ..self }
    }

    const fn when(self, shown: fn(&Tables) -> bool) -> Self {
        Self { shown, ..self }
    }
}

fn by_hitm(tables: &Tables) -> bool {
    tables.has_hardware() && tables.rank != Rank::Peer
}

fn by_peer(tables: &Tables) -> bool {
    tables.has_hardware() && tables.rank == Rank::Peer
}

/// What one cell of a table holds.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Unknown,
    Count(u64),
    /// A share of exact counts, which is shown with two decimals as in perf.
    Percent(f64),
    /// A sampled share of CPU time.
    Time(f64),
    Address(Address),
    Text(Text),
}

impl Value {
    /// Compares two cells in ascending order, with the unknown first.
    pub fn compare(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }

    pub fn width(&self) -> usize {
        match self {
            Self::Count(count) => count.checked_ilog10().unwrap_or(0) as usize + 1,
            Self::Percent(..=100.0) => "100.00%".len(),
            Self::Text(text) => display_width(text),
            other => other.to_string().len(),
        }
    }

    pub fn text(text: Option<impl ToString>) -> Self {
        text.map_or(Self::Unknown, |text| Self::Text(text.to_string().into()))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.pad("-"),
            Self::Count(count) => count.fmt(f),
            Self::Percent(percent) => f.pad(&format!("{percent:.2}%")),
            Self::Time(percent) => f.pad(&format!("{percent:.1}%")),
            Self::Address(address) => address.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
