//! The terminal: taken for the view, and given back however the view ends.

use std::io::{self, BufWriter};
use std::mem::ManuallyDrop;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use c2c_launch::queued::{self, QueuedWriter, Wait};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, terminal};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

/// Whether the view has the terminal. It is global because a panic's message is printed before
/// anything is dropped.
static TAKEN: AtomicBool = AtomicBool::new(false);

/// The terminal, while the view has it in raw mode and on its alternate screen.
pub struct Screen {
    /// Its own `drop` panics once the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<QueuedWriter>>>>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let print = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                give_back();
                print(panic);
            }));
        });
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(queued::stdout())))?;
        let mut screen = Self { terminal: ManuallyDrop::new(terminal) };
        screen.take()?;
        Ok(screen)
    }

    /// Starts afresh, whatever a shell or another program did to the terminal meanwhile.
    pub fn take(&mut self) -> io::Result<()> {
        give_back();
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        execute!(self.terminal.backend_mut(), EnterAlternateScreen)?;
        let area = self.terminal.size()?.into();
        self.terminal.resize(area)
    }

    /// Returns whether the terminal has taken all that was drawn. Until it has, more would only
    /// pile up.
    pub fn is_ready(&self) -> bool {
        queued::stdout().is_empty()
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        // A panic on another thread gives the terminal back without ending the view.
        if !TAKEN.load(Ordering::SeqCst) {
            self.take()?;
        }
        self.terminal.draw(draw).map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

/// Finishes when the terminal is closed, which no key or signal need tell us.
pub async fn hang_up() -> io::Result<()> {
    let (sender, closed) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name("terminal".into()).spawn(|| {
        c2c_launch::wait_for_hang_up(io::stdout());
        sender.send(())
    })?;
    closed.await.map_err(io::Error::other)
}

/// Restores the terminal. Errors are ignored, since they mean that the terminal is gone.
pub fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(queued::stdout(), LeaveAlternateScreen, cursor::Show);
        if queued::stdout().drain(Wait::Briefly).is_err() {
            // Nobody is reading it, so the report must not wait for it either.
            queued::STOP_WAITING.store(true, Ordering::Relaxed);
        }
        let _ = terminal::disable_raw_mode();
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Read;
    use std::process::Command;

    use nix::sys::termios::tcgetattr;

    const CHILD: &str = "C2C_LIVE_TEST_PANIC";

    /// Runs itself again in a pseudo-terminal, to panic there.
    #[test]
    fn a_panics_message_lands_on_a_restored_terminal() {
        if std::env::var_os(CHILD).is_some() {
            // Forgotten, so that nothing but the panic can restore the terminal.
            std::mem::forget(super::Screen::open().unwrap());
            panic!("on purpose");
        }
        let size = libc::winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = nix::pty::openpty(&size, None).unwrap();
        let modes = tcgetattr(&pty.slave).unwrap();
        let end = || pty.slave.try_clone().unwrap();
        Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "--exact", std::thread::current().name().unwrap()])
            .envs([(CHILD, "1"), ("RUST_BACKTRACE", "0")])
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .status()
            .unwrap();
        assert_eq!(tcgetattr(&pty.slave).unwrap().local_flags, modes.local_flags);

        let (mut terminal, mut shown) = (File::from(pty.master), Vec::new());
        while !String::from_utf8_lossy(&shown).contains("test result") {
            let mut chunk = [0; 4096];
            let length = terminal.read(&mut chunk).unwrap();
            shown.extend(&chunk[..length]);
        }
        let shown = String::from_utf8_lossy(&shown);
        let [entered, left, message] =
            ["\x1b[?1049h", "\x1b[?1049l", "on purpose"].map(|text| shown.find(text).unwrap());
        assert!(entered < left && left < message, "{shown:?}");
    }
}
