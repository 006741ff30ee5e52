//! A stripped program's snapshot, named later from a directory or by debuginfod.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

use crate::journals::frames;
use crate::names::{of_accesses, profile};
use crate::support::patient::{PatientRun, UNTIL_ENDED, Until};
use crate::support::running::compile;
use crate::support::terminal::Terminal;
use crate::support::{BINARY, c2c_live, have_program, json, live, succeed};
use crate::targets::NOBODY;
use crate::verdicts::items;

/// A stripped program, with its debug file in `debug`.
struct Release {
    directory: TempDir,
    program: PathBuf,
}

impl Release {
    fn build(name: &str, flags: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
        let release = Self { program: compile(name, flags, directory.path()), directory };
        fs::create_dir(release.path("debug")).unwrap();
        let files = [&release.program, &release.debug_file()];
        succeed(Command::new("objcopy").arg("--only-keep-debug").args(files));
        succeed(Command::new("strip").arg(&release.program));
        release
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn debug_file(&self) -> PathBuf {
        self.path("debug/any-name.debug")
    }

    /// The program is gone afterwards, as it is on a laptop.
    fn record(self) -> Self {
        let snapshot = profile(&self.program, Until::Confirmed);
        assert!(of_accesses(&snapshot, "field").is_empty(), "{snapshot:#}");
        fs::write(self.path("run.json"), snapshot.to_string()).unwrap();
        fs::remove_file(&self.program).unwrap();
        self
    }

    fn report(&self, form: &str) -> Command {
        let mut command = c2c_live();
        command.args(["report", form, "-i"]).arg(self.path("run.json"));
        command.env("DEBUGINFOD_CACHE_PATH", self.path("cache")).env("NO_PROXY", "*");
        command
    }

    fn cached(&self) -> Vec<PathBuf> {
        let list = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
        list(&self.path("cache")).flat_map(|it| list(&it.path())).map(|it| it.path()).collect()
    }
}

/// A server on loopback. It gives each request for a debug file the next reply, and then no more.
fn serve() -> (String, mpsc::Sender<Vec<u8>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, replies) = mpsc::channel::<Vec<u8>>();
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let reply = match request.contains("/debuginfo ") {
                true => replies.recv().unwrap_or_default(),
                false => reply(404, 0, b""),
            };
            _ = stream.write_all(&reply);
            open.push(stream);
        }
    });
    (url, sender)
}

fn reply(status: u16, length: usize, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} -\r\nContent-Length: {length}\r\n\r\n").as_bytes(), body].concat()
}

#[test]
fn a_debug_file_names_code_and_data_later() {
    for (name, flag, function, fields) in [
        ("server", "-UTWO", "table_insert", &["table.lock"][..]),
        ("patterns", "-DWRITERS", "first", &["Pool.head", "Pool.tail"]),
        ("patterns", "-DARRAY", "first", &["stats[0].hits", "stats[1].hits"]),
        ("patterns", "-DALLOCATIONS", "first", &["Job.done"]),
    ] {
        let Some(_alone) = live() else { return };
        let release = Release::build(name, &[flag]).record();
        let text = succeed(&mut release.report("--stdio"));
        assert!(text.contains(&format!("{name}+0x")) && text.contains("--debug-dir"), "{text}");

        let named = json(release.report("--json").arg("--debug-dir").arg(release.path("debug")));
        assert_eq!(Vec::from_iter(of_accesses(&named, "field")), fields, "{named:#}");
        assert!(of_accesses(&named, "symbol").contains(function), "{named:#}");
        assert!(!named["notes"].to_string().contains("--debug-dir"), "{:#}", named["notes"]);

        let other = Release::build(name, &[flag, "-O1"]);
        let wrong = json(release.report("--json").arg("--debug-dir").arg(other.path("debug")));
        assert!(of_accesses(&wrong, "field").is_empty(), "{wrong:#}");
        assert!(!of_accesses(&wrong, "symbol").contains(function), "{wrong:#}");
    }
}

