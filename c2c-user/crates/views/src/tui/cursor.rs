//! Where the user is in a table, and how they have sorted it.

use super::sheet::{Row, RowId, Sheet};

#[derive(Default)]
pub struct Cursor {
    pub position: usize,
    /// What the cursor is on, which it follows when the order changes.
    on: Option<RowId>,
    /// The first row and the first column on the screen.
    pub top: usize,
    pub left: usize,
    /// A title. Unset: worst first.
    sorted_by: Option<String>,
    reversed: bool,
    /// Set until the sorted column has been scrolled into sight.
    pub seeks_sorted: bool,
}

impl Cursor {
    /// Sorts a fresh sheet, and finds the selected row in it.
    pub fn arrange(&mut self, sheet: &mut Sheet) {
        match self.sorted(sheet) {
            Some((column, descends)) => sheet.rows.sort_by(|a, b| {
                let (a, b) = if descends { (b, a) } else { (a, b) };
                let cells = a.cells.get(column).zip(b.cells.get(column));
                cells.map_or(std::cmp::Ordering::Equal, |(a, b)| a.compare(b))
            }),
            None if self.reversed => sheet.rows.reverse(),
            None => {}
        }
        let is_on = |row: &Row| Some(&row.id) == self.on.as_ref();
        if !self.selected(sheet).is_some_and(is_on) {
            self.position = sheet.rows.iter().position(is_on).unwrap_or(self.position);
        }
        self.step(0, sheet);
    }

    pub fn step(&mut self, rows: isize, sheet: &Sheet) {
        let last = sheet.rows.len().saturating_sub(1);
        self.position = self.position.saturating_add_signed(rows).min(last);
        if let Some(row) = self.selected(sheet) {
            self.on = Some(row.id.clone());
        }
    }

    pub fn selected<'a>(&self, sheet: &'a Sheet) -> Option<&'a Row> {
        sheet.rows.get(self.position)
    }

    /// The sorted column, and whether it descends, as numbers do at first.
    pub fn sorted(&self, sheet: &Sheet) -> Option<(usize, bool)> {
        let title = self.sorted_by.as_ref()?;
        let mut headings = sheet.headings.iter().enumerate();
        let (column, heading) = headings.find(|(_, heading)| heading.title == *title)?;
        Some((column, heading.is_text == self.reversed))
    }

    /// Goes round the columns, and "worst first" between the last and the first.
    pub fn sort_by_next(&mut self, direction: isize, sheet: &Sheet) {
        let count = sheet.headings.len();
        let current = self.sorted(sheet).map_or(count, |(column, _)| column);
        let next = (current + count + 1).saturating_add_signed(direction) % (count + 1);
        self.sorted_by = sheet.headings.get(next).map(|heading| heading.title.clone());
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

    /// Scrolls as little as brings the cursor into `height` rows.
    pub fn scroll_into(&mut self, height: usize, rows: usize) {
        let least = (self.position + 1).saturating_sub(height.max(1));
        self.top = self.top.min(rows.saturating_sub(height)).clamp(least, self.position);
    }
}
