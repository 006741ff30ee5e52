//! Makes the README's pictures: the real view of `demo`, read off a terminal and drawn as SVG, and
//! the top of an HTML report.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::browser::Browser;
use crate::shell::{as_root, release_binary, root, target_dir};
use crate::terminal::Terminal;

const PAGE_WIDTH: u32 = 1100;
const COLUMNS: u16 = 100;
const ROWS: u16 = 28;
/// The width and height of a character, in pixels.
const CELL: (usize, usize) = (9, 19);
const MARGIN: usize = 14;
const PAPER: &str = "#16181d";
const INK: &str = "#d7dae0";
const COLOURS: [&str; 8] =
    [PAPER, "#ff7b72", "#7ee787", "#e3b341", "#79c0ff", "#d2a8ff", "#56d4dd", INK];

pub fn run() -> Result<()> {
    let binary = release_binary()?;
    let pictures = [("live-view.svg", view(&binary)?.into()), ("report.png", report(&binary)?)];
    for (name, bytes) in pictures {
        let path = root().join("docs").join(name);
        std::fs::write(&path, bytes)?;
        println!("{}", path.display());
    }
    Ok(())
}

/// Takes a screenshot of an HTML report, as far as its first finding's evidence.
fn report(binary: &Path) -> Result<Vec<u8>> {
    let (page, mut command) = (target_dir().join("report.html"), Command::new(binary));
    command.args(["report", "--format=html", "-o"]).arg(&page).arg("-i");
    ensure!(command.arg(root().join("tests/fixtures/snapshot-advised.json")).status()?.success());
    let mut browser = Browser::start()?;
    browser.open(&page, PAGE_WIDTH, "light")?;
    let height = browser.evaluate("document.querySelector('details').offsetTop")?;
    browser.screenshot(height.as_f64().context("the page has no evidence")?)
}

fn view(binary: &Path) -> Result<String> {
    let command = as_root(binary)?;
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words: Vec<_> = words.map(|word| format!("'{}'", word.display())).collect();
    let terminal = Terminal::open(&target_dir(), COLUMNS, ROWS)?;
    terminal.enter(&format!("{} demo --duration 20", words.join(" ")))?;
    terminal.wait_for("false sharing")?;
    // Long enough to fill the sparkline.
    std::thread::sleep(Duration::from_secs(11));
    let screen = terminal.tmux(&["capture-pane", "-p", "-e", "-N"])?;
    terminal.press("q")?;
    svg(&screen)
}

/// The terminal's current text style.
#[derive(Clone, Copy, Default)]
struct Pen {
    colour: Option<&'static str>,
    bold: bool,
    dim: bool,
    reversed: bool,
}

impl Pen {
    /// Applies the parameters of an SGR escape, as far as the view uses them.
    fn set(&mut self, parameters: &str) {
        let mut codes = parameters.split(';').map(|code| code.parse().unwrap_or(0));
        while let Some(code) = codes.next() {
            match code {
                0 => *self = Self::default(),
                1 => self.bold = true,
                2 => self.dim = true,
                7 => self.reversed = true,
                30..=37 | 39 => self.colour = COLOURS.get(code - 30).copied(),
                38 => self.colour = codes.nth(1).and_then(|index| COLOURS.get(index).copied()),
                _ => {}
            }
        }
    }

    fn draw(self, text: &str, column: usize, row: usize, svg: &mut String) -> std::fmt::Result {
        let (x, y) = (MARGIN + column * CELL.0, MARGIN + row * CELL.1);
        let mut fill = self.colour.unwrap_or(INK);
        if self.reversed {
            let size = format!(r#"width="{}" height="{}""#, text.chars().count() * CELL.0, CELL.1);
            writeln!(svg, r#"<rect x="{x}" y="{y}" {size} fill="{fill}"/>"#)?;
            fill = PAPER;
        }
        // Each word is placed by itself, so that the columns line up in any font.
        let mut x = x;
        for word in text.split(' ') {
            let width = word.chars().count() * CELL.0;
            if width > 0 {
                let word = word.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                let weight = if self.bold { r#" font-weight="bold""# } else { "" };
                let opacity = if self.dim { r#" opacity=".5""# } else { "" };
                let place = format!(r#"x="{x}" y="{}" textLength="{width}""#, y + 14);
                writeln!(svg, r#"<text {place} fill="{fill}"{weight}{opacity}>{word}</text>"#)?;
            }
            x += width + CELL.0;
        }
        Ok(())
    }
}

fn svg(screen: &str) -> Result<String> {
    let width = usize::from(COLUMNS) * CELL.0 + 2 * MARGIN;
    let height = usize::from(ROWS) * CELL.1 + 2 * MARGIN;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"
 font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="15">
<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>
"#
    );
    let mut pen = Pen::default();
    for (row, line) in screen.lines().enumerate() {
        let mut column = 0;
        for (index, mut text) in line.split("\x1b[").enumerate() {
            if let Some((parameters, rest)) = text.split_once('m').filter(|_| index > 0) {
                pen.set(parameters);
                text = rest;
            }
            pen.draw(text, column, row, &mut svg)?;
            column += text.chars().count();
        }
    }
    Ok(svg + "</svg>\n")
}
