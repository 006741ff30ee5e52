//! Reads and writes a snapshot's file. Whatever [`parse`] accepts is safe to index and to add up.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use c2c_model::{JOURNAL_MAGIC, Text, mistaken_file};
use c2c_report::{Report, identity, sum_of_counts};
use serde::{Deserialize, Serialize, Serializer};

use crate::agreement;
use crate::format::{Snapshot, VERSION};

pub const MAX_BYTES: u64 = 256 << 20;

pub fn open(path: &Path) -> Result<Report> {
    let name = Text::from(path.as_os_str().as_encoded_bytes());
    let read = || {
        let mut file = File::open(path)?;
        // The first bytes say what a large file is, which helps more than its size does.
        let mut bytes = Vec::new();
        (&mut file).take(4096).read_to_end(&mut bytes)?;
        json_object(&bytes)?;
        parse(&read_rest(bytes, file)?)
    };
    read().with_context(|| format!("cannot read {name}"))
}

/// Returns whether a file with these first bytes may be a snapshot.
pub fn starts_like_one(start: &[u8]) -> bool {
    json_object(start).is_ok()
}

/// Adds the rest of a file to its first bytes, unless it is too large for a snapshot.
pub fn read_rest(mut start: Vec<u8>, file: File) -> Result<Vec<u8>> {
    fits(file.metadata()?.len())?;
    file.take(MAX_BYTES).read_to_end(&mut start)?;
    Ok(start)
}

pub fn parse(bytes: &[u8]) -> Result<Report> {
    fits(bytes.len() as u64)?;
    let json = json_object(bytes)?;
    let mut snapshot = match serde_json::from_slice::<Snapshot>(json) {
        Ok(snapshot) if snapshot.version == VERSION => snapshot,
        other => check_header(json).and_then(|()| other.map_err(damaged))?,
    };
    snapshot.restore_names();
    let mut report = Report::from(snapshot);
    sum_of_counts(&report).map_err(damaged)?;
    agreement::check(&report).map_err(|cause| {
        anyhow!(
            "the snapshot's findings and executables disagree: {cause}. Copy or record it again"
        )
    })?;
    identity::add_ids(&mut report);
    Ok(report)
}

/// Tells another kind of JSON, or another version, from a damaged snapshot.
fn check_header(json: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Header {
        version: Option<serde_json::Value>,
        findings: Option<serde::de::IgnoredAny>,
    }

    let header: Header = serde_json::from_slice(json).map_err(damaged)?;
    match (header.version.and_then(|version| version.as_u64()), header.findings) {
        (Some(version), Some(_)) if version == u64::from(VERSION) => Ok(()),
        (Some(version), Some(_)) if version > u64::from(VERSION) => bail!(
            "it is a version {version} snapshot, and this c2c-live reads version {VERSION}: \
             upgrade c2c-live"
        ),
        _ => bail!("it is JSON, but not a snapshot. {HOW_TO_SAVE}"),
    }
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    write_json(&Snapshot::from(report.clone()), out)
}

/// Lets another document hold a snapshot.
pub fn serialize<S: Serializer>(report: &Report, serializer: S) -> Result<S::Ok, S::Error> {
    Snapshot::from(report.clone()).serialize(serializer)
}

/// Returns a report's JSON, with no spacing.
pub fn to_string(report: &Report) -> Result<String> {
    Ok(serde_json::to_string(&Snapshot::from(report.clone()))?)
}

/// Makes a change to all the text of a report, by way of its JSON.
pub fn map_json(report: &Report, change: fn(&str) -> String) -> Result<Report> {
    Ok(serde_json::from_str::<Snapshot>(&change(&to_string(report)?))?.into())
}

/// Writes any document in the style of a snapshot.
pub fn write_json(document: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    serde_json::to_writer_pretty(&mut out, document)?;
    writeln!(out)?;
    out.flush()
}

const HOW_TO_SAVE: &str = "To save one, run c2c-live with `-o FILE` and without `--stdio`";

fn json_object(bytes: &[u8]) -> Result<&[u8]> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match json.trim_ascii_start() {
        _ if let Some(kind) = mistaken_file(bytes) => bail!("it is not a snapshot, but {kind}"),
        [b'{', ..] => Ok(json),
        [] => bail!("it is empty. {HOW_TO_SAVE}"),
        other if other.starts_with(b"PERFILE") => bail!(
            "it is a perf.data recording, not a snapshot. \
             `c2c-live report -i FILE --json` makes a snapshot of it"
        ),
        other if other.starts_with(JOURNAL_MAGIC) => bail!(
            "it is a journal, not a snapshot. `c2c-live report -i FILE --json` makes a snapshot of it"
        ),
        _ => bail!("it is not a snapshot, which is a JSON object in UTF-8. {HOW_TO_SAVE}"),
    }
}

fn fits(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= MAX_BYTES,
        "it is over the limit of {} MiB for a snapshot. `jq -c . FILE` makes one smaller",
        MAX_BYTES >> 20
    );
    Ok(())
}

fn damaged(cause: impl ToString) -> anyhow::Error {
    // serde quotes the offending value, whatever its length.
    let cause = cause.to_string();
    let (what, place) = cause.split_at(cause.rfind(" at line ").unwrap_or(cause.len()));
    let what = Text::from(what).chars().take(200).collect::<String>();
    anyhow!("the snapshot is damaged or cut short ({what}{place}). Copy or record it again")
}
