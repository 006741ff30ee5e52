//! Opens a recording, reads its header, and finds its sections.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use c2c_perf_record::Fields;

use super::attr::Attrs;
use super::features::Features;

const PIPE_HEADER_BYTES: u64 = 16;
const FILE_HEADER_BYTES: u64 = 104;
/// No section besides the records comes near this.
const MAX_SECTION_BYTES: u64 = 64 << 20;
const DAMAGED_HEADER: &str = "its header is damaged or cut off. Copy or record it again";

/// An open `perf.data` file, or a directory of them, with its header read.
pub struct PerfFile {
    pub parts: Vec<RecordRange>,
    /// `attrs` and `features` are empty in pipe mode, where they come as records.
    pub attrs: Attrs,
    pub features: Features,
    pub is_cut_off: bool,
}

/// A range of a file that holds records.
pub struct RecordRange {
    pub file: File,
    pub bytes: Range<u64>,
}

impl PerfFile {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            return Self::open_file(path);
        }
        let main = path.join("data");
        ensure!(main.is_file(), "it is a directory, and holds no recording");
        let mut perf_file = Self::open_file(&main)?;
        let numbered = (0..).map(|number| path.join(format!("data.{number}")));
        for path in numbered.take_while(|path| path.is_file()) {
            let bytes = 0..fs::metadata(&path)?.len();
            perf_file.parts.push(RecordRange { bytes, file: File::open(path)? });
        }
        Ok(perf_file)
    }

    pub fn data_bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.bytes.end - part.bytes.start).sum()
    }

    fn open_file(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let sections = Sections { file: &file, length };
        let header = sections.read(0..length.min(FILE_HEADER_BYTES)).context(DAMAGED_HEADER)?;
        check_magic(&header)?;
        let mut header = Fields(header.get(8..).unwrap_or_default());
        let (bytes, attrs, features, is_cut_off) = match header.u64() {
            Some(PIPE_HEADER_BYTES) => {
                (PIPE_HEADER_BYTES..length, Attrs::default(), Features::default(), false)
            }
            _ => sections.of_file(header).context(DAMAGED_HEADER)?,
        };
        Ok(Self { parts: vec![RecordRange { file, bytes }], attrs, features, is_cut_off })
    }
}

/// Fails, and says what kind of file it is, unless `header` starts a recording that we can read.
pub fn check_magic(header: &[u8]) -> Result<()> {
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let kind = match header {
        _ if header.starts_with(b"PERFILE2") => return Ok(()),
        [] => bail!("it is empty. Record it again"),
        _ if header.starts_with(b"2ELIFREP") => {
            bail!("it was recorded on a big-endian machine, which only perf itself can read")
        }
        _ if header.starts_with(b"PERFFILE") => {
            bail!("it is in the format of perf before Linux 3.4, which only perf itself can read")
        }
        _ if let Some(kind) = c2c_model::mistaken_file(header) => kind,
        _ if header.iter().take(64).all(is_text) => {
            "text. Give the file that `perf c2c record` or `c2c-live record` wrote"
        }
        _ => "of some other kind. Give the file that `perf c2c record` or `c2c-live record` wrote",
    };
    bail!("it is not a perf.data recording, a snapshot or a journal, but {kind}")
}

struct Sections<'a> {
    file: &'a File,
    length: u64,
}

impl Sections<'_> {
    fn read(&self, bytes: Range<u64>) -> Option<Vec<u8>> {
        let count = bytes.end - bytes.start;
        (bytes.end <= self.length && count <= MAX_SECTION_BYTES).then_some(())?;
        let mut buffer = vec![0; count as usize];
        self.file.read_exact_at(&mut buffer, bytes.start).ok()?;
        Some(buffer)
    }

    /// Returns where the records are, the events, the features, and whether the file is cut off.
    fn of_file(&self, mut header: Fields) -> Option<(Range<u64>, Attrs, Features, bool)> {
        let attr_bytes = header.u64()?;
        let attrs = self.attrs(&self.read(section(&mut header)?)?, attr_bytes)?;
        let data = section(&mut header).filter(|data| data.start <= self.length)?;
        let _event_types = header.words(2)?;
        // perf fills in the size, and appends the features, only when it ends in good order.
        if data.is_empty() || data.end > self.length {
            return Some((data.start..self.length, attrs, Features::default(), true));
        }
        let features = self.features(data.end, header.u64()?);
        let is_cut_off = features.is_damaged;
        Some((data, attrs, features, is_cut_off))
    }

    fn attrs(&self, table: &[u8], entry_bytes: u64) -> Option<Attrs> {
        let (mut table, mut attrs) = (Fields(table), Attrs::default());
        while !table.0.is_empty() {
            let attr = table.bytes(entry_bytes.checked_sub(16)?)?;
            attrs.add(Fields(attr), Fields(&self.read(section(&mut table)?)?))?;
        }
        Some(attrs)
    }

    /// Reads the feature sections, and leaves out any that is damaged.
    fn features(&self, table_start: u64, flags: u64) -> Features {
        let table_end = table_start + 16 * u64::from(flags.count_ones());
        let table = self.read(table_start..table_end).unwrap_or_default();
        let mut table = Fields(&table);
        let mut features = Features::default();
        for id in (0..64).filter(|id| flags >> id & 1 == 1) {
            match section(&mut table).filter(|bytes| bytes.end <= self.length) {
                None => features.is_damaged = true,
                Some(_) if !Features::wants(id) => {}
                Some(bytes) => features.add(id, Fields(&self.read(bytes).unwrap_or_default())),
            }
        }
        features
    }
}

fn section(fields: &mut Fields) -> Option<Range<u64>> {
    let start = fields.u64()?;
    Some(start..start.saturating_add(fields.u64()?))
}