/// A journal without its last frame has no names, so its replay reads the debug file as a run
/// would.
#[test]
fn a_run_that_is_named_later_has_the_findings_of_one_with_its_debug_files_at_hand() {
    for (flag, until, objects) in [
        ("-DTWO_OBJECTS", Until::Lines(2), &["hits", "misses"][..]),
        ("-DONE_OBJECT", Until::Lines(2), &["port"]),
        ("-DTWO_CALLERS", Until::Windows(16), &["names", "numbers"]),
    ] {
        let Some(_alone) = live() else { return };
        let release = Release::build("regrouped", &[flag]);
        let seconds = UNTIL_ENDED.to_string();
        let run =
            PatientRun::start(|it| it.args(["--json", "--"]).arg(&release.program).arg(seconds));
        run.wait_until_attached();
        let journal = fs::File::open(run.journal()).unwrap();
        fs::write(release.path("run.json"), run.json(until).to_string()).unwrap();
        let journal = Vec::from_iter(BufReader::new(journal).bytes().flatten());
        fs::write(release.path("run.c2c"), &journal[..frames(&journal).last().unwrap().start - 12])
            .unwrap();

        let [later, at_hand] = ["run.json", "run.c2c"].map(|file| {
            let arguments = ["report", "--json", "--debug-dir", "debug", "-i", file];
            let mut findings =
                json(c2c_live().current_dir(&release.directory).args(arguments))["findings"].take();
            // A snapshot has only some of an array's lines, and only some of the machine code.
            for finding in
                findings.as_array_mut().unwrap().iter_mut().flat_map(Value::as_object_mut)
            {
                finding.retain(|key, _| !["lines", "listings", "parts"].contains(&key.as_str()));
            }
            findings
        });
        assert_eq!(later, at_hand, "{flag}");
        let named = items(&later).filter_map(|finding| finding["object"].as_str());
        assert_eq!(Vec::from_iter(BTreeSet::from_iter(named)), objects, "{later:#}");
    }
}

