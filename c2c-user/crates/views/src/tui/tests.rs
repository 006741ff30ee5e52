use std::sync::Arc;
use std::time::Duration;

use c2c_model::Verdict::{FalseSharing, Mixed, TrueSharing, Unconfirmed};
use c2c_model::{Address, ViewPeriod};
use c2c_report::sample::{healthy, recording};
use c2c_report::{Frame, Report};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use insta::assert_snapshot;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::style::Color;

use super::app::App;
use super::keys::Effect;
use super::support::TerminalSupport;
use super::{Live, Request, Update, panels};
use crate::Display;

const ALL: TerminalSupport = TerminalSupport { colour: true, unicode: true };
const CONFIG: &[&str] = &["Config.mask@lookup", "Config.last_used@touch"];
const POOL: &[&str] = &["Pool.limit@run_job", "Pool.started@scheduler::Pool::start_next_job"];

fn busy(config_percent: f64) -> Report {
    let mut report = healthy()
        .with(FalseSharing, config_percent, "config", CONFIG)
        .with(TrueSharing, 12.5, "queue_lock", &["Lock.word@acquire", "Lock.word@release"])
        .with(Mixed, 6.0, "pool", POOL)
        .with(Unconfirmed, 0.4, "", &["@", "@"]);
    let frame =
        |name: &str| Frame { address: Address(1), symbol: Some(name.into()), ..Frame::default() };
    report.lines[0].accesses[0].callers = Some([frame("serve"), frame("worker_main")].into());
    report
}

fn update(report: Report, second: u64) -> Update {
    let elapsed = Duration::from_secs(second);
    let live = Live { elapsed, own_cpu_percent: 0.3, own_memory_bytes: 24_000_000 };
    Update { report: Arc::new(report), span: ViewPeriod::Recent, live: Some(live), message: None }
}

struct View(App);

impl View {
    fn live(reports: impl IntoIterator<Item = Report>) -> Self {
        let mut app = App::new(Display::default());
        (1..).zip(reports).for_each(|(second, s)| app.update(Some(update(s, second))));
        Self(app)
    }

    fn file(report: Report) -> Self {
        let mut view = Self::live([]);
        view.0.update(Some(Update { live: None, span: ViewPeriod::Totals, ..update(report, 0) }));
        view
    }

    fn press(&mut self, code: KeyCode) -> Option<Effect> {
        self.0.press(KeyEvent::new(code, KeyModifiers::NONE))
    }

    fn keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.press(match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                '←' => KeyCode::Left,
                '→' => KeyCode::Right,
                key => KeyCode::Char(key),
            });
        }
        self
    }

    fn buffer(&mut self, width: u16, height: u16, support: TerminalSupport) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| panels::draw(&mut self.0, frame, support)).unwrap().buffer.clone()
    }

    fn at(&mut self, width: u16, height: u16) -> String {
        let buffer = self.buffer(width, height, ALL);
        let rows = buffer.content.chunks(width.into());
        let rows = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
        rows.map(|row| format!("{}\n", row.trim_end())).collect()
    }

    fn screen(&mut self) -> String {
        self.at(80, 24)
    }

    fn selected(&mut self) -> String {
        self.screen().lines().find(|row| row.starts_with('>')).unwrap().into()
    }
}

#[test]
fn findings() {
    let mut view = View::live([14.0, 20.0, 30.0, 27.1].map(busy));
    assert_snapshot!("findings", view.screen());
    assert_snapshot!("findings_wide", view.at(160, 36));
}

#[test]
fn details() {
    assert_snapshot!(View::live([busy(27.1)]).keys("\n").screen());
}

#[test]
fn the_details_have_the_layout_and_the_source_and_a_has_the_instructions() {
    let mut view = View::file(crate::tests::whole("count"));
    let details = view.keys("d").at(100, 70);
    for text in
        ["It began at about 0:02", "+     _Alignas(64) long count;", "600 r >    12  if (limit)"]
    {
        assert!(details.contains(text), "{details}");
    }
    let code = view.keys("a").screen();
    assert!(code.contains("Instructions") && code.contains("600 >"), "{code}");
}

#[test]
fn functions() {
    assert_snapshot!(View::live([busy(27.1)]).keys("\tjjjje").screen());
}

#[test]
fn help() {
    assert_snapshot!(View::live([busy(27.1)]).keys("?").at(80, 72));
}

#[test]
fn a_recording_has_hitm_columns_and_no_time() {
    let mut view = View::file(recording());
    assert_snapshot!("recording", view.screen());
    assert_snapshot!("recording_lines", view.keys("l").at(120, 8));
    assert!(view.keys("dnn").at(400, 24).contains("Node{cpu list}"));
}

#[test]
fn an_empty_view_says_whether_it_can_see() {
    assert!(View::live([]).screen().contains("Waiting for the first samples"));
    assert!(View::live([healthy()]).screen().contains("Nothing is contended"));
    let blind = Report { blind: Some("The target is idle.".into()), ..healthy() };
    let screen = View::live([blind]).screen();
    assert!(screen.contains("Cannot see") && screen.contains("The target is idle."), "{screen}");
    assert!(!screen.contains("Nothing is contended"));
}

