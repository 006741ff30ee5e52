use c2c_model::Verdict;
use c2c_report::Report;
use c2c_report::sample::{PROGRAM, executable, healthy};
use serde_json::{Value, json};

use crate::file::{MAX_BYTES, open, parse, write};
use crate::format::Snapshot;

fn report() -> Report {
    healthy().with(Verdict::FalseSharing, 27.5, "config", &["mask@lookup", "last_used@touch"])
}

fn saved() -> String {
    let mut bytes = Vec::new();
    write(&report(), &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    format!("{:#}", parse(bytes.as_ref()).unwrap_err())
}

fn edited(pointer: &str, value: Value) -> String {
    let mut json = serde_json::to_value(Snapshot::from(report())).unwrap();
    *json.pointer_mut(pointer).unwrap() = value;
    json.to_string()
}

#[test]
fn a_snapshot_saved_again_by_another_program_opens_as_before() {
    let sorted_and_compact = serde_json::from_str::<Value>(&saved()).unwrap().to_string();
    for text in [
        saved(),
        sorted_and_compact,
        saved().replace('\n', "\r\n").replace("  ", "\t"),
        format!("\u{feff}\n{}\n\n", saved()),
        saved().replace("2.0,", "2,"),
        saved().replacen('{', r#"{"added_by_a_later_release": [1],"#, 1),
    ] {
        assert_eq!(parse(text.as_bytes()).unwrap(), report());
    }
}

#[test]
fn other_files_are_called_what_they_are() {
    for (bytes, expected) in [
        ("", "empty"),
        ("PERFILE2h\0\0\0", "perf.data"),
        ("\x7fELF", "not a snapshot"),
        ("[1, 2]", "not a snapshot"),
        (r#"{"name": "a package", "version": "1.0.0"}"#, "JSON, but not a snapshot"),
        (r#"{"version": 3, "mappings": "a source map", "sources": []}"#, "JSON, but not a"),
        (r#"{"version": 2, "duration_s": {}, "findings": 7}"#, "upgrade c2c-live"),
    ] {
        assert!(refusal(bytes).contains(expected), "{bytes}: {}", refusal(bytes));
    }
}

#[test]
fn a_snapshot_cut_anywhere_is_refused() {
    let text = saved();
    for length in (1..text.trim_end().len()).step_by(7) {
        assert!(refusal(&text[..length]).contains("cut short"), "at {length}");
    }
}

#[test]
fn impossible_values_are_refused() {
    for (pointer, value, expected) in [
        ("/duration_s", json!(-1), "duration_s"),
        ("/samples/lost", json!(u64::MAX), "impossibly large"),
        ("/hardware", json!({"st_na": u64::MAX}), "impossibly large"),
        ("/findings/0/time_percent", json!(1e300), "share of time"),
        ("/lines/0/finding", json!(1), "does not exist"),
        ("/lines/0/address", json!("0xffffffffffffffff"), "multiple of 64"),
        ("/lines/0/accesses/0/offset", json!(64), "outside"),
        ("/lines/0/fields/1/size", json!(255), "outside"),
    ] {
        let message = refusal(edited(pointer, value));
        assert!(message.contains(expected), "{pointer}: {message}");
    }
}

#[test]
fn findings_and_executables_that_disagree_are_refused() {
    let program = json!({"path": PROGRAM, "samples": 2000, "parallel_samples": 0});
    for (pointer, value, expected) in [
        ("/findings/0/executables", json!([]), "account for 0.0%"),
        ("/findings/0/executables/0/samples", json!(550), "account for 13.8%"),
        ("/findings/0/executables/0/samples", json!(1e6), "more samples"),
        ("/findings/0/executables/0/path", json!("/bin/true"), "not listed"),
        ("/findings/0/time_percent", json!(0), "no share of time"),
        ("/findings/0/time_percent", json!(null), "no share of time"),
        ("/executables", json!([]), "not listed"),
        ("/executables", json!([program, program]), "twice"),
        ("/executables/0/samples", json!(400_000), "more samples than the run"),
        ("/executables/0/parallel_samples", json!(4001), "more than all"),
    ] {
        let message = refusal(edited(pointer, value));
        assert!(message.contains("disagree") && message.contains(expected), "{pointer}: {message}");
    }
}

/// The first release kept the totals of only so many.
#[test]
fn a_run_of_very_many_executables_may_have_lost_some() {
    let mut run = report();
    run.executables = (0..600).map(|number| executable(&format!("/bin/{number}"), 4, 0)).collect();
    assert!(parse(&serde_json::to_vec(&Snapshot::from(run)).unwrap()).is_ok());
}

#[test]
fn a_quoted_value_is_short_and_harmless() {
    let message = refusal(edited("/lines/0/verdict", json!("\x1b[2J".repeat(10_000))));
    assert!(message.len() < 500 && !message.contains('\x1b'), "{message}");
}

#[test]
fn a_huge_file_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{").unwrap();
    file.as_file().set_len(MAX_BYTES * 1000).unwrap();
    assert!(format!("{:#}", open(file.path()).unwrap_err()).contains("limit of 256 MiB"));
}
