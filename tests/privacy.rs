//! What we must not give away, and the privileges that we must not use.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use procfs::process::Process;
use serde_json::Value;

use crate::journals::observed;
use crate::support::agent::Agent;
use crate::support::patient::{UNTIL_ENDED, Until};
use crate::support::running::{Running, compile, wait_until};
use crate::support::{BINARY, c2c_live, in_repository, json, live, succeed};
use crate::targets::{NOBODY, attach, counters};

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_journal_holds_none_of_the_targets_data() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let journal = directory.path().join("run");
    // One would pass for a user's address, and the other for the kernel's.
    for secret in ["0x5ec2e75ec2", "0xf5ec2e75ec2e75ec"] {
        let program = compile("secret", &[&format!("-DSECRET={secret}")], directory.path());
        succeed(
            c2c_live()
                .args(["--json", "-g", "--journal"])
                .arg(&journal)
                .arg("--")
                .arg(program)
                .arg("1"),
        );
        let text = observed(&journal).unwrap();
        assert!(text.contains("Chase") && text.contains("leads_to: Some"), "it was never in reach");
        assert!(!text.contains(&secret[..secret.len() - 2]), "{secret} is in the journal");
    }
}

#[test]
fn no_secret_in_a_register_on_a_stack_or_on_the_heap_is_taken_for_an_address() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let journal = directory.path().join("run");
    let secrets = [
        ("IN_REGISTER", "0xe9b0c3f2a71c7"),
        ("ON_STACK", "0x5ec2e75ec2"),
        ("ON_HEAP", "0x1badc0de77"),
    ];
    let mut command = c2c_live();
    command.envs(secrets).args(["--json", "-F", "4000", "--journal"]).arg(&journal).arg("--");
    let snapshot = json(command.arg(compile("planted", &[], directory.path())).arg("1"));
    let text = observed(&journal).unwrap() + &snapshot.to_string();
    for (place, secret) in secrets {
        assert!(!text.contains(&secret[..secret.len() - 2]), "the secret {place} is kept");
    }
    assert!(text.contains("Unresolved"), "they were never in reach");
}

#[test]
fn every_file_is_its_owners_alone_even_in_the_place_of_a_public_one() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    for public in ["old.json", "old.c2c"] {
        fs::write(path(public), "earlier").unwrap();
        chmod(&path(public), 0o644);
    }
    let script =
        "umask 0; for name in old new; do $0 -o $name.json --journal $name.c2c -- true; done
        $0 report -i new.c2c --format html -o page.html; $0 merge old.json new.json -o sum.json";
    succeed(
        Command::new("sh")
            .args(["-ec", script, BINARY])
            .current_dir(&directory)
            .env_remove("SUDO_UID"),
    );
    let files = fs::read_dir(&directory).unwrap().map(|it| it.unwrap().metadata().unwrap());
    assert_eq!(Vec::from_iter(files.map(|it| it.mode() & 0o777)), [0o600; 6]);
}

#[test]
fn the_parser_has_no_privileges_and_still_names_a_program_that_only_root_may_read() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join("private");
    succeed(Command::new("cp").arg(&counters().command_line(0.0)[0]).arg(&program));
    chmod(&program, 0o700);
    let target = Running::start(Command::new(program).arg(UNTIL_ENDED.to_string()));
    let mut run = attach(&target, &["--json"]);
    run.wait(Until::Confirmed);
    let is_parser = |it: &Process| it.status().is_ok_and(|it| it.name == "c2c-live-names");
    let has_parsed = |it: &Process| {
        it.maps().is_ok_and(|maps| maps.iter().any(|map| format!("{map:?}").contains("/private")))
    };
    let mut parser = None;
    wait_until("the program is being parsed", || {
        parser = run.profiler.children().into_iter().find(|it| is_parser(it) && has_parsed(it));
        parser.is_some()
    });
    let (status, environment) =
        parser.map(|it| (it.status().unwrap(), it.environ().unwrap())).unwrap();
    assert_eq!([status.ruid, status.euid, status.suid, status.fuid, status.egid], [NOBODY; 5]);
    assert_eq!([status.capinh, status.capprm, status.capeff], [0; 3]);
    assert_eq!((status.nonewprivs, status.seccomp, status.groups), (Some(1), Some(2), Vec::new()));
    assert!(environment.keys().all(|it| it.as_encoded_bytes().starts_with(b"LD_")));
    assert!(run.json(Until::Confirmed)["lines"].to_string().contains("receive_packets"));
}

#[test]
fn source_is_read_with_the_targets_rights_and_never_by_the_agent_or_with_no_source() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let [source, program] = ["counters.rs", "counters"].map(|name| directory.path().join(name));
    chmod(directory.path(), 0o755);
    for file in ["counters.rs", "harness.rs"] {
        fs::copy(in_repository("tests/workloads/rust").join(file), directory.path().join(file))
            .unwrap();
    }
    succeed(
        Command::new("rustc")
            .args(["--edition=2024", "-O", "-g", "-Awarnings", "-o"])
            .args([&program, &source]),
    );
    let target = Running::start(Command::new(program).arg("600").uid(NOBODY).gid(NOBODY));
    // Rust's debug information does not say where a struct is declared, so only its source can.
    let was_read = |snapshot: &Value| {
        let edit = &snapshot["findings"][0]["cures"][0]["edits"][0];
        assert_eq!(edit["name"], "Progress", "{snapshot:#}");
        [edit["declared"].is_object(), snapshot["passages"].to_string().contains("PROGRESS")]
    };
    for (mode, flags, is_read) in [
        (0o644, &["--json"][..], true),
        (0o644, &["--json", "--no-source"], false),
        (0o600, &["--json"], false),
    ] {
        chmod(&source, mode);
        let snapshot = attach(&target, flags).json(Until::Confirmed);
        assert_eq!(was_read(&snapshot), [is_read; 2], "{mode:o} {flags:?}: {snapshot:#}");
    }
    chmod(&source, 0o644);
    let agent = Agent::on(&target, "100");
    agent
        .server
        .wait_for("a finding", |it| it.sum("c2c_wasted_cpu_seconds_total", &["false"]) > 0.0);
    assert_eq!(was_read(&agent.server.snapshot()), [false; 2]);
}
