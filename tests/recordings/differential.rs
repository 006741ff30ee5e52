//! Our report beside the real `perf c2c report`.

use std::fs;

use super::figures::{Figures, our_report, perf_report};
use super::real;
use super::scenes::{NEOVERSE, SKYLAKE, Scene, ZEN4};
use crate::support::have_program;

fn compare(scene: Scene, flag_sets: &[&str], correct: fn(Figures) -> Figures) {
    if !have_program("perf") {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    for (seed, flags) in (1..).zip(flag_sets) {
        scene.write(file.path(), seed, 12_000);
        let perf = correct(Figures::parse(&perf_report(file.path(), flags)));
        assert!(perf.lines.len() > 50, "{flags}: too little to compare");
        Figures::parse(&our_report(file.path(), flags)).assert_agrees_with(perf, flags);
    }
}

#[test]
fn two_intel_sockets_agree_under_every_display_flag() {
    let flags = ["", "-d lcl -N", "-d rmt -NN", "-c pid", "-c tid,iaddr", "-c pid,tid,iaddr,dso"];
    compare(SKYLAKE, &flags, Figures::without_double_counts);
}

#[test]
fn amd_agrees() {
    compare(ZEN4, &["", "-d rmt -c dso -N"], |figures| figures);
}

#[test]
fn arm_peer_hits_agree() {
    compare(NEOVERSE, &["-d peer", "-d peer -c pid,iaddr -N"], |figures| figures);
}

#[test]
fn a_real_skylake_recording_agrees() {
    let Some(file) = real("skylake-sp-load-latency.data").filter(|_| have_program("perf")) else {
        return;
    };
    let perf = Figures::parse(&perf_report(&file, ""));
    Figures::parse(&our_report(&file, "")).assert_agrees_with(perf, "Skylake");
}

/// Debian 12's perf is too old for this file, so a later one's report is kept beside it.
#[test]
fn a_real_comet_lake_recording_agrees() {
    let Some(file) = real("cometlake-c2c-multiprocess.data") else { return };
    let perf = Figures::parse(&fs::read_to_string(file.with_extension("report.txt")).unwrap());
    assert_eq!(perf.lines.len(), 5);
    Figures::parse(&our_report(&file, "")).assert_agrees_with(perf, "Comet Lake");
}
