//! Everything that the view remembers.

use std::sync::Arc;

use c2c_model::{Text, ViewPeriod};

use super::contents::{findings, functions, lines};
use super::cursor::Cursor;
use super::table::{RowId, TableData};
use super::trends::Trends;
use super::update::{Shown, Update};
use crate::{Display, Tables};

/// The state of the live view.
#[derive(Default)]
pub struct App {
    pub display: Display,
    /// This is unset until the first update.
    pub shown: Option<Shown>,
    pub trends: Trends,
    pub pause: Option<Pause>,
    pub table: TableKind,
    /// The table that Tab returns to from the functions.
    pub home: TableKind,
    /// The contents of the current table.
    pub data: TableData,
    cursors: [Cursor; 3],
    /// The readers whose writers are folded away in the function view.
    pub folded: Vec<Text>,
    pub details: Option<Details>,
    /// How far the help is scrolled, while it is open.
    pub help: Option<usize>,
    pub filter: String,
    pub typing_filter: bool,
    /// A notice is shown in place of the keys until a key is pressed.
    pub notice: Option<Text>,
    /// The last message is kept, so that one which updates repeat is shown only once.
    pub last_message: Option<Text>,
    /// The number of rows that a page key moves by.
    pub page: isize,
}

/// A pause of the view, which holds the newest update until it ends.
#[derive(Default)]
pub struct Pause {
    newest: Option<Update>,
}

/// Which of the three tables is meant.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum TableKind {
    #[default]
    Findings,
    Lines,
    Functions,
}

/// The state of the panel that shows one line in detail.
pub struct Details {
    /// These are the tables of the last report that had the line.
    pub tables: Arc<Tables>,
    pub line: usize,
    /// Whether the line is missing from the newest report.
    pub gone: bool,
    pub top: usize,
    pub left: usize,
    /// This is set while the instructions are shown in place of the rest.
    pub instructions: Option<Instructions>,
}

/// The state of the panel that shows a finding's instructions.
#[derive(Default)]
pub struct Instructions {
    /// How far they are scrolled. It is unset until they are first drawn.
    pub top: Option<usize>,
}

impl App {
    pub fn new(display: Display) -> Self {
        // Whoever chose perf's ranking expects perf's table.
        let table = if display.rank.is_some() { TableKind::Lines } else { TableKind::Findings };
        Self { display, table, home: table, page: 1, ..Self::default() }
    }

    pub fn update(&mut self, update: Option<Update>) {
        let Some(update) = update else { return };
        if update.message.is_some() && update.message != self.last_message {
            self.notice = update.message.clone();
        }
        self.last_message = update.message.clone();
        match &mut self.pause {
            Some(pause) => pause.newest = Some(update),
            None => self.show(update),
        }
    }

    pub fn resume(&mut self) {
        if let Some(newest) = self.pause.take().and_then(|pause| pause.newest) {
            self.show(newest);
        }
    }

    fn show(&mut self, update: Update) {
        if self.shown.as_ref().is_some_and(|shown| shown.update.span != update.span) {
            self.trends.forget_costs();
        }
        let elapsed = update.live.map(|live| live.elapsed).unwrap_or_default();
        self.trends.follow(&update.report, elapsed);
        let tables = Arc::new(Tables::new(update.report.clone(), &self.display));
        if let Some(details) = &mut self.details {
            details.follow(&tables);
        }
        self.shown = Some(Shown { update, tables });
        self.tabulate();
    }

    /// Builds the tables again, after a change to the display flags.
    pub fn redisplay(&mut self) {
        let shown = self.shown.iter_mut().map(|shown| &mut shown.tables);
        for tables in shown.chain(self.details.iter_mut().map(|details| &mut details.tables)) {
            *tables = Arc::new(Tables::new(tables.report.clone(), &self.display));
        }
        self.tabulate();
    }

    /// Fills the current table again, after a change to what it should hold.
    pub fn tabulate(&mut self) {
        self.data = self.data_of(self.table);
        let (cursor, data) = self.cursor_mut();
        cursor.arrange(data);
    }

    pub fn data_of(&self, table: TableKind) -> TableData {
        let Some(shown) = &self.shown else { return TableData::default() };
        let filter = self.filter.to_lowercase();
        match table {
            TableKind::Findings => findings::data(shown, &self.trends, &filter),
            TableKind::Lines => lines::data(&shown.tables, &filter),
            TableKind::Functions => functions::data(&shown.tables, &self.folded, &filter),
        }
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursors[self.table as usize]
    }

    pub fn cursor_mut(&mut self) -> (&mut Cursor, &mut TableData) {
        (&mut self.cursors[self.table as usize], &mut self.data)
    }

    pub fn is_live(&self) -> bool {
        self.shown.as_ref().is_none_or(|shown| shown.update.live.is_some())
    }

    pub fn shows_totals(&self) -> bool {
        self.shown.as_ref().is_some_and(|shown| shown.update.span == ViewPeriod::Totals)
    }
}

impl Details {
    pub fn new(tables: Arc<Tables>, line: usize) -> Self {
        Self { tables, line, gone: false, top: 0, left: 0, instructions: None }
    }

    fn follow(&mut self, tables: &Arc<Tables>) {
        let Some(old) = self.tables.lines.get(self.line) else { return };
        let same_address = tables.lines.iter().filter(|line| line.address == old.address);
        let found = same_address.min_by_key(|line| RowId::of_line(line) != RowId::of_line(old));
        self.gone = found.is_none();
        if let Some(line) = found {
            (self.line, self.tables) = (line.index, tables.clone());
        }
    }

    /// Returns the indexes of the finding's lines, this one among them.
    pub fn siblings(&self) -> Vec<usize> {
        let finding = self.tables.lines.get(self.line).and_then(|line| line.finding);
        let lines = self.tables.lines.iter();
        let siblings =
            lines.filter(|l| l.index == self.line || finding.is_some() && l.finding == finding);
        siblings.map(|line| line.index).collect()
    }

    /// Moves to the finding's previous or next line.
    pub fn turn(&mut self, direction: isize) {
        let siblings = self.siblings();
        let place = siblings.iter().position(|line| *line == self.line).unwrap_or(0);
        self.line = *siblings.get(place.saturating_add_signed(direction)).unwrap_or(&self.line);
    }
}
