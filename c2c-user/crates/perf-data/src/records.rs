//! Streams a recording's records, and those packed inside compressed ones.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use c2c_perf_record::{Fields, Record};
use indicatif::ProgressBar;
use zstd::stream::raw::{Decoder, Operation};

use super::container::{Container, Part};

/// perf's own kinds of record; the kernel's are in `perf_event_open_sys`.
pub mod kind {
    pub const ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

/// Twice the largest record.
const BUFFER_BYTES: usize = 1 << 17;
const SEGMENT_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    #[default]
    Whole,
    /// In the middle of a record.
    CutOff,
    /// At something that is no record.
    Damaged,
}

/// Records that can be read without those before them.
#[derive(Clone)]
pub struct Segment {
    part: usize,
    bytes: Range<u64>,
}

impl Container {
    /// Reads all the records, and returns the segments that it found them to be in.
    pub fn survey_records(
        &self,
        progress: &ProgressBar,
        mut visit: impl FnMut(Record),
    ) -> Result<(Ending, Vec<Segment>)> {
        let (mut worst, mut segments) = (Ending::Whole, Vec::new());
        for (part, Part { file, bytes }) in self.parts.iter().enumerate() {
            let mut starts = vec![bytes.start];
            let mut at_boundary = |position: u64| {
                starts.extend(
                    starts
                        .last()
                        .filter(|start| position - **start >= SEGMENT_BYTES)
                        .map(|_| position),
                );
            };
            worst = worst.max(read(file, bytes, progress, &mut visit, &mut at_boundary)?);
            starts.push(bytes.end);
            segments.extend(
                starts.array_windows().map(|&[start, end]| Segment { part, bytes: start..end }),
            );
        }
        Ok((worst, segments))
    }

    pub fn for_each_record(
        &self,
        segment: &Segment,
        progress: &ProgressBar,
        mut visit: impl FnMut(Record),
    ) -> Result<()> {
        let file = &self.parts[segment.part].file;
        read(file, &segment.bytes, progress, &mut visit, &mut |_| ()).map(drop)
    }
}

/// `at_boundary` is given some of the positions from which the rest could be read alone.
fn read(
    file: &File,
    bytes: &Range<u64>,
    progress: &ProgressBar,
    visit: &mut impl FnMut(Record),
    at_boundary: &mut dyn FnMut(u64),
) -> Result<Ending> {
    let (mut outer, mut inner) = (Splitter::new(), Splitter::new());
    // All the compressed records together make one zstd stream, which is never finished.
    let mut decoder = None;
    let mut position = bytes.start;
    while position < bytes.end {
        if decoder.is_none() && outer.to_skip == 0 {
            at_boundary(position - outer.held as u64);
        }
        let room = outer.room();
        let count = room.len().min((bytes.end - position) as usize);
        file.read_exact_at(&mut room[..count], position)?;
        position += count as u64;
        progress.inc(count as u64);
        let went_on = outer.split(count, &mut |mut record: Record| {
            let packed = match record.kind {
                kind::COMPRESSED => record.body.0,
                kind::COMPRESSED2 => record.body.u64().and_then(|size| record.body.bytes(size))?,
                _ => {
                    visit(record);
                    return Some(());
                }
            };
            if decoder.is_none() {
                decoder = Decoder::new().ok();
            }
            unpack(decoder.as_mut()?, packed, &mut inner, visit)
        });
        if went_on.is_none() {
            return Ok(Ending::Damaged);
        }
    }
    Ok(if outer.is_drained() && inner.is_drained() { Ending::Whole } else { Ending::CutOff })
}

#[inline(never)]
fn unpack(
    decoder: &mut Decoder,
    mut packed: &[u8],
    splitter: &mut Splitter,
    visit: &mut impl FnMut(Record),
) -> Option<()> {
    loop {
        let status = decoder.run_on_buffers(packed, splitter.room()).ok()?;
        if status.bytes_read + status.bytes_written == 0 {
            return Some(());
        }
        packed = packed.get(status.bytes_read..)?;
        splitter.split(status.bytes_written, &mut |record| {
            visit(record);
            Some(())
        })?;
    }
}

/// Cuts a stream of bytes into records.
struct Splitter {
    buffer: Vec<u8>,
    /// The bytes at the start of `buffer` that begin a record.
    held: usize,
    /// What is left of the payload that follows some kinds of record.
    to_skip: u64,
}

impl Splitter {
    fn new() -> Self {
        Self { buffer: vec![0; BUFFER_BYTES], held: 0, to_skip: 0 }
    }

    fn room(&mut self) -> &mut [u8] {
        &mut self.buffer[self.held..]
    }

    fn is_drained(&self) -> bool {
        self.held == 0 && self.to_skip == 0
    }

    /// Takes in `count` bytes that were written to the room. `None` if the stream is damaged.
    fn split(&mut self, count: usize, visit: &mut impl FnMut(Record) -> Option<()>) -> Option<()> {
        let end = self.held + count;
        let mut rest = Fields(self.buffer.get(..end)?);
        loop {
            if self.to_skip > 0 {
                self.to_skip -= rest.bytes(self.to_skip.min(rest.0.len() as u64))?.len() as u64;
            }
            let mut next = rest;
            let Some(header) = next.u64() else { break };
            let (kind, misc, size) = (header as u32, (header >> 32) as u16, header >> 48);
            (1..256).contains(&kind).then_some(())?;
            let Some(mut body) = next.bytes(size.checked_sub(8)?).map(Fields) else { break };
            visit(Record { kind, misc, body })?;
            match kind {
                kind::AUXTRACE => self.to_skip = body.u64()?,
                kind::TRACING_DATA => self.to_skip = u64::from(body.u32()?).next_multiple_of(8),
                _ => {}
            }
            rest = next;
        }
        self.held = rest.0.len();
        self.buffer.copy_within(end - self.held..end, 0);
        Some(())
    }
}