#[test]
fn debians_debuginfod_gives_the_names_to_the_user_who_called_sudo() {
    let Some(_alone) = live().filter(|_| have_program("debuginfod") && have_program("ip")) else {
        return;
    };
    let release = Release::build("server", &[]).record();
    // It listens on every address, so it gets a network with only loopback.
    let script = r#"ip link set lo up
        debuginfod -d :memory: -F debug 2> log &
        trap "kill $!" EXIT
        export DEBUGINFOD_URLS=http://127.0.0.1:8002
        for _ in $(seq 600); do
            DEBUGINFOD_CACHE_PATH=$(mktemp -dp .) debuginfod-find debuginfo debug/* >&2 && break
            sleep 0.1
        done
        SUDO_UID=$1 SUDO_GID=$1 DEBUGINFOD_CACHE_PATH=$PWD/cache "$0" report --json -i run.json"#;
    let mut command = Command::new("unshare");
    command.args(["--net", "sh", "-c", script, BINARY, &NOBODY.to_string()]);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let named = json(command.current_dir(&release.directory));
    assert_eq!(of_accesses(&named, "field"), ["table.lock"].into(), "{named:#}");
    let owners = release.cached().into_iter().map(|file| fs::metadata(file).unwrap().uid());
    assert_eq!(Vec::from_iter(owners), [NOBODY]);
}

#[test]
fn a_bad_download_costs_the_names_and_says_why() {
    let Some(_alone) = live() else { return };
    let release = Release::build("patterns", &["-DWRITERS"]).record();
    let sound = fs::read(release.debug_file()).unwrap();
    let other = fs::read(Release::build("patterns", &["-DARRAY"]).debug_file()).unwrap();
    let whole = |file: &[u8]| reply(200, file.len(), file);
    let run = |reply, (limit, value): (&str, &str)| -> Value {
        let (url, replies) = serve();
        replies.send(reply).unwrap();
        json(release.report("--json").env("DEBUGINFOD_URLS", url).env(limit, value))
    };
    let usual = ("DEBUGINFOD_MAXSIZE", "");
    for (reply, limit, why) in [
        (whole(&other), usual, "of another build"),
        (whole(b"<html>"), usual, "damaged"),
        (reply(404, 0, b""), usual, "no server has this build"),
        (reply(200, 1 << 40, b""), usual, "DEBUGINFOD_MAXSIZE"),
        (whole(&sound), ("DEBUGINFOD_MAXSIZE", "1000"), "DEBUGINFOD_MAXSIZE"),
        (Vec::new(), ("DEBUGINFOD_TIMEOUT", "1"), "DEBUGINFOD_TIMEOUT"),
        (reply(200, sound.len(), &sound[..100]), ("DEBUGINFOD_TIMEOUT", "1"), "DEBUGINFOD_TIMEOUT"),
    ] {
        let snapshot = run(reply, limit);
        assert!(snapshot["notes"].to_string().contains(why), "{why}: {:#}", snapshot["notes"]);
        assert!(of_accesses(&snapshot, "field").is_empty() && release.cached().is_empty(), "{why}");
        assert!(snapshot["findings"][0].is_object());
    }
    assert_eq!(of_accesses(&run(whole(&sound), usual), "field"), ["Pool.head", "Pool.tail"].into());
    assert!(of_accesses(&json(&mut release.report("--json")), "field").is_empty(), "none is set");
}

/// A server on loopback that gives every request the same reply, and passes on what it was asked.
fn answer_all(reply: Vec<u8>) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (sender, requests)) = (listener.local_addr().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            _ = sender
                .send(lines.take_while(|line| !line.is_empty()).collect::<String>().to_lowercase());
            _ = stream.write_all(&reply);
        }
    });
    (address.to_string(), requests)
}

#[test]
fn a_server_may_be_a_directory_a_bare_address_private_or_behind_a_proxy() {
    let Some(_alone) = live() else { return };
    let id = "ab".repeat(20);
    let release =
        Release::build("patterns", &["-DWRITERS", &format!("-Wl,--build-id=0x{id}")]).record();
    let file = fs::read(release.debug_file()).unwrap();
    let is_named = |variables: &[(&str, &str)]| {
        _ = fs::remove_dir_all(release.path("cache"));
        let mut report = release.report("--json");
        report.env_clear().env("DEBUGINFOD_CACHE_PATH", release.path("cache"));
        !of_accesses(&json(report.envs(variables.iter().copied())), "field").is_empty()
    };
    let mirror = release.path("a mirror/buildid").join(&id);
    fs::create_dir_all(&mirror).and_then(|()| fs::write(mirror.join("debuginfo"), &file)).unwrap();
    let directory = format!("file://{}/a%20mirror/", release.directory.path().display());
    assert!(is_named(&[("DEBUGINFOD_URLS", &directory)]));

    // The private server sends us on to a store, which has no need of the token.
    let (store, asked_of_store) = answer_all(reply(200, file.len(), &file));
    let redirect =
        format!("HTTP/1.1 302 -\r\nLocation: http://{store}/file\r\nContent-Length: 0\r\n\r\n");
    let (private, asked_of_private) = answer_all(redirect.into());
    let headers = release.path("headers").display().to_string();
    fs::write(&headers, "# A comment\nX-Token: opensesame\n").unwrap();
    assert!(is_named(&[("DEBUGINFOD_URLS", &private), ("DEBUGINFOD_HEADERS_FILE", &headers)]));
    assert!(asked_of_private.recv().unwrap().contains("x-token: opensesame"));
    assert!(!asked_of_store.recv().unwrap().contains("opensesame"));

    let (empty, _) = answer_all(reply(404, 0, b""));
    assert!(is_named(&[("DEBUGINFOD_URLS", &store), ("https_proxy", &empty)]));
    let by_proxy = [("DEBUGINFOD_URLS", &*empty), ("https_proxy", &empty), ("http_proxy", &store)];
    assert!(is_named(&by_proxy));
    assert!(!is_named(&[&by_proxy[..], &[("no_proxy", "127.0.0.1")]].concat()));
}

#[test]
fn capabilities_do_not_open_what_the_owner_of_a_directory_cannot() {
    let Some(_alone) = live() else { return };
    let release = Release::build("patterns", &["-DWRITERS"]).record();
    std::os::unix::fs::chown(release.path("debug"), Some(NOBODY), None).unwrap();
    for capabilities in ["+dac_read_search", "+dac_read_search,+setuid,+setgid"] {
        for (mode, is_named) in [(0o644, true), (0o600, false)] {
            fs::set_permissions(release.debug_file(), fs::Permissions::from_mode(mode)).unwrap();
            let mut command = Command::new("setpriv");
            command.args(["--reuid=4242", "--regid=4242", "--clear-groups"]);
            command.args(["--inh-caps", capabilities, "--ambient-caps", capabilities, BINARY]);
            command.args(["report", "--json", "-i", "run.json", "--debug-dir", "debug"]);
            let snapshot =
                json(command.current_dir(&release.directory).env_remove("DEBUGINFOD_URLS"));
            assert_eq!(
                !of_accesses(&snapshot, "field").is_empty(),
                is_named,
                "{capabilities} {mode:o}"
            );
        }
    }
}

#[test]
fn the_view_goes_on_during_a_download() -> Result<()> {
    let Some(_alone) = live().filter(|_| have_program("tmux")) else { return Ok(()) };
    let release = Release::build("patterns", &["-DWRITERS"]);
    let (url, replies) = serve();
    let terminal = Terminal::open(release.directory.path(), 120, 40)?;
    terminal.enter(&format!(
        "NO_PROXY='*' DEBUGINFOD_URLS={url} DEBUGINFOD_TIMEOUT=60 DEBUGINFOD_CACHE_PATH=$PWD/cache \
        '{BINARY}' -- ./patterns {UNTIL_ENDED}"
    ))?;
    terminal.wait_for("Fetching the debug file of patterns")?;
    terminal.wait_for("patterns+0x")?;
    let file = fs::read(release.debug_file())?;
    replies.send(reply(200, file.len(), &file))?;
    terminal.wait_for("Pool.head")?;
    terminal.press("q")
}
