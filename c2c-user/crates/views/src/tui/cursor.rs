//! Where the user is in a table, and how they have sorted it.

use super::table::{RowId, TableData, TableRow};

/// The selection, the scroll position and the sort order of one table.
#[derive(Default)]
pub struct Cursor {
    pub position: usize,
    /// What the cursor is on, which it follows when the order changes.
    on: Option<RowId>,
    /// The first row and the first column on the screen.
    pub top: usize,
    pub left: usize,
    /// The title of the column that the table is sorted by. If it is unset, the worst row comes
    /// first.
    sorted_by: Option<String>,
    reversed: bool,
    /// This is set until the sorted column has been scrolled into sight.
    pub seeks_sorted: bool,
}

impl Cursor {
    /// Sorts a table that has just been filled, and finds the selected row in it.
    pub fn arrange(&mut self, data: &mut TableData) {
        match self.sorted(data) {
            Some((column, descends)) => data.rows.sort_by(|a, b| {
                let (a, b) = if descends { (b, a) } else { (a, b) };
                let cells = a.cells.get(column).zip(b.cells.get(column));
                cells.map_or(std::cmp::Ordering::Equal, |(a, b)| a.compare(b))
            }),
            None if self.reversed => data.rows.reverse(),
            None => {}
        }
        let is_on = |row: &TableRow| Some(&row.id) == self.on.as_ref();
        if !self.selected(data).is_some_and(is_on) {
            self.position = data.rows.iter().position(is_on).unwrap_or(self.position);
        }
        self.step(0, data);
    }

    pub fn step(&mut self, rows: isize, data: &TableData) {
        let last = data.rows.len().saturating_sub(1);
        self.position = self.position.saturating_add_signed(rows).min(last);
        if let Some(row) = self.selected(data) {
            self.on = Some(row.id.clone());
        }
    }

    pub fn selected<'a>(&self, data: &'a TableData) -> Option<&'a TableRow> {
        data.rows.get(self.position)
    }

    /// Returns the sorted column, and whether it descends, as numbers do at first.
    pub fn sorted(&self, data: &TableData) -> Option<(usize, bool)> {
        let title = self.sorted_by.as_ref()?;
        let mut headings = data.headings.iter().enumerate();
        let (column, heading) = headings.find(|(_, heading)| heading.title == *title)?;
        Some((column, heading.is_text == self.reversed))
    }

    /// Sorts by the previous or the next column. "Worst first" comes between the last and the
    /// first.
    pub fn sort_by_next(&mut self, direction: isize, data: &TableData) {
        let count = data.headings.len();
        let current = self.sorted(data).map_or(count, |(column, _)| column);
        let next = (current + count + 1).saturating_add_signed(direction) % (count + 1);
        self.sorted_by = data.headings.get(next).map(|heading| heading.title.clone());
        (self.reversed, self.seeks_sorted) = (false, true);
    }

    pub fn reverse(&mut self) {
        self.reversed = !self.reversed;
    }

    pub fn order(&self) -> String {
        match (&self.sorted_by, self.reversed) {
            (None, false) => "worst first".into(),
            (None, true) => "worst last".into(),
            (Some(title), _) => format!("by {title}"),
        }
    }

    /// Scrolls just far enough to bring the cursor into `height` rows.
    pub fn scroll_into(&mut self, height: usize, rows: usize) {
        let least = (self.position + 1).saturating_sub(height.max(1));
        self.top = self.top.min(rows.saturating_sub(height)).clamp(least, self.position);
    }
}
