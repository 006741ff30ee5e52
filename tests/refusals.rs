//! Bad input gets one message, with its cause and the fix, before any sampling.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::{
    BINARY, c2c_live, copy_program, in_repository, live, stderr, stdout, succeed,
};

#[track_caller]
fn assert_refused(command: &mut Command, phrases: &[&str]) {
    let output = command.output().unwrap();
    let message = stderr(&output);
    assert_eq!(
        (output.status.code(), message.lines().count(), &*stdout(&output)),
        (Some(1), 1, ""),
        "{message}"
    );
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
}

/// Runs a script in a mount namespace of its own, with the binary as `$0`.
fn with_own_mounts(script: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-ec", script, BINARY]).env_remove("SUDO_UID");
    command
}

#[test]
fn no_such_process() {
    assert_refused(c2c_live().args(["-p", "4194305"]), &["no such process", "4194305", "pgrep"]);
}

#[test]
fn an_unwritable_output_is_refused_before_the_command_runs() {
    let command = ["--", "echo", "ran"];
    assert_refused(
        c2c_live().args(["-o", "/no/such/out.json"]).args(command),
        &["/no/such/out.json", "-o"],
    );
    assert_refused(c2c_live().args(["-o", "/"]).args(command), &["directory", "-o"]);
}

#[test]
fn no_root() {
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
    let copy = directory.path().join("c2c-live");
    copy_program(BINARY, &copy);
    let unprivileged = || {
        let mut command = Command::new(&copy);
        if nix::unistd::geteuid().is_root() {
            command.uid(65534);
        }
        command
    };
    assert_refused(unprivileged().args(["--", "echo", "ran"]), &["needs root", "sudo"]);
    let doctor = unprivileged().arg("doctor").output().unwrap();
    assert!(doctor.status.code() == Some(1) && stdout(&doctor).contains("sudo"));
}

#[test]
fn no_btf_no_pmu_and_lockdown() {
    let Some(_alone) = live() else { return };
    let hide = |directory, then| {
        with_own_mounts(&format!("mount -t tmpfs none {directory}; {then} -- echo ran"))
    };
    assert_refused(&mut hide("/sys/kernel/btf", "$0"), &["BTF", "CONFIG_DEBUG_INFO_BTF"]);
    assert_refused(
        &mut hide("/sys/bus/event_source", "$0 --source hardware"),
        &["no PMU", "--source auto"],
    );
    let locked = "mkdir /sys/kernel/security; echo 'none [confidentiality]' > /sys/kernel/security/lockdown; $0";
    assert_refused(&mut hide("/sys/kernel", locked), &["locked down", "lockdown=integrity"]);
}

#[test]
fn what_is_not_a_cgroup_or_a_command() {
    let Some(_alone) = live() else { return };
    assert_refused(c2c_live().args(["--cgroup", "/etc"]), &["not a cgroup", "/sys/fs/cgroup"]);
    assert_refused(c2c_live().args(["--", "/no/such"]), &["cannot run /no/such"]);
}

#[test]
fn a_full_disk_leaves_the_earlier_snapshot_whole() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let script = "mount -t tmpfs -o size=4k none \"$PWD\"; cd \"$PWD\"; echo earlier > out.json; \
                  $0 -o out.json -- true || echo \"exit $?\"; cat out.json; ls -A";
    let output = with_own_mounts(script).current_dir(&directory).output().unwrap();
    assert_eq!(stdout(&output), "exit 1\nearlier\nout.json\n");
    assert!(stderr(&output).contains("Free some space"), "{}", stderr(&output));
}

#[test]
fn misuse_exits_2() {
    let cases: [&[&str]; 6] = [
        &["-p", "1", "--", "true"],
        &["--duration", "0", "--", "true"],
        &["--duration", "1e30", "--", "true"],
        &["--json", "--stdio", "--", "true"],
        &["-v", "record", "--", "-F", "0", "true"],
        &["--json", "doctor"],
    ];
    for arguments in cases {
        assert_eq!(
            c2c_live().args(arguments).output().unwrap().status.code(),
            Some(2),
            "{arguments:?}"
        );
    }
}

#[test]
fn doctor_tries_the_timer_and_watchpoints() {
    let Some(_alone) = live() else { return };
    let report = succeed(c2c_live().arg("doctor"));
    for check in ["privileges", "BTF", "lockdown", "kernel", "timer", "watchpoints"] {
        assert!(report.contains(&format!("{check:<13}ok")), "{report}");
    }
}

#[test]
fn no_fault_of_the_pmu_stops_a_default_run_or_doctor() {
    let Some(_alone) = live() else { return };
    // The E-cores' PMU cannot encode a threshold. With no E-core online, it has no CPUs either.
    let with_e_cores = |cpus: &str, then: &str| {
        with_own_mounts(&format!(
            "mount -t tmpfs none /sys/bus/event_source; mkdir /sys/bus/event_source/devices; cd /sys/bus/event_source/devices
            mkdir -p cpu_atom/events cpu_atom/format cpu_atom/caps; cd cpu_atom
            echo 4000 >type; echo {cpus} >cpus; echo 3 >caps/max_precise; echo config:0-7 >format/event
            echo event=0xd0,ldlat=3 >events/mem-loads; $0 {then}"
        ))
    };
    let no_hardware = "There are no hardware samples";
    assert!(!succeed(&mut with_e_cores("", "--stdio -- true")).contains(no_hardware));
    assert!(succeed(&mut with_e_cores("0", "--stdio -- true")).contains(no_hardware));
    assert!(succeed(&mut with_e_cores("0", "doctor")).contains("Ready to profile"));
    assert_refused(&mut with_e_cores("0", "--source hardware -- true"), &["ldlat"]);
}

#[test]
fn a_snapshot_that_is_packed_or_in_utf_16_is_called_that_by_every_command() {
    let directory = tempfile::tempdir().unwrap();
    let text = fs::read_to_string(in_repository("tests/fixtures/snapshot-v1.json")).unwrap();
    let wide = |mark: &str| {
        Vec::from_iter((mark.to_owned() + &text).encode_utf16().flat_map(u16::to_le_bytes))
    };
    for (bytes, kind) in [
        (wide("\u{feff}"), "UTF-16"),
        (wide(""), "UTF-16"),
        (zstd::encode_all(text.as_bytes(), 1).unwrap(), "zstd"),
        (b"\x1f\x8b\x08\0".into(), "gzip"),
    ] {
        fs::write(directory.path().join("run"), bytes).unwrap();
        for words in ["report -i run", "diff run run", "merge run"] {
            assert_refused(c2c_live().current_dir(&directory).args(words.split(' ')), &[kind]);
        }
    }
}