#[test]
fn the_selection_stays_on_its_line_when_the_order_changes() {
    let mut view = View::live([busy(27.1)]);
    assert!(view.keys("j").selected().contains("queue_lock"));
    let mut reordered = busy(1.0);
    reordered.findings.swap(0, 1);
    (reordered.lines[0].finding, reordered.lines[1].finding) = (Some(1), Some(0));
    view.0.update(Some(update(reordered, 2)));
    assert!(view.screen().contains("1 of 4") && view.selected().contains("queue_lock"));
    assert!(view.keys("r").screen().contains("4 of 4") && view.selected().contains("queue_lock"));
    // By time, descending: 12.5% now leads 6%, 1% and 0.4%.
    let screen = view.keys(">>>").screen();
    assert!(screen.contains("1 of 4, by Time") && screen.contains("Time▼"), "{screen}");
    assert!(view.keys("j").selected().contains("pool"));
}

#[test]
fn a_fixed_problem_leaves_the_table_but_not_its_open_details() {
    let mut view = View::live([busy(27.1)]);
    view.keys("d").0.update(Some(update(healthy(), 2)));
    assert!(view.screen().contains("no longer listed") && view.screen().contains("Config.mask"));
    assert!(view.keys("\x1b").screen().contains("Nothing is contended"));
    view.0.update(Some(update(busy(13.5), 3)));
    assert!(view.selected().contains("█ ▄"), "{}", view.selected());
}

#[test]
fn the_filter_matches_any_name_and_its_letters_are_not_commands() {
    let mut view = View::live([busy(27.1)]);
    for (filter, object) in [("queue", "queue_lock"), ("START_NEXT", "pool"), ("false", "config")] {
        let screen = view.keys(&format!("/{filter}\n")).screen();
        assert!(screen.contains("1 of 1") && view.selected().contains(object), "{screen}");
        assert!(view.keys("\x1b").screen().contains("of 4"));
    }
    view.keys("/");
    assert_eq!(view.press(KeyCode::Char('q')), None);
    assert!(view.keys("qq").screen().contains("Nothing matches"));
}

#[test]
fn a_pause_holds_the_screen_and_ends_on_the_newest_update() {
    let mut view = View::live([busy(27.1)]);
    let held = view.keys("p").screen();
    view.0.update(Some(update(busy(44.4), 2)));
    assert!(held.contains("PAUSED") && view.screen() == held);
    assert!(view.keys("p").screen().contains("44.4%"));
}

#[test]
fn totals_and_saving_are_asked_of_the_run() {
    let mut view = View::live([busy(27.1)]);
    let asks = |period| Some(Effect::Ask(Request::Show(period)));
    assert_eq!(view.press(KeyCode::Char('t')), asks(ViewPeriod::Totals));
    assert_eq!(view.press(KeyCode::Char('w')), Some(Effect::Ask(Request::Save)));
    let message = Some("Saved here.json".into());
    view.0.update(Some(Update { span: ViewPeriod::Totals, message, ..update(busy(27.1), 62) }));
    let screen = view.screen();
    assert!(screen.contains("totals of 0:01:02") && screen.contains("Saved here.json"));
    assert_eq!(view.press(KeyCode::Char('t')), asks(ViewPeriod::Recent));
    assert_eq!(View::file(busy(27.1)).press(KeyCode::Char('t')), None);
}

#[test]
fn s_shows_a_name_at_full_length() {
    let mut view = View::live([busy(27.1)]);
    let row =
        |view: &mut View| view.screen().lines().find(|r| r.contains("  store")).unwrap().to_owned();
    assert!(!row(view.keys("jjd")).contains("scheduler::"));
    assert!(row(view.keys("s")).contains("scheduler::Pool::start_next_job"));
}

#[test]
fn without_colour_the_text_is_the_same() {
    let mut view = View::live([busy(27.1)]);
    let (coloured, plain) =
        (view.buffer(80, 24, ALL), view.buffer(80, 24, TerminalSupport { colour: false, ..ALL }));
    assert!(coloured.content.iter().any(|cell| cell.fg != Color::Reset));
    for (coloured, plain) in coloured.content.iter().zip(&plain.content) {
        assert_eq!(plain.symbol(), coloured.symbol());
        assert_eq!([plain.fg, plain.bg], [Color::Reset; 2]);
    }
}

#[test]
fn in_ascii_each_of_the_views_own_signs_has_a_stand_in() {
    let mut view = View::live([busy(3.0), busy(15.0), busy(27.1)]);
    for key in ["", "\n", "\x1b?", "\x1b\t", "\t/"] {
        view.keys(key);
        let (full, plain) = (
            view.buffer(80, 24, ALL),
            view.buffer(80, 24, TerminalSupport { unicode: false, ..ALL }),
        );
        assert_ne!(full, plain);
        for (full, plain) in full.content.iter().map(|it| it.symbol()).zip(&plain.content) {
            let plain = plain.symbol();
            assert!(plain.is_ascii() && (plain == "?") == (full == "?"), "{full}");
        }
    }
}

#[test]
fn no_keys_at_any_size_cause_a_panic() {
    let keys: Vec<_> = "jjkgG←→→\n\t\x1b\x1bda[]el<>r/tpwns?名".chars().collect();
    let wide =
        healthy().with(Mixed, 9.0, &"名前".repeat(90), &[&format!("é@{}", "値".repeat(200))]);
    let reports = [busy(27.1), healthy(), recording(), wide, crate::tests::whole("名前")];
    let mut random = fastrand::Rng::with_seed(6);
    let mut view = View::live([]);
    for second in 0..3000 {
        if random.u8(..8) == 0 {
            view.0.update(Some(update(random.choice(&reports).unwrap().clone(), second / 9)));
        }
        view.keys(&random.choice(&keys).unwrap().to_string());
        let most = if random.bool() { 6 } else { 50 };
        view.buffer(random.u16(..most * 2), random.u16(..most), ALL);
    }
}
