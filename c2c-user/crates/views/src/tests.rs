//! Tests the HTML, Markdown and SARIF reports, and what they share with the text report.

use std::io::{self, Write};

use c2c_model::Verdict::{FalseSharing, TrueSharing};
use c2c_model::{AccessKind, Address, Location, Text};
use c2c_report::sample::{PROGRAM, executable, healthy};
use c2c_report::{
    Access, CostSeries, Cure, Draft, DraftRow, Edit, Frame, Instruction, Listing, MemberUsers,
    Passage, Remedy, Report, Timeline,
};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::Value;

use crate::timeline::History;
use crate::{Display, Tables, diff, html, markdown, sarif, tables, words};

const SOURCE: &str = "/src/my server/server.c";
const HOSTILE: [&str; 6] = [
    "<script>EVIL()</script>",
    "\"><img src=EVIL onerror=EVIL>",
    "` [EVIL](http://EVIL.invalid) `",
    "``` ![EVIL](EVIL) | EVIL | **EVIL**",
    "`</details><b>EVIL</b> @EVIL www.EVIL.invalid",
    "{0} `` EVIL \\` &lt;EVIL&gt;",
];

pub(crate) fn printed(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn page(write: fn(&Report, &Display, &mut dyn Write) -> io::Result<()>, run: &Report) -> String {
    printed(|out| write(run, &Display::default(), out))
}

fn text(report: &Report, display: Display) -> String {
    let summary = printed(|out| words::write(report, &display, out));
    summary + &printed(|out| tables::write(&Tables::new(report.clone().into(), &display), out))
}

fn as_sarif(report: &Report) -> Value {
    let in_repository = |path: &str| path.strip_prefix("/src/").map(String::from);
    let log = printed(|out| sarif::write(report, &in_repository, out));
    serde_json::from_str::<Value>(&log).unwrap()["runs"][0].take()
}

/// Returns a report with a finding that has all its parts, and with `name` in each text that a
/// target chooses.
pub(crate) fn whole(name: &str) -> Report {
    let mut run = healthy().with(FalseSharing, 30.0, name, &["limit@check", "count@add"]);
    let place = |line| Some(Location { path: SOURCE.into(), line });
    let name = Text::from(name);
    let row = |offset: u64, ty: &str| DraftRow {
        text: format!("    {ty} {name};").into(),
        offset: Some(offset),
        bytes: Some(8),
        cache_line: Some(offset / 64),
        written_by: Some(MemberUsers { threads: 1, functions: vec![name.clone()] }),
        ..DraftRow::default()
    };
    let draft = |bytes, rows: [DraftRow; 2]| Draft {
        bytes: Some(bytes),
        starts_at: None,
        rows: rows.into(),
    };
    let aligned =
        DraftRow { change: Some(c2c_report::RowChange::Aligned), ..row(64, "_Alignas(64) long") };
    let edit = Edit {
        name: name.clone(),
        declared: place(4),
        before: draft(16, [row(0, "long"), row(8, "long")]),
        after: draft(128, [row(0, "long"), aligned]),
    };
    let finding = &mut run.findings[0];
    let cure = Cure::new(Remedy::SeparateFields, format!("Move `{name}`."));
    finding.cures = vec![Cure { edits: vec![edit], ..cure }];
    finding.timeline = Some(CostSeries::WastedCpus(vec![0.0, 0.0, 1.2, 0.6]));
    let instruction =
        Instruction { text: name.clone(), timer_samples: 600, ..Instruction::default() };
    let (function, instructions) = (Some(name.clone()), vec![instruction]);
    finding.listings = vec![Listing { function, object_file: None, instructions }];
    for (access, line) in run.lines[0].accesses.iter_mut().zip([12, 13]) {
        let caller = Frame { symbol: Some(name.clone()), ..Frame::default() };
        (access.location, access.callers) = (place(line).map(Into::into), Some([caller].into()));
    }
    let access = &mut run.lines[0].accesses[1];
    let field = c2c_report::spelling::parse_field(&name, &[]);
    (access.field, access.symbol) = (Some(field.clone()), Some(name.clone()));
    run.lines[0].fields[1].name = field;
    let lines = vec!["if (limit)".into(), format!("    {name}++;").into()];
    run.passages = vec![Passage { path: SOURCE.into(), first_line: 12, lines, is_newer: false }];
    run.timeline = Some(Timeline { ends_s: vec![1.0, 2.0, 3.0, 4.0], busy_cpus: None });
    (run.threads[0].name, run.host) = (Some(name.clone()), Some(name.clone()));
    Report { notes: vec![format!("{name} is stripped.").into()], target: name, ..run }
}

#[test]
fn a_whole_finding_as_text() {
    insta::assert_snapshot!(text(&whole("count"), Display::default()));
}

#[test]
fn no_source_shows_none_in_any_format() {
    let (run, display) = (whole("count"), Display { no_source: true, ..Display::default() });
    for write in [words::write, html::write, markdown::write] {
        assert!(page(write, &run).contains("if (limit)"));
        assert!(!printed(|out| write(&run, &display, out)).contains("if (limit)"));
    }
}

#[test]
fn a_targets_names_stay_text_in_html() {
    let tags = |name| {
        let page = page(html::write, &whole(name));
        let names = page.split('<').map(|tag| tag.split([' ', '>']).next().unwrap().to_owned());
        std::collections::BTreeSet::from_iter(names)
    };
    HOSTILE.iter().for_each(|name| assert_eq!(tags(name), tags("count"), "{name}"));
}

#[test]
fn a_targets_names_stay_text_in_markdown() {
    for name in HOSTILE {
        let (run, clean) = (whole(name), healthy());
        let tables = page(markdown::write, &run);
        let changes = printed(|out| diff::markdown(&c2c_compare::diff::compare(&run, &clean), out));
        for page in [tables, changes] {
            let mut is_code = false;
            for event in Parser::new_ext(&page, Options::all() - Options::ENABLE_SMART_PUNCTUATION)
            {
                match event {
                    Event::Start(Tag::CodeBlock(_)) => is_code = true,
                    Event::End(TagEnd::CodeBlock) => is_code = false,
                    Event::Start(Tag::Link { .. } | Tag::Image { .. }) | Event::InlineHtml(_) => {
                        panic!("{event:?} in {page}")
                    }
                    Event::Html(html) => assert!(!html.contains("EVIL"), "{page}"),
                    // GitHub makes links of these.
                    Event::Text(text) if !is_code => {
                        assert!(!["@", "www.", "://"].iter().any(|it| text.contains(it)), "{page}")
                    }
                    _ => {}
                }
            }
            assert!(!is_code && page.contains("EVIL"));
        }
    }
}

#[test]
fn markdown_fits_in_a_comment() {
    let one = whole(&"Name<Of, Length>".repeat(200));
    let mut run = one.clone();
    for index in 1..300 {
        run.findings.push(one.findings[0].clone());
        run.lines.push(c2c_report::Line { finding: Some(index), ..one.lines[0].clone() });
    }
    assert!(page(markdown::write, &run).chars().count() < 65_536);
}

#[test]
fn sarif_marks_the_declaration_and_each_access_by_their_paths_in_the_repository() {
    let run = as_sarif(&whole("count"));
    let marks = run["results"].as_array().unwrap().iter().map(|result| {
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(place["artifactLocation"]["uri"], "my%20server/server.c");
        (result["ruleId"].as_str().unwrap(), place["region"]["startLine"].as_u64().unwrap())
    });
    let mut marks = Vec::from_iter(marks);
    marks.sort_unstable();
    assert_eq!(marks, [("contended-access", 12), ("contended-access", 13), ("false-sharing", 4)]);

    for name in HOSTILE {
        let message = as_sarif(&whole(name))["results"][0]["message"]["text"].to_string();
        assert!(!message.contains("](") && !message.replace("{{", "").contains('{'), "{message}");
    }
}

#[test]
fn every_format_tells_nothing_found_from_nothing_seen() {
    let blind = Report { blind: Some("The target was idle.".into()), ..healthy() };
    for write in [html::write, markdown::write] {
        let [clean, blind] = [&healthy(), &blind].map(|run| page(write, run));
        assert!(clean.contains("No contention"));
        assert!(!blind.contains("No contention") && blind.contains("idle"));
    }
    let succeeded = |run| as_sarif(run)["invocations"][0]["executionSuccessful"].clone();
    assert_eq!([succeeded(&healthy()), succeeded(&blind)], [true, false]);
}

#[test]
fn the_timeline_says_when_it_started() {
    let words = |costs: [f64; 4]| {
        let mut run = Report { started_at: Some("2026-01-01T23:59:59Z".into()), ..whole("count") };
        run.findings[0].timeline = Some(CostSeries::WastedCpus(costs.into()));
        History::of(&run, &run.findings[0]).map(|it| it.words()).unwrap_or_default()
    };
    assert!(words([1.0; 4]).starts_with("It was there from the start and lasted to the end"));
    let brief = "It began at about 0:02 (00:00:01 UTC) and ended at about 0:03";
    assert!(words([0.0, 0.01, 1.0, 0.0]).starts_with(brief));
    assert!(words([1.0, 0.0, 0.0, 1.0]).contains("came and went"));
    assert_eq!(words([0.0; 4]), "");
}

/// Returns a report with 60 reads by different functions, each with a deep stack, and then one rare
/// write.
fn crowded() -> Report {
    let mut run = healthy().with(TrueSharing, 30.0, "table", &["size@find", "size@grow"]);
    let [read, write] = run.lines[0].accesses.clone().try_into().unwrap();
    let frame = |index, depth| Frame {
        symbol: Some(format!("caller_{index}_{depth}").into()),
        ..Frame::default()
    };
    let reads = (0..60).map(|index| Access {
        offset: index as u8,
        symbol: Some(format!("find_{index}").into()),
        source: Some(format!("find.c:{index}").into()),
        code_address: Some(Address(index)),
        callers: Some((0..15).map(|depth| frame(index, depth)).collect()),
        ..read.clone()
    });
    let write =
        Access { offset: 60, kind: Some(AccessKind::Store), samples: 1, watch_hits: 1, ..write };
    run.lines[0].accesses = reads.chain([write]).collect();
    run
}

#[test]
fn a_summary_shows_its_writes_however_rare() {
    let summary = page(words::write, &crowded());
    assert!(summary.contains("grow()") && summary.contains(" more"), "{summary}");
}

#[test]
fn only_the_main_callers_are_shown_unless_all_are_asked_for() {
    let callers = |show_all| {
        text(&crowded(), Display { show_all, ..Display::default() }).matches("caller_").count()
    };
    assert!((8..=40).contains(&callers(false)));
    assert_eq!(callers(true), 60 * 15);
}

#[test]
fn shares_are_of_the_findings_own_executable() {
    let mut run = healthy().with(FalseSharing, 10.0, "stats", &["a@read", "b@write"]);
    run.executables = vec![executable(PROGRAM, 1000, 1000), executable("/usr/bin/cc1", 3000, 0)];
    for write in [words::write, markdown::write, html::write] {
        let text = page(write, &run);
        assert!(text.contains("wastes about 40% of") && !text.contains("about 10%"), "{text}");
    }
}
