//! A journal's bytes: a header, and then frames, each compressed and checked by itself.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, anyhow, bail, ensure};
use c2c_model::JOURNAL_MAGIC;

/// A new field or kind of entry needs no new version, but a change to the frames would.
pub const VERSION: u32 = 7;
/// No release wrote an earlier version.
pub const OLDEST_VERSION: u32 = 6;
/// The limit on a frame before compression. A drain of the largest machine takes under half of it.
const MAX_FRAME_BYTES: u64 = 256 << 20;
const COMPRESSION_LEVEL: i32 = 3;

/// Writes the header, and then one frame at a time.
pub struct FrameWriter<W> {
    pub out: W,
    checksum: u32,
}

impl<W: Write> FrameWriter<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&[&JOURNAL_MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self { out, checksum: 0 })
    }

    pub fn write(&mut self, content: &[u8]) -> io::Result<()> {
        if content.len() as u64 > MAX_FRAME_BYTES {
            return Err(io::Error::other(too_large()));
        }
        let packed = zstd::bulk::compress(content, COMPRESSION_LEVEL)?;
        self.checksum = continued(self.checksum, &packed);
        let facts = [packed.len() as u32, self.checksum].map(u32::to_le_bytes).concat();
        self.out.write_all(&[&facts[..], &crc32fast::hash(&facts).to_le_bytes(), &packed].concat())
    }
}

/// Checks the header, and then reads one frame at a time.
pub struct FrameReader<R> {
    pub version: u32,
    source: R,
    checksum: u32,
    /// Where the last frame to be looked at starts, and where the next one does.
    start: u64,
    position: u64,
    /// Whether a frame before that one was sound.
    has_sound_frame: bool,
}

impl<R: Read> FrameReader<R> {
    pub fn new(source: R) -> Result<Self> {
        let mut reader =
            Self { version: 0, source, checksum: 0, start: 0, position: 0, has_sound_frame: false };
        let magic = reader.bytes(JOURNAL_MAGIC.len() as u64)?;
        ensure!(magic.is_some_and(|it| it == JOURNAL_MAGIC), "it is not a journal");
        match reader.words()?.context(NOTHING_IN_IT)? {
            [version @ OLDEST_VERSION..=VERSION] => Ok(Self { version, ..reader }),
            [version @ 1..OLDEST_VERSION] => bail!(
                "it is a version {version} journal, which no release of c2c-live has written. \
                 Record it again, or make a snapshot of it with the build that wrote it: \
                 `c2c-live report -i FILE --json`. If the file may be damaged, copy it again"
            ),
            [version] => bail!(
                "it is a version {version} journal, and this c2c-live reads versions {OLDEST_VERSION} \
                 to {VERSION}. Upgrade c2c-live or, if the file may be damaged, copy it again"
            ),
        }
    }

    /// Returns the next frame's content, or `None` where the file ends, even within a frame.
    pub fn read(&mut self) -> Result<Option<Vec<u8>>> {
        self.has_sound_frame = self.start > 0;
        self.start = self.position;
        let Some([length, checksum, guard]) = self.words()? else { return Ok(None) };
        // Without this, a damaged length would pass for a file that is cut off.
        if guard != crc32fast::hash(&[length, checksum].map(u32::to_le_bytes).concat()) {
            return Err(self.damaged("a frame's header fails its checksum"));
        }
        let Some(packed) = self.bytes(length.into())? else { return Ok(None) };
        self.checksum = continued(self.checksum, &packed);
        if self.checksum != checksum {
            return Err(self.damaged("a frame fails its checksum"));
        }
        let mut content = Vec::new();
        let mut unpacked = zstd::Decoder::with_buffer(&packed[..])?.take(MAX_FRAME_BYTES + 1);
        match unpacked.read_to_end(&mut content) {
            Ok(length) if length as u64 > MAX_FRAME_BYTES => Err(self.damaged(too_large())),
            Ok(_) => Ok(Some(content)),
            Err(error) => Err(self.damaged(error)),
        }
    }

    pub fn expect_end(&mut self) -> Result<()> {
        let end = self.position;
        ensure!(
            self.bytes(1)?.is_none(),
            "the journal ends at byte {end}, but the file goes on. `head -c {end} FILE` gives the journal alone"
        );
        Ok(())
    }

    /// Returns an error about the frame that was read last.
    pub fn damaged(&self, cause: impl std::fmt::Display) -> anyhow::Error {
        let start = self.start;
        let rescue = match self.has_sound_frame {
            true => {
                format!(", or open the sound part: `head -c {start} FILE | c2c-live report -i -`")
            }
            false => String::new(),
        };
        anyhow!("the journal is damaged from byte {start} ({cause}). Copy it again{rescue}")
    }

    fn words<const N: usize>(&mut self) -> io::Result<Option<[u32; N]>> {
        let bytes = self.bytes(4 * N as u64)?;
        Ok(bytes.and_then(|it| it.as_chunks().0.first_chunk().map(|it| it.map(u32::from_le_bytes))))
    }

    fn bytes(&mut self, length: u64) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        self.position += (&mut self.source).take(length).read_to_end(&mut bytes)? as u64;
        Ok((bytes.len() as u64 == length).then_some(bytes))
    }
}

pub const NOTHING_IN_IT: &str =
    "the journal is cut off before its first observation. Copy or record it again";

/// Each checksum goes on from the one before, so that a missing frame is noticed too.
fn continued(checksum: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
    hasher.update(bytes);
    hasher.finalize()
}

fn too_large() -> String {
    format!("a frame is over the limit of {} MiB", MAX_FRAME_BYTES >> 20)
}
