//! Reports for others to read, and the source that they hold.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::snapshots::{assert_follows, assert_follows_schema};
use crate::support::browser::Browser;
use crate::support::patient::{PatientRun, UNTIL_ENDED, Until};
use crate::support::{
    self, busy, c2c_live, have, have_program, in_repository, live, stderr, succeed,
};
use crate::targets::under_sudo;
use crate::verdicts::items;

const MARKUP: &str = "<img src=x onerror=alert(1)><script>document.title='run'</script>";

/// Of `interleaved-fields`, built in `/srv/app`.
pub fn fixture() -> PathBuf {
    in_repository("tests/fixtures/snapshot-advised.json")
}

fn report(format: &str, snapshot: &Path) -> Command {
    let mut command = c2c_live();
    command.args(["report", "--format", format, "-i"]).arg(snapshot);
    command
}

#[test]
fn the_page_fits_any_screen_asks_for_nothing_and_runs_nothing() -> Result<()> {
    let Some(_alone) = have_program("chromium").then(busy) else { return Ok(()) };
    let directory = tempfile::tempdir()?;
    let (snapshot, page) = (directory.path().join("run.json"), directory.path().join("run.html"));
    let long_name = format!("{MARKUP}{}", "x".repeat(150));
    fs::write(&snapshot, fs::read_to_string(fixture())?.replace("transmit", &long_name))?;
    succeed(report("html", &snapshot).arg("-o").arg(&page));

    let (mut browser, mut backgrounds) = (Browser::start()?, Vec::new());
    for (width, scheme) in [(1200, "light"), (1200, "dark"), (360, "light")] {
        browser.open(&page, width, scheme)?;
        browser.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")?;
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth")?, width);
        assert_eq!(browser.evaluate("document.querySelectorAll('img, script').length")?, 0);
        let text = browser.evaluate("document.body.textContent")?.to_string();
        for words in [MARKUP, "False sharing", "As advised", "ADD(port.bytes_in", "lock add"] {
            assert!(text.contains(words), "no {words} in {text}");
        }
        for part in [
            ".ranking .meter",
            ".track .written",
            ".layout .changed",
            ".flame .tip",
            ".bars > div > div",
        ] {
            let size = format!(
                "(it => it.width * it.height)(document.querySelector('{part}').getBoundingClientRect())"
            );
            assert!(browser.evaluate(&size)?.as_f64() > Some(0.0), "{part} cannot be seen");
        }
        let own = [json!(format!("file://{}", page.display())), json!("data:,")];
        let told = browser.requests_and_complaints();
        assert!(!told.is_empty() && told.iter().all(|it| own.contains(it)), "{told:?}");
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor")?);
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
    Ok(())
}

#[test]
fn sarif_follows_its_schema_and_has_paths_from_the_repositorys_root() -> Result<()> {
    let schema = PathBuf::from(std::env::var_os("SARIF_SCHEMA").unwrap_or_default());
    let Some(_alone) = have(schema.is_file(), "SARIF_SCHEMA").then(busy) else { return Ok(()) };
    let directory = tempfile::tempdir()?;
    let root = directory.path().canonicalize()?;
    let (snapshot, log) = (root.join("run.json"), root.join("run.sarif"));
    for folder in [".git", "src"] {
        fs::create_dir(root.join(folder))?;
    }
    let moved =
        fs::read_to_string(fixture())?.replace("/srv/app", &root.join("src").to_string_lossy());
    fs::write(&snapshot, moved)?;
    let older = ["snapshot-v1.json", "hard/short-jobs.c2c"]
        .map(|it| in_repository("tests/fixtures").join(it));
    for input in older.iter().chain([&snapshot]) {
        succeed(report("sarif", input).arg("-o").arg(&log).current_dir(root.join("src")));
        assert_follows(&schema, &log);
    }
    let log: Value = serde_json::from_slice(&fs::read(log)?)?;
    let places =
        items(&log["runs"][0]["results"]).map(|it| &it["locations"][0]["physicalLocation"]);
    let places = Vec::from_iter(places);
    assert!(
        places.len() > 2
            && places.iter().all(|it| it["artifactLocation"]["uri"] == "src/interleaved_fields.c")
    );
    assert_eq!(places[0]["region"]["startLine"], 4);
    Ok(())
}

#[test]
fn sarif_has_what_github_needs_even_for_a_program_with_no_source() -> Result<()> {
    let _busy = busy();
    let unnamed = tempfile::NamedTempFile::new()?;
    let mut stripped = c2c_report::sample::in_a_lock("");
    for (is_recording, program) in [(false, "file:///opt/server"), (true, "libc.so.6")] {
        if is_recording {
            (stripped.findings[0].executables, stripped.findings[0].time_percent) =
                Default::default();
            stripped.findings[0].false_percent = None;
        }
        fs::write(&unnamed, c2c_snapshot::to_string(&stripped)?)?;
        let log = support::json(&mut report("sarif", unnamed.path()));
        let [result] = &log["runs"][0]["results"].as_array().unwrap()[..] else {
            panic!("{log:#}")
        };
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(
            (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
            (&json!(program), &json!(1))
        );
        let mut rules = items(&log["runs"][0]["tool"]["driver"]["rules"]);
        assert!(
            rules
                .all(|it| it["fullDescription"]["text"].is_string()
                    && it["help"]["text"].is_string())
        );
    }
    Ok(())
}

#[test]
fn source_is_read_with_the_callers_rights_and_only_if_wanted() -> Result<()> {
    let Some(_alone) = live() else { return Ok(()) };
    let directory = tempfile::tempdir()?;
    let (source, program) = (directory.path().join("port.c"), directory.path().join("port"));
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755))?;
    fs::copy(in_repository("tests/workloads/c/interleaved_fields.c"), &source)?;
    let mut compiler = Command::new("gcc");
    compiler.args(["-O2", "-g", "-pthread", "-I"]).arg(in_repository("tests/workloads/c"));
    succeed(compiler.arg("-o").args([&program, &source]));
    for (mode, flags, is_shown) in
        [(0o644, &[][..], true), (0o600, &[], false), (0o644, &["--no-source"], false)]
    {
        fs::set_permissions(&source, fs::Permissions::from_mode(mode))?;
        let mut profiler = under_sudo();
        let run = PatientRun::start_from(&mut profiler, |run| {
            run.args(flags).args(["--json", "--"]).arg(&program).arg(UNTIL_ENDED.to_string())
        });
        let snapshot = run.json(Until::Confirmed);
        assert_eq!(snapshot["passages"].to_string().contains("ADD(port"), is_shown, "{snapshot:#}");
        assert_eq!(snapshot["findings"][0]["declared"]["path"].as_str(), source.to_str());
        fs::write(directory.path().join("run.json"), snapshot.to_string())?;
        assert_follows_schema(&directory.path().join("run.json"));
    }
    Ok(())
}

