//! The real binary in a pseudo-terminal.

use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::support::terminal::Terminal;
use crate::support::{BINARY, busy, c2c_live, have_program, in_repository, live, succeed};
use crate::workloads::{Layout, Workload};

/// A shell at 80x24 that has started `c2c-live ARGUMENTS`.
struct Session {
    terminal: Terminal,
    directory: TempDir,
}

impl Session {
    fn start(prefix: &str, arguments: &str) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        std::os::unix::fs::symlink(BINARY, directory.path().join("c2c-live"))?;
        let fixture = in_repository("tests/fixtures/snapshot-v1.json");
        std::fs::copy(fixture, directory.path().join("saved.json"))?;
        let terminal = Terminal::open(directory.path(), 80, 24)?;
        // bash repairs the terminal's modes after a job, so the job itself has to look at them.
        let script = format!(
            "stty -g > modes\n\
             sh -c 'echo $$ > pid; exec \"$@\"' - env {prefix} ./c2c-live {arguments}\n\
             echo \"exit status $?, modes $(stty -g | cmp -s modes && echo kept).\"\n"
        );
        std::fs::write(directory.path().join("job"), script)?;
        terminal.enter("sh job")?;
        Ok(Self { terminal, directory })
    }

    fn on_a_file() -> Result<Self> {
        let session = Self::start("", "report -i saved.json")?;
        session.terminal.wait_for("Findings: 1 of")?;
        Ok(session)
    }

    fn signal(&self, name: &str) -> Result<()> {
        let pid = std::fs::read_to_string(self.directory.path().join("pid"))?;
        succeed(Command::new("sh").args(["-c", "kill -s $0 $1", name, pid.trim()]));
        Ok(())
    }

    fn assert_restored_at(&self, text: &str) -> Result<()> {
        self.terminal.wait_for(text)?;
        let state = self.terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"])?;
        assert_eq!(state.trim(), "0 1", "the main screen, with a cursor");
        Ok(())
    }
}

#[test]
fn a_file_opens_in_the_view_which_follows_keys_and_resizes() -> Result<()> {
    let Some(_alone) = have_program("tmux").then(busy) else { return Ok(()) };
    let session = Session::on_a_file()?;
    let terminal = &session.terminal;
    terminal.press("Tab")?;
    terminal.wait_for("- lookup")?;
    terminal.press("d")?;
    terminal.wait_for("WWWWWWWW")?;
    for key in ["d", "Tab"] {
        terminal.press(key)?;
    }
    terminal.wait_for("Findings: 1 of")?;
    terminal.tmux(&["resize-window", "-x", "3", "-y", "2"])?;
    terminal.tmux(&["resize-window", "-x", "170", "-y", "40"])?;
    terminal.wait_for(&"─".repeat(120))?;
    terminal.press("q")?;
    session.assert_restored_at("exit status 0, modes kept")
}

#[test]
fn the_terminal_is_restored_after_ctrl_c_and_signals() -> Result<()> {
    let Some(_alone) = have_program("tmux").then(busy) else { return Ok(()) };
    let session = Session::on_a_file()?;
    session.terminal.press("C-c")?;
    session.assert_restored_at("exit status 0, modes kept")?;
    for signal in ["TERM", "INT", "HUP"] {
        let session = Session::on_a_file()?;
        session.signal(signal)?;
        session.assert_restored_at("modes kept")?;
    }
    Ok(())
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() -> Result<()> {
    let Some(_alone) = have_program("tmux").then(busy) else { return Ok(()) };
    let session = Session::on_a_file()?;
    session.terminal.press("C-z")?;
    session.assert_restored_at("Stopped")?;
    session.terminal.enter("fg")?;
    session.terminal.wait_for("Findings: 1 of")?;
    session.terminal.press("q")?;
    session.assert_restored_at("exit status 0, modes kept")
}

#[test]
fn no_color_is_honoured() -> Result<()> {
    let Some(_alone) = have_program("tmux").then(busy) else { return Ok(()) };
    for (prefix, expected) in [("", true), ("NO_COLOR=1", false)] {
        let session = Session::start(prefix, "report -i saved.json")?;
        session.terminal.wait_for("q quit")?;
        let screen = session.terminal.tmux(&["capture-pane", "-p", "-e"])?;
        assert_eq!(screen.contains("\x1b[38;5;"), expected, "{screen:?}");
        assert!(screen.contains("\x1b[7m") || screen.contains(";7m"), "no selection: {screen:?}");
    }
    Ok(())
}

#[test]
fn a_plain_locale_gets_ascii_and_a_dumb_terminal_the_text_report() -> Result<()> {
    let Some(_alone) = have_program("tmux").then(busy) else { return Ok(()) };
    for (locale, is_ascii) in [("LC_ALL=C.UTF-8", false), ("LC_ALL=C", true)] {
        let screen = Session::start(locale, "report -i saved.json")?.terminal.wait_for("q quit")?;
        assert_eq!(screen.is_ascii(), is_ascii, "{screen}");
    }
    Session::start("TERM=dumb", "report -i saved.json")?.assert_restored_at("exit status 0")
}

#[test]
fn a_live_run_shows_its_finding_saves_and_is_not_torn_by_the_command() -> Result<()> {
    let Some(_alone) = live().filter(|_| have_program("tmux")) else { return Ok(()) };
    let program = Workload::named("counters-c")?.build(Layout::AsWritten)?.command(30.0);
    let noisy = "sh -c 'echo NOISE; echo NOISE >&2; exec \"$0\" 30'";
    let session = Session::start("", &format!("-- {noisy} '{}'", program.get_program().display()))?;
    let terminal = &session.terminal;
    terminal.wait_for("> false sharing")?;
    let screen = terminal.wait_for("receive_packets")?;
    assert!(screen.contains("own cost"), "{screen}");
    assert!(!screen.lines().skip(1).any(|row| row.contains("NOISE")), "{screen}");
    terminal.press("t")?;
    terminal.wait_for("totals of")?;
    let earlier = session.directory.path().join("c2c-live.json");
    std::fs::write(&earlier, "an earlier run")?;
    terminal.press("w")?;
    terminal.wait_for("Saved the totals to c2c-live-2.json")?;
    terminal.press("a")?;
    terminal.wait_for("lock addq")?;
    terminal.press("q")?;
    session.assert_restored_at("exit status 0, modes kept")?;
    assert_eq!(std::fs::read_to_string(earlier)?, "an earlier run");
    let report = succeed(c2c_live().args(["report", "--stdio"]).current_dir(&session.directory));
    assert!(report.contains("receive_packets"), "{report}");
    Ok(())
}
