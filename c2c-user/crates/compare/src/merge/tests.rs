use c2c_model::Verdict::{self, FalseSharing, Mixed, TrueSharing, Unconfirmed};
use c2c_model::{LineSize, Samples};
use c2c_report::sample::{self, PROGRAM, healthy};

use super::*;
use crate::diff;
use crate::gate::{Decision, judge};

const STATS: [&str; 2] = ["Stats.limit@check", "Stats.hits@count"];

/// Merges runs, and then saves and reloads the sum, as a user would.
fn merge<'a>(runs: impl IntoIterator<Item = &'a Report>) -> Report {
    let mut merger = Merger::default();
    runs.into_iter().for_each(|run| merger.add(run).unwrap());
    let saved = c2c_snapshot::to_string(&merger.finish().unwrap()).unwrap();
    c2c_snapshot::parse(saved.as_bytes()).unwrap()
}

fn on(host: &str, cpu_seconds: f64, mut run: Report) -> Report {
    run.host = Some(host.into());
    run.executables[0].cpu_seconds = Some(cpu_seconds);
    run
}

fn with_stats(verdict: Verdict, percent: f64) -> Report {
    healthy().with(verdict, percent, "stats", &STATS)
}

fn of_program(path: &str, mut run: Report) -> Report {
    run.executables[0].path = path.into();
    run.findings.iter_mut().for_each(|finding| finding.executables[0].path = path.into());
    run
}

fn decision(run: &Report, limit: f64) -> Decision {
    judge(run, limit, None).decision
}

#[test]
fn a_finding_counts_by_cpu_time_and_not_by_samples_or_runs() {
    let sum = merge(&[
        on("a", 30.0, with_stats(FalseSharing, 40.0)),
        on("a", 10.0, with_stats(FalseSharing, 20.0)),
        on("b", 60.0, healthy()),
    ]);
    let [finding] = &sum.findings[..] else { panic!("{sum:?}") };
    assert_eq!((finding.false_percent, sum.cpu_seconds()), (Some(14.0), 100.0));
    assert_eq!(finding.seen, Some(Runs { runs: 2, hosts: ["a".into()].into() }));
    let all = &sum.merged.as_ref().unwrap().all;
    assert_eq!((all.runs, all.hosts.len(), &sum.host), (3, 2, &None));
    assert_eq!(decision(&sum, 13.9), Decision::Tripped);
    assert_eq!(decision(&sum, 14.1), Decision::Pass);
    assert_eq!((sum.lines.len(), sum.lines[0].time_percent), (1, Some(14.0)));
}

#[test]
fn a_sum_of_sums_is_the_sum_of_all_in_any_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let verdicts = [FalseSharing, Mixed, TrueSharing, Unconfirmed];
    for _ in 0..50 {
        let mut run = |_| {
            let mut run = healthy();
            for name in (0..random.usize(..4)).map(|_| random.char('a'..='c')).collect::<Vec<_>>() {
                let uses = [format!("{name}.x@read"), format!("{name}.y@write")];
                let (verdict, percent) = (verdicts[random.usize(..4)], random.u8(1..30).into());
                run = run.with(verdict, percent, &name.to_string(), &[&uses[0], &uses[1]]);
            }
            run.blind = (random.u8(..8) == 0).then(|| "It was cut off.".into());
            let run = of_program(["/one", "/other"][random.usize(..2)], run);
            on(&random.char('p'..='s').to_string(), random.u8(1..99).into(), run)
        };
        let mut runs = Vec::from_iter((0..7).map(&mut run));
        let at_once = merge(&runs);
        random.shuffle(&mut runs);
        let in_steps = merge(&[merge(&runs[..3]), merge(&runs[3..6]), runs[6].clone()]);
        assert_eq!((&at_once.merged, &at_once.blind), (&in_steps.merged, &in_steps.blind));
        assert_eq!(at_once.findings.len(), in_steps.findings.len());
        for one in &at_once.findings {
            let is_confirmed = |it: &c2c_report::Finding| it.verdict != Unconfirmed;
            let mut same = in_steps.findings.iter().filter(|it| it.id == one.id);
            let other = same.find(|it| is_confirmed(it) == is_confirmed(one)).unwrap();
            assert_eq!((one.verdict, &one.seen), (other.verdict, &other.seen));
            assert!((one.false_percent.unwrap() - other.false_percent.unwrap()).abs() < 0.003);
        }
    }
}

#[test]
fn padding_that_helps_in_one_run_is_still_advised() {
    let mut runs = vec![with_stats(TrueSharing, 50.0); 19];
    runs.push(with_stats(FalseSharing, 20.0));
    let finding = merge(&runs).findings.remove(0);
    assert_eq!((finding.verdict, finding.false_percent), (Mixed, Some(1.0)));
    assert_eq!(finding.advice, runs[19].findings[0].advice);
}

