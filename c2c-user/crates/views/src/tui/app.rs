//! Everything that the view remembers.

use std::sync::Arc;

use c2c_model::Text;

use super::cursor::Cursor;
use super::sheet::{RowId, Sheet};
use super::sheets::{findings, functions, lines};
use super::trends::Trends;
use super::update::{Shown, Update};
use crate::{Display, Tables};

pub struct App {
    pub display: Display,
    /// Unset until the first update.
    pub shown: Option<Shown>,
    pub trends: Trends,
    pub pause: Option<Pause>,
    pub table: Table,
    /// The table that Tab returns to from the functions.
    pub home: Table,
    pub sheet: Sheet,
    cursors: [Cursor; 3],
    /// Readers whose writers are folded away, in the function view.
    pub folded: Vec<Text>,
    pub details: Option<Details>,
    /// How far the help is scrolled, while it is open.
    pub help: Option<usize>,
    pub filter: String,
    pub typing_filter: bool,
    /// Shown in place of the keys until one is pressed.
    pub notice: Option<Text>,
    /// So that a message which updates repeat is noticed once.
    pub last_message: Option<Text>,
    /// Rows that a page key moves by.
    pub page: isize,
}

#[derive(Default)]
pub struct Pause {
    newest: Option<Update>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Table {
    Findings,
    Lines,
    Functions,
}

pub struct Details {
    /// The last report that had the line.
    pub tables: Arc<Tables>,
    pub line: usize,
    pub gone: bool,
    pub top: usize,
    pub left: usize,
    /// Set while they are shown in place of the rest.
    pub instructions: Option<Instructions>,
}

#[derive(Default)]
pub struct Instructions {
    /// Unset until they are first drawn.
    pub top: Option<usize>,
}

impl App {
    pub fn new(display: Display) -> Self {
        // Whoever chose perf's ranking expects perf's table.
        let table = if display.rank.is_some() { Table::Lines } else { Table::Findings };
        Self {
            display,
            shown: None,
            trends: Trends::default(),
            pause: None,
            table,
            home: table,
            sheet: Sheet::default(),
            cursors: Default::default(),
            folded: Vec::new(),
            details: None,
            help: None,
            filter: String::new(),
            typing_filter: false,
            notice: None,
            last_message: None,
            page: 1,
        }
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

    /// After a change to the display flags.
    pub fn redisplay(&mut self) {
        let shown = self.shown.iter_mut().map(|shown| &mut shown.tables);
        for tables in shown.chain(self.details.iter_mut().map(|details| &mut details.tables)) {
            *tables = Arc::new(Tables::new(tables.report.clone(), &self.display));
        }
        self.tabulate();
    }

    /// After a change to what the table should hold.
    pub fn tabulate(&mut self) {
        self.sheet = self.sheet_of(self.table);
        let (cursor, sheet) = self.cursor_mut();
        cursor.arrange(sheet);
    }

    pub fn sheet_of(&self, table: Table) -> Sheet {
        let Some(shown) = &self.shown else { return Sheet::default() };
        let filter = self.filter.to_lowercase();
        match table {
            Table::Findings => findings::sheet(shown, &self.trends, &filter),
            Table::Lines => lines::sheet(&shown.tables, &filter),
            Table::Functions => functions::sheet(&shown.tables, &self.folded, &filter),
        }
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursors[self.table as usize]
    }

    pub fn cursor_mut(&mut self) -> (&mut Cursor, &mut Sheet) {
        (&mut self.cursors[self.table as usize], &mut self.sheet)
    }

    pub fn is_live(&self) -> bool {
        self.shown.as_ref().is_none_or(|shown| shown.update.live.is_some())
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

    /// The places in the report of the finding's lines, this one among them.
    pub fn siblings(&self) -> Vec<usize> {
        let finding = self.tables.lines.get(self.line).and_then(|line| line.finding);
        let lines = self.tables.lines.iter();
        let siblings =
            lines.filter(|l| l.index == self.line || finding.is_some() && l.finding == finding);
        siblings.map(|line| line.index).collect()
    }

    pub fn turn(&mut self, direction: isize) {
        let siblings = self.siblings();
        let place = siblings.iter().position(|line| *line == self.line).unwrap_or(0);
        self.line = *siblings.get(place.saturating_add_signed(direction)).unwrap_or(&self.line);
    }
}
