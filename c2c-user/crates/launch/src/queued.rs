//! Writing that never waits for its reader. A terminal that nobody reads, a full pipe or a slow
//! disk must not hold up a run, so the bytes go into a queue, and another thread takes them from
//! there.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// A reader that has taken nothing for this long has stalled.
const STALL: Duration = Duration::from_secs(2);
/// Each write is short enough that a slow reader is seen to make progress.
const CHUNK_BYTES: usize = 8 << 10;
/// The longest queue of standard output or error, and the size of a long document's pieces.
const STANDARD_BYTES: usize = 1 << 20;

/// Once it is set, nothing waits any longer for a reader that has stalled. A signal may set it.
pub static STOP_WAITING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn stdout() -> QueuedWriter {
    static WRITER: LazyLock<QueuedWriter> =
        LazyLock::new(|| QueuedWriter::new(io::stdout(), STANDARD_BYTES));
    WRITER.clone()
}

pub fn stderr() -> QueuedWriter {
    static WRITER: LazyLock<QueuedWriter> =
        LazyLock::new(|| QueuedWriter::new(io::stderr(), STANDARD_BYTES));
    WRITER.clone()
}

/// Says how long to wait for a reader that has stalled.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Briefly,
    /// Wait until [`STOP_WAITING`] is set, since a pager may stall for as long as its user reads.
    Patiently,
}

/// A writer that puts its bytes into a queue, for another thread to write out. A write returns at
/// once. It fails if the queue is full, or if an earlier write has failed.
#[derive(Clone)]
pub struct QueuedWriter(Arc<SharedQueue>);

struct SharedQueue {
    sink: Box<dyn AsFd + Send + Sync>,
    max_bytes: usize,
    state: Mutex<QueueState>,
    emptied: Condvar,
}

struct QueueState {
    /// The bytes that are waiting. A thread is writing exactly while there are any.
    queue: VecDeque<u8>,
    /// The last time that the reader took something, or had nothing left to take.
    progress: Instant,
    failure: Option<Errno>,
}

impl QueuedWriter {
    /// Wraps a file or a pipe. Writes fail while `max_bytes` are waiting.
    pub fn new(sink: impl AsFd + Send + Sync + 'static, max_bytes: usize) -> Self {
        let state = QueueState { queue: VecDeque::new(), progress: Instant::now(), failure: None };
        let (sink, state) = (Box::new(sink), Mutex::new(state));
        Self(Arc::new(SharedQueue { sink, max_bytes, state, emptied: Condvar::new() }))
    }

    pub fn is_empty(&self) -> bool {
        self.state().queue.is_empty()
    }

    /// Waits until the reader has everything. The error is `TimedOut` if it was given up on.
    pub fn drain(&self, wait: Wait) -> io::Result<()> {
        let mut state = self.state();
        while !state.queue.is_empty() {
            if state.progress.elapsed() > STALL
                && (wait == Wait::Briefly || STOP_WAITING.load(Relaxed))
            {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "nothing is reading it"));
            }
            let waited = self.0.emptied.wait_timeout(state, STALL / 20);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        state.failure.map_or(Ok(()), |errno| Err(errno.into()))
    }

    /// Writes a whole document of any length, and waits patiently until the reader has it.
    pub fn send(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let mut pieces = BufWriter::with_capacity(STANDARD_BYTES, WaitingWriter(self.clone()));
        write(&mut pieces).and_then(|()| pieces.flush())
    }

    /// Writes until the queue is empty.
    fn write_out(&self) {
        let first_chunk =
            |queue: &VecDeque<u8>| queue.as_slices().0.chunks(CHUNK_BYTES).next().map(Vec::from);
        loop {
            let chunk = first_chunk(&self.state().queue).unwrap_or_default();
            let written = self.write_once(&chunk);
            let mut state = self.state();
            let done = written.unwrap_or(state.queue.len());
            state.queue.drain(..done);
            (state.progress, state.failure) = (Instant::now(), written.err());
            if state.queue.is_empty() {
                return self.0.emptied.notify_all();
            }
        }
    }

    fn write_once(&self, bytes: &[u8]) -> nix::Result<usize> {
        let sink = self.0.sink.as_fd();
        loop {
            match nix::unistd::write(sink, bytes) {
                // Another program that shares the descriptor has made it non-blocking.
                Err(Errno::EAGAIN) => {
                    _ = poll(&mut [PollFd::new(sink, PollFlags::POLLOUT)], PollTimeout::NONE);
                }
                Err(Errno::EINTR) => {}
                written => return written,
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, QueueState> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for QueuedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut state = self.state();
        if let Some(errno) = state.failure {
            return Err(errno.into());
        } else if state.queue.len() >= self.0.max_bytes {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "it is read too slowly"));
        }
        let needs_thread = state.queue.is_empty() && !bytes.is_empty();
        state.queue.extend(bytes);
        if needs_thread {
            state.progress = Instant::now();
            drop(state);
            let (writer, thread) =
                (self.clone(), std::thread::Builder::new().name("output".into()));
            // The message may be the very one that says that no thread can start.
            thread.spawn(move || writer.write_out()).map(drop).unwrap_or_else(|_| self.write_out());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A writer that waits before each write until the one before it has been read.
struct WaitingWriter(QueuedWriter);

impl Write for WaitingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush().and_then(|()| self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.drain(Wait::Patiently)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_reader_that_starts_late_gets_all_that_was_taken_and_holds_up_no_write() {
        let (mut reader, pipe) = io::pipe().unwrap();
        let (mut writer, mut taken) = (QueuedWriter::new(pipe, 1 << 20), Vec::new());
        for line in (0..).map(|number| format!("{number}\n")) {
            if writer.write_all(line.as_bytes()).is_err() {
                break;
            }
            taken.extend(line.bytes());
        }
        assert!((1 << 20..2 << 20).contains(&taken.len()), "{}", taken.len());
        let mut read = vec![0; taken.len()];
        reader.read_exact(&mut read).unwrap();
        assert!(read == taken && writer.drain(Wait::Patiently).is_ok());

        drop(reader);
        let sent = writer.send(|out| out.write_all(b"more"));
        assert_eq!(sent.map_err(|error| error.kind()), Err(io::ErrorKind::BrokenPipe));
    }
}