#[test]
fn an_unconfirmed_run_is_no_evidence_and_no_acquittal() {
    let sum = merge(&[with_stats(FalseSharing, 2.0), with_stats(Unconfirmed, 50.0)]);
    let verdicts = Vec::from_iter(sum.findings.iter().map(|finding| finding.verdict));
    assert_eq!(verdicts, [Unconfirmed, FalseSharing]);
    assert_eq!(decision(&sum, 5.0), Decision::Blind);
}

#[test]
fn another_programs_true_sharing_does_not_dilute_a_bug() {
    let bug = on("a", 1.0, with_stats(FalseSharing, 30.0));
    let other = on("b", 99.0, of_program("/other", with_stats(TrueSharing, 60.0)));
    let judgement = judge(&merge(&[bug, other]), 25.0, None);
    assert_eq!(judgement.decision, Decision::Tripped);
    assert!(judgement.to_string().contains(&format!("{PROGRAM}: 30.0% false")), "{judgement}");
}

#[test]
fn a_function_that_only_a_lesser_run_has_is_not_accepted_with_the_rest() {
    let known = with_stats(FalseSharing, 40.0);
    let uses = ["Stats.limit@brand_new", "Stats.hits@count"];
    let new = healthy().with(FalseSharing, 30.0, "stats", &uses);
    let judged = |sum: Report| (sum.lines.len(), judge(&sum, 5.0, Some(&known)).decision);
    assert_eq!(judged(merge([&known, &known])), (1, Decision::Pass));
    assert_eq!(judged(merge([&known, &new, &known])), (2, Decision::Tripped));
}

#[test]
fn more_runs_cure_a_lack_of_samples_and_no_other_blindness() {
    let mut brief = healthy();
    brief.samples = Samples { total: 150, on_lines: 150, ..Samples::default() };
    brief.executables = vec![sample::executable(PROGRAM, 150, 150)];
    brief.blind = Some("Too few samples (150).".into());
    assert!(merge([&brief]).blind.is_some());
    assert_eq!(decision(&merge([&brief; 10]), 5.0), Decision::Pass);

    let cut = Report { blind: Some("It was cut off.".into()), ..healthy() };
    let clean = healthy();
    let sum = merge([&clean, &cut]);
    assert_eq!(sum.blind.as_deref(), Some("In 1 of 2 runs: It was cut off."));
    let among_many = |blind: &Report| merge([&clean; 99].into_iter().chain([blind]));
    let sum = among_many(&cut);
    assert!(sum.blind.is_none() && sum.notes[0].contains("In 1 of 100 runs"), "{sum:?}");
    assert_eq!([0.5, 5.0].map(|limit| decision(&sum, limit)), [Decision::Blind, Decision::Pass]);
    let alone = among_many(&of_program("/other", cut));
    assert_eq!(decision(&alone, 5.0), Decision::Blind, "nothing has cleared that program");
}

#[test]
fn notes_that_differ_in_their_figures_are_counted_as_one() {
    let noted = |note: &str| Report { notes: vec![note.into()], ..healthy() };
    let sum = merge(&[noted("3 of 9 were lost."), healthy(), noted("40 of 80 were lost.")]);
    assert_eq!(sum.notes, ["In 2 of 3 runs: 3 of 9 were lost.".into()]);
}

#[test]
fn real_snapshots_of_every_release_keep_their_figures_and_compare_as_unchanged() {
    for json in [
        &include_bytes!("../../../../../tests/fixtures/snapshot-v1.json")[..],
        include_bytes!("../../../../../tests/fixtures/snapshot-advised.json"),
    ] {
        let run = c2c_snapshot::parse(json).unwrap();
        let sum = merge([&run; 3]);
        let essence = |it: &c2c_report::Finding| {
            (it.id.clone(), it.verdict, it.waste_percent, it.false_percent, it.cures.clone())
        };
        assert!(sum.findings.iter().map(essence).eq(run.findings.iter().map(essence)));
        assert_eq!((&sum.passages, sum.lines.len()), (&run.passages, run.lines.len()));
        let changes = diff::compare(&run, &sum).changes;
        assert!(!changes.is_empty() && changes.iter().all(|it| it.change == diff::Change::Noise));
    }
}

#[test]
fn recordings_add_up_by_their_hitms_and_unlike_runs_are_refused() {
    let sum = merge([&sample::recording(); 2]);
    assert_eq!((sum.findings[0].evidence.transfers, sum.findings[0].time_percent), (300, None));

    let mut merger = Merger::default();
    merger.add(&healthy()).unwrap();
    let wide = Report { line_bytes: LineSize::LONGEST, ..healthy() };
    let samples = Samples { total: MAX_TOTAL - 1, ..Samples::default() };
    let huge = Report { samples, ..Report::default() };
    for (run, why) in [(sample::recording(), "timer"), (wide, "128 bytes"), (huge, "counts")] {
        assert!(merger.add(&run).unwrap_err().to_string().contains(why));
    }
    assert_eq!(merger.finish().unwrap().samples, healthy().samples);
}
