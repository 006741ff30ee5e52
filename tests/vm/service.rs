//! The Debian package's unit, under the real systemd.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use super::agent::{CAP_SYS_ADMIN, PROFILED};
use super::survival::PARANOID;
use super::{Module, Setting, script};
use crate::support::agent::{Server, capabilities};
use crate::support::running::wait_until;
use crate::support::succeed;

fn systemctl(words: &str) -> String {
    succeed(Command::new("systemctl").args(words.split(' ')).arg("c2c-live")).trim().into()
}

#[test]
#[ignore = "runs in the guest"]
fn the_hardened_unit_takes_its_settings_and_names_another_users_private_program() {
    let (_paranoid, _pmu) = (Setting::change(PARANOID, "2"), Module::stand_in(""));
    let settings = fs::read_to_string("/etc/default/c2c-live").unwrap();
    fs::write("/etc/default/c2c-live", settings + "C2C_LIVE_DUTY=100\n").unwrap();
    systemctl("enable --now");
    let server = Server(([127, 0, 0, 1], 9622).into());
    wait_until("it listens", || TcpStream::connect(server.0).is_ok());

    // The unit has a /tmp of its own, and only the file's owner may read it.
    let script = "cp /usr/bin/inject $0; chown 65534 $0; chmod 700 $0";
    succeed(Command::new("sh").args(["-ec", script, "/tmp/private"]));
    script::write(&script::contended());
    let metrics = server.wait_for("the program's names", |metrics| {
        let mut program = Command::new("setpriv");
        succeed(
            program
                .args(["--reuid=65534", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"])
                .args(["/tmp/private", script::PATH]),
        );
        let snapshot = server.snapshot();
        let is_named =
            |row: &serde_json::Value| row["symbol"] == "writer" && row["field"].is_string();
        script::rows(&snapshot).iter().any(|(_, row)| is_named(row))
            && metrics.sum(PROFILED, &["/tmp/private", "unit=\"tests.service\""]) > 0.0
    });
    assert_eq!(metrics.sum("c2c_blind_seconds_total", &["failed"]), 0.0);
    let pid = systemctl("show --value -p MainPID").parse().unwrap();
    assert_eq!(capabilities(pid) & CAP_SYS_ADMIN, 0);

    systemctl("stop");
    assert_eq!(systemctl("show --value -p Result"), "success");
}
