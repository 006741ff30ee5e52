//! What each key does.

use c2c_model::ViewPeriod;
use crossterm::event::KeyCode::{self, Char};
use crossterm::event::{KeyEvent, KeyModifiers};

use super::app::{App, Details, Instructions, Pause, TableKind};
use super::table::RowId;
use super::update::Request;

pub const KEYS: &[(&str, &str)] = &[
    ("↑ ↓ j k", "Move or scroll; also PgUp, PgDn, Home and End"),
    ("← →", "Scroll a table's columns, where < or > marks that there are more"),
    ("Enter d", "Open the details of the selected line"),
    ("a", "Show the selected finding's instructions, with their samples"),
    ("[ ]", "In the details: the finding's previous or next line"),
    ("Esc", "Go back, or clear the filter"),
    ("Tab", "Switch to perf's function view and back; e or + folds a function"),
    ("l", "Switch between the findings and perf's table of lines"),
    ("< > r", "Sort by the previous or the next column; reverse the order"),
    ("/", "Filter by verdict, object, field, function, source, thread or address"),
    ("t", "Switch between the last few seconds and the totals of the run"),
    ("p Space", "Pause the view, while sampling goes on"),
    ("w", "Save the totals as a snapshot, for `report` and `diff`"),
    ("n", "Cycle the format of the NUMA nodes, with hardware samples"),
    ("s", "Show names at full length"),
    ("?", "This help"),
    ("q", "Quit; Ctrl-Z suspends and Ctrl-L repaints"),
];

/// What a key asks of the world outside the view.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Quit,
    Suspend,
    Repaint,
    Ask(Request),
}

impl App {
    pub fn press(&mut self, key: KeyEvent) -> Option<Effect> {
        self.notice = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                Char('c') => Some(Effect::Quit),
                Char('z') => Some(Effect::Suspend),
                Char('l') => Some(Effect::Repaint),
                _ => None,
            };
        }
        match key.code {
            code if self.typing_filter => self.type_filter(code),
            Char('q') => return Some(Effect::Quit),
            Char('t' | 'p' | ' ') if !self.is_live() => {
                self.notice = Some("That key is for a live run, and this is a file.".into());
            }
            Char('t') => {
                self.resume();
                let span =
                    if self.shows_totals() { ViewPeriod::Recent } else { ViewPeriod::Totals };
                return Some(Effect::Ask(Request::Show(span)));
            }
            Char('w') => {
                (self.notice, self.last_message) = (Some("Saving…".into()), None);
                return Some(Effect::Ask(Request::Save));
            }
            Char('p' | ' ') if self.pause.is_some() => self.resume(),
            Char('p' | ' ') => self.pause = Some(Pause::default()),
            Char('n') => {
                if !self.shown.as_ref().is_some_and(|shown| shown.tables.has_hardware()) {
                    self.notice = Some("NUMA nodes come with hardware samples only.".into());
                }
                self.display.node_format = self.display.node_format.next();
                self.redisplay();
            }
            Char('s') => {
                self.display.full_symbols ^= true;
                self.redisplay();
            }
            Char('?') | KeyCode::F(1) => self.help = self.help.xor(Some(0)),
            code => self.navigate(code),
        }
        None
    }

    fn type_filter(&mut self, code: KeyCode) {
        match code {
            Char(c) if !c.is_control() => self.filter.push(c),
            KeyCode::Backspace => drop(self.filter.pop()),
            KeyCode::Esc => (self.filter, self.typing_filter) = (String::new(), false),
            KeyCode::Enter => self.typing_filter = false,
            _ => {}
        }
        self.tabulate();
    }

    /// Handles a key that moves about. It may scroll too far, since drawing clamps the position.
    fn navigate(&mut self, code: KeyCode) {
        let (down, right) = match code {
            KeyCode::Up | Char('k') => (-1, 0),
            KeyCode::Down | Char('j') => (1, 0),
            KeyCode::PageUp => (-self.page, 0),
            KeyCode::PageDown => (self.page, 0),
            KeyCode::Home | Char('g') => (isize::MIN, 0),
            KeyCode::End | Char('G') => (isize::MAX, 0),
            KeyCode::Left => (0, -1),
            KeyCode::Right => (0, 1),
            _ => (0, 0),
        };
        let back = matches!(code, KeyCode::Esc | KeyCode::Backspace | KeyCode::Enter | Char('d'));
        if let Some(top) = self.help {
            self.help = (!back).then(|| top.saturating_add_signed(down));
        } else if let Some(Details { instructions: shown @ Some(_), .. }) = &mut self.details {
            let top = shown.take().and_then(|it| it.top).map(|top| top.saturating_add_signed(down));
            *shown = (!back && code != Char('a')).then_some(Instructions { top });
        } else if let Some(details) = &mut self.details {
            details.top = details.top.saturating_add_signed(down);
            details.left = details.left.saturating_add_signed(right);
            match code {
                Char('a') => details.instructions = Some(Instructions::default()),
                Char('[') => details.turn(-1),
                Char(']') => details.turn(1),
                KeyCode::Tab => (self.details, self.table) = (None, TableKind::Functions),
                _ if back => self.details = None,
                _ => {}
            }
            self.tabulate();
        } else if (down, right) == (0, 0) {
            self.command_table(code);
        } else {
            let (cursor, data) = self.cursor_mut();
            cursor.step(down, data);
            cursor.left = cursor.left.saturating_add_signed(right);
        }
    }

    fn command_table(&mut self, code: KeyCode) {
        let selected = self.cursor().selected(&self.data).map(|row| (row.id.clone(), row.line));
        let is_tree = self.table == TableKind::Functions;
        match (code, selected) {
            (KeyCode::Enter | Char('d' | 'a'), Some((_, Some(line)))) => {
                let instructions = (code == Char('a')).then(Instructions::default);
                let details = self.shown.as_ref().map(|s| Details::new(s.tables.clone(), line));
                self.details = details.map(|details| Details { instructions, ..details });
            }
            (Char('e' | '+'), Some((RowId::Function(reader, ..), _))) => {
                match self.folded.iter().position(|folded| *folded == reader) {
                    Some(index) => drop(self.folded.remove(index)),
                    None => self.folded.push(reader.clone()),
                }
                let (cursor, data) = self.cursor_mut();
                let own_row = RowId::Function(reader, None, None);
                cursor.position = data.rows.iter().position(|row| row.id == own_row).unwrap_or(0);
                cursor.step(0, data);
            }
            (KeyCode::Esc, _) if !self.filter.is_empty() => self.filter.clear(),
            (KeyCode::Tab | KeyCode::Esc, _) if is_tree => self.table = self.home,
            (KeyCode::Tab, _) => self.table = TableKind::Functions,
            (KeyCode::Esc, _) => {
                (self.table, self.home) = (TableKind::Findings, TableKind::Findings)
            }
            (Char('l'), _) => {
                self.home = if self.table == TableKind::Lines {
                    TableKind::Findings
                } else {
                    TableKind::Lines
                };
                self.table = self.home;
            }
            (Char('/'), _) => self.typing_filter = true,
            (Char('r'), _) if !is_tree => self.cursor_mut().0.reverse(),
            (Char(key @ ('<' | ',' | '>' | '.')), _) if !is_tree => {
                let (cursor, data) = self.cursor_mut();
                cursor.sort_by_next(if matches!(key, '<' | ',') { -1 } else { 1 }, data);
            }
            _ => return,
        }
        self.tabulate();
    }
}