#[test]
fn a_saved_snapshot_loses_its_source_on_request() {
    let _busy = busy();
    assert!(succeed(&mut report("json", &fixture())).contains("ADD(port.bytes_in"));
    assert!(!succeed(report("json", &fixture()).arg("--no-source")).contains("ADD(port.bytes_in"));
}

#[test]
fn diff_gates_what_is_new_in_every_format() -> Result<()> {
    let (_busy, clean) = (busy(), tempfile::NamedTempFile::new()?);
    let mut snapshot = support::json(&mut report("json", &fixture()));
    (snapshot["findings"], snapshot["lines"]) = (json!([]), json!([]));
    fs::write(&clean, snapshot.to_string())?;
    let diff = |format, runs: [&Path; 2]| {
        let mut command = c2c_live();
        command.args(["diff", "--fail-above=5", "--format", format]).args(runs);
        command
    };
    for format in ["text", "markdown", "json"] {
        let output = diff(format, [clean.path(), &fixture()]).output()?;
        assert!(
            output.status.code() == Some(3) && stderr(&output).contains("port.bytes_in"),
            "{output:?}"
        );
        succeed(&mut diff(format, [&fixture(), &fixture()]));
    }
    let fixed = support::json(&mut diff("json", [&fixture(), clean.path()]));
    assert_eq!(fixed["changes"][0]["change"], "fixed");
    assert_eq!(fixed["before"]["started_at"], snapshot["started_at"]);
    Ok(())
}
