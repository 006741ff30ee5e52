//! The screen: a header, one panel, and a line of keys.

mod code;
mod details;
mod empty;
mod header;
mod help;
mod origins;
mod prose;
mod table;

use prose::Panel;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::app::{App, Details, TableKind};
use super::support::TerminalSupport;
use crate::names::cut_middle;

pub fn draw(app: &mut App, frame: &mut Frame, support: TerminalSupport) {
    let width = usize::from(frame.area().width);
    let header = header::lines(app, width);
    let heights =
        [Constraint::Length(header.len() as u16), Constraint::Fill(1), Constraint::Length(1)];
    let [top, body, bottom] = Layout::vertical(heights).areas(frame.area());
    let height = usize::from(body.height);
    app.page = height.saturating_sub(2).max(1) as isize;

    let panel = if let Some(mut top) = app.help {
        let visible = scrolled(help::lines(app, width), &mut top, height);
        app.help = Some(top);
        visible
    } else if let Some(details) = &mut app.details {
        let mut title = match details.instructions {
            Some(_) => code::instructions(details, width),
            None => details::lines(details, width),
        };
        let rest = title.split_off(title.len().min(1));
        let top =
            details.instructions.as_mut().map_or(&mut details.top, |it| it.top.get_or_insert(0));
        [title, scrolled(rest, top, height.saturating_sub(1))].concat()
    } else if app.data.rows.is_empty() {
        empty::lines(app, width)
    } else {
        table::lines(app, width, height)
    };
    put(frame, top, header);
    put(frame, body, panel);
    put(frame, bottom, vec![footer(app, width)]);
    support.fit(frame.buffer_mut());
}

fn put(frame: &mut Frame, area: Rect, lines: Panel) {
    area.rows().zip(lines).for_each(|(row, line)| frame.render_widget(line, row));
}

/// Returns the lines that fit, with a last line that says when there are more.
fn scrolled(mut lines: Panel, top: &mut usize, height: usize) -> Panel {
    *top = lines.len().saturating_sub(height).min(*top);
    lines.drain(..*top);
    if lines.len() > height && height > 1 {
        let more = lines.len() - (height - 1);
        lines.truncate(height - 1);
        lines.push(Line::from(format!("↓ {more} more lines")).dim());
    }
    lines
}

fn footer(app: &App, width: usize) -> Line<'static> {
    if app.typing_filter {
        return Line::from(format!("/{}▏  Enter keeps the filter, Esc clears it", app.filter));
    }
    if let Some(notice) = &app.notice {
        return Line::from(cut_middle(notice, width)).bold();
    }
    let mut keys = vec![("?", "help"), ("q", "quit")];
    keys.extend(match (app.help, &app.details, app.table) {
        (Some(_), ..) | (_, Some(Details { instructions: Some(_), .. }), _) => {
            &[("Esc", "back"), ("↑↓", "scroll")][..]
        }
        (_, Some(_), _) => &[
            ("Esc", "back"),
            ("a", "code"),
            ("↑↓←→", "scroll"),
            ("[ ]", "line"),
            ("s", "full names"),
        ],
        (.., TableKind::Functions) => {
            &[("Tab", "back"), ("Enter", "details"), ("e", "fold"), ("/", "filter")]
        }
        _ => &[("Enter", "details"), ("Tab", "funcs"), ("/", "filter")],
    });
    if app.is_live() && app.help.is_none() {
        keys.push(("t", if app.shows_totals() { "recent" } else { "totals" }));
        keys.push(("p", if app.pause.is_some() { "go on" } else { "pause" }));
    }
    keys.extend(app.help.is_none().then_some(("w", "save")));
    if app.help.is_none() && app.details.is_none() && app.table != TableKind::Functions {
        let other = if app.table == TableKind::Lines { "findings" } else { "lines" };
        keys.extend([("<>", "sort"), ("l", other)]);
    }
    let mut line = Line::default();
    for (key, action) in keys {
        let pair = [key.bold().cyan(), Span::raw(format!(" {action}  "))];
        if line.width() + pair.iter().map(Span::width).sum::<usize>() <= width + 2 {
            line.extend(pair);
        }
    }
    line
}
