//! Streams a recording's records, and those packed inside compressed ones.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use c2c_perf_record::{Fields, PerfRecord};
use indicatif::ProgressBar;
use zstd::stream::raw::{Decoder, Operation};

use super::perf_file::{PerfFile, RecordRange};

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

/// This is twice the size of the largest record.
const BUFFER_BYTES: usize = 1 << 17;
const SEGMENT_BYTES: u64 = 4 << 20;

/// Says whether a recording's records could be read to their end. Later variants are worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Integrity {
    #[default]
    Whole,
    /// They end in the middle of a record.
    CutOff,
    /// They end at something that is not a record.
    Damaged,
}

/// A run of records that can be read without those before it, and so by a thread of its own.
#[derive(Clone)]
pub struct Segment {
    part: usize,
    bytes: Range<u64>,
}

impl PerfFile {
    /// Reads all the records, and returns the segments that it found them to be in.
    pub fn find_segments(
        &self,
        progress: &ProgressBar,
        mut visit: impl FnMut(PerfRecord),
    ) -> Result<(Integrity, Vec<Segment>)> {
        let (mut worst, mut segments) = (Integrity::Whole, Vec::new());
        for (part, RecordRange { file, bytes }) in self.parts.iter().enumerate() {
            let mut starts = vec![bytes.start];
            let mut at_boundary = |position: u64| {
                if starts.last().is_some_and(|start| position - start >= SEGMENT_BYTES) {
                    starts.push(position);
                }
            };
            worst = worst.max(read(file, bytes, progress, &mut visit, &mut at_boundary)?);
            starts.push(bytes.end);
            let segment = |&[start, end]: &[u64; 2]| Segment { part, bytes: start..end };
            segments.extend(starts.array_windows().map(segment));
        }
        Ok((worst, segments))
    }

    pub fn for_each_record(
        &self,
        segment: &Segment,
        progress: &ProgressBar,
        mut visit: impl FnMut(PerfRecord),
    ) -> Result<()> {
        let file = &self.parts[segment.part].file;
        read(file, &segment.bytes, progress, &mut visit, &mut |_| ()).map(drop)
    }
}

/// Visits the records in a range of a file. `at_boundary` is given some of the positions from which
/// the rest could be read alone.
fn read(
    file: &File,
    bytes: &Range<u64>,
    progress: &ProgressBar,
    visit: &mut impl FnMut(PerfRecord),
    at_boundary: &mut dyn FnMut(u64),
) -> Result<Integrity> {
    let (mut outer, mut inner) = (Splitter::new(), Splitter::new());
    // All the compressed records together make one zstd stream, which is never finished.
    let mut decoder = None;
    let mut position = bytes.start;
    while position < bytes.end {
        if decoder.is_none() && outer.to_skip == 0 {
            at_boundary(position - outer.held as u64);
        }
        let spare = outer.spare();
        let count = spare.len().min((bytes.end - position) as usize);
        file.read_exact_at(&mut spare[..count], position)?;
        position += count as u64;
        progress.inc(count as u64);
        let went_on = outer.split(count, &mut |mut record: PerfRecord| {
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
            return Ok(Integrity::Damaged);
        }
    }
    Ok(if outer.is_drained() && inner.is_drained() { Integrity::Whole } else { Integrity::CutOff })
}

/// Decompresses one record's payload, and visits the records that are complete in it.
#[inline(never)]
fn unpack(
    decoder: &mut Decoder,
    mut packed: &[u8],
    splitter: &mut Splitter,
    visit: &mut impl FnMut(PerfRecord),
) -> Option<()> {
    loop {
        let status = decoder.run_on_buffers(packed, splitter.spare()).ok()?;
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
    /// The number of bytes at the start of `buffer` that begin a record.
    held: usize,
    /// The number of bytes that are left of the payload which follows some kinds of record.
    to_skip: u64,
}

impl Splitter {
    fn new() -> Self {
        Self { buffer: vec![0; BUFFER_BYTES], held: 0, to_skip: 0 }
    }

    fn spare(&mut self) -> &mut [u8] {
        &mut self.buffer[self.held..]
    }

    fn is_drained(&self) -> bool {
        self.held == 0 && self.to_skip == 0
    }

    /// Takes in `count` bytes that were written to [`Self::spare`], and visits the whole records.
    /// Returns `None` if the stream is damaged.
    fn split(
        &mut self,
        count: usize,
        visit: &mut impl FnMut(PerfRecord) -> Option<()>,
    ) -> Option<()> {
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
            visit(PerfRecord { kind, misc, body })?;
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
