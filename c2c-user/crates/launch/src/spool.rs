//! Holds a launched command's output while the live view has the terminal.
//!
//! A helper process reads the command's pipe. So whether the profiler is busy, stopped or killed,
//! the command neither waits nor gets SIGPIPE, and no disk fills up.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::{Streams, SudoUser, helper};

/// The hidden first argument that makes this program run [`keep`].
pub const ARGUMENT: &str = "--spool-output";
/// This much is kept of the start of the output, and as much of its end. No pipe holds more.
const KEPT_BYTES: usize = 1 << 20;

/// Our connection to the helper process that holds the command's output.
pub struct Spool {
    pipe: PipeWriter,
    socket: UnixStream,
}

impl Spool {
    pub fn start() -> io::Result<Self> {
        let ((reader, pipe), (socket, theirs)) = (io::pipe()?, UnixStream::pair()?);
        // The command runs as the user who called sudo, and can open /dev/stdout again only if the
        // pipe is theirs.
        let owner = SudoUser::find().map(|sudo_user| sudo_user.ids().0);
        std::os::unix::fs::fchown(&pipe, owner, None)?;
        // It ends by itself, after the last process that can write to the pipe.
        helper(ARGUMENT).stdin(reader).stdout(OwnedFd::from(theirs)).spawn()?;
        Ok(Self { pipe, socket })
    }

    pub fn streams(&self) -> io::Result<Streams> {
        self.pipe.try_clone().map(Streams::Deferred)
    }

    /// Writes what was kept. Whatever the command writes from now on is thrown away.
    pub fn replay(&self, out: &mut dyn Write) -> io::Result<()> {
        self.socket.shutdown(Shutdown::Write)?;
        io::copy(&mut &self.socket, out).map(drop)
    }
}

/// Runs the helper process: it reads the pipe until the profiler asks for what it has kept.
pub fn keep() -> io::Result<()> {
    let mut pipe = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut kept, mut buffer, mut is_asked) = (HeadAndTail::default(), vec![0; KEPT_BYTES], false);
    while !is_asked {
        // In this order, all that was written before the question is read before the answer.
        let mut ends = [socket.as_fd(), pipe.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        _ = poll(&mut ends, PollTimeout::NONE);
        let has_output;
        [is_asked, has_output] = ends.map(|end| end.any() == Some(true));
        if has_output {
            let length = pipe.read(&mut buffer)?;
            kept.add(&buffer[..length]);
        }
    }
    // If the profiler has gone, the command still needs its reader.
    _ = kept.write(&socket).and_then(|()| socket.shutdown(Shutdown::Write));
    io::copy(&mut pipe, &mut io::sink()).map(drop)
}

/// The start and the end of some output, and the number of bytes that were dropped between them.
#[derive(Default)]
struct HeadAndTail {
    start: Vec<u8>,
    dropped: u64,
    end: VecDeque<u8>,
}

impl HeadAndTail {
    fn add(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.start.len()));
        self.start.extend(first);
        self.end.extend(rest);
        self.dropped += self.end.drain(..self.end.len().saturating_sub(KEPT_BYTES)).len() as u64;
    }

    fn write(mut self, mut out: impl Write) -> io::Result<()> {
        out.write_all(&self.start)?;
        if self.dropped > 0 {
            writeln!(out, "\n[...]")?;
        }
        io::copy(&mut self.end, &mut out)?;
        if self.dropped > 0 {
            writeln!(
                out,
                "\nc2c-live: {} bytes of the command's output were dropped at the [...] above. The \
                 view keeps its first and last MiB; --stdio, or a redirection in the command, keeps all.",
                self.dropped
            )?;
        }
        Ok(())
    }
}
