//! Follows a snapshot's advice to the letter, in a copy of a C or C++ workload. It reads only the
//! snapshot, and knows nothing of the workload's own fix.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{Program, Workload};

const LAYOUTS: [&str; 7] = [
    "separate-fields",
    "pad-elements",
    "align-array",
    "align-allocations",
    "separate-variables",
    "pad-start",
    "swap-dimensions",
];
const ALIGNED_ALLOCATION: &str = "
#define malloc(bytes) aligned_alloc(BYTES, ((bytes) + BYTES - 1) / BYTES * BYTES)
#define calloc(count, bytes) memset(malloc((count) * (bytes)), 0, (count) * (bytes))
";

pub enum Followed {
    Built(Program),
    /// The advice is a layout, but of data that has no name.
    NoDeclaration,
    NoLayout,
}

/// A file's lines, each with its first number.
type Lines = Vec<(u64, String)>;

impl Workload {
    pub fn follow(&self, snapshot: &Value) -> Result<Followed> {
        let is_layout = |cure: &&Value| LAYOUTS.iter().any(|remedy| cure["remedy"] == *remedy);
        let cures = items(&snapshot["findings"]).flat_map(|finding| items(&finding["cures"]));
        let cures: Vec<_> = cures.filter(is_layout).collect();
        let mut edits: Vec<_> = cures.iter().flat_map(|cure| items(&cure["edits"])).collect();
        edits.sort_by_key(|edit| edit["after"].to_string());
        edits.dedup_by_key(|edit| &edit["after"]);
        if cures.is_empty() || !["gcc", "g++"].contains(&self.compiler()) {
            return Ok(Followed::NoLayout);
        } else if edits.is_empty() {
            return Ok(Followed::NoDeclaration);
        }
        let allocation = |cure: &&Value| {
            let (_, arguments) = cure["text"].as_str()?.split_once("aligned_alloc(")?;
            Some(ALIGNED_ALLOCATION.replace("BYTES", arguments.split_once(',')?.0))
        };
        let addition = cures.iter().find_map(allocation).unwrap_or_default();
        self.build_edited(|copy| change(copy, &edits, &addition)).map(Followed::Built)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// `addition` is for the header that every workload includes.
fn change(copy: &Path, edits: &[&Value], addition: &str) -> Result<()> {
    let mut files = BTreeMap::<_, Lines>::new();
    for edit in edits {
        let path = edit["declared"]["path"].as_str().context("an edit has no declaration")?;
        let (_, own) = path
            .rsplit_once("tests/workloads/")
            .with_context(|| format!("{path} is no workload's"))?;
        let path = copy.join(own);
        let text = fs::read_to_string(&path)?;
        let lines = files
            .entry(path)
            .or_insert_with(|| (1..).zip(text.lines().map(String::from)).collect());
        let rows: Vec<_> = items(&edit["after"]["rows"]).collect();
        for (index, row) in rows.iter().enumerate().filter(|(_, row)| !row["change"].is_null()) {
            apply(row, index.checked_sub(1).map(|it| rows[it]), lines)
                .with_context(|| format!("cannot apply {row}"))?;
        }
    }
    for (path, lines) in files {
        fs::write(path, String::from_iter(lines.into_iter().map(|(_, line)| line + "\n")))?;
    }
    let harness = copy.join("c/harness.h");
    Ok(fs::write(&harness, fs::read_to_string(&harness)? + addition)?)
}

fn apply(row: &Value, previous: Option<&Value>, lines: &mut Lines) -> Result<()> {
    let place = |row: &Value, lines: &Lines| {
        lines.iter().position(|(number, _)| row["source_line"] == *number).context("it has no line")
    };
    let index = place(row, lines)?;
    match row["change"].as_str() {
        Some("aligned") => {}
        Some("moved") => {
            let moved = lines.remove(index);
            lines.insert(place(previous.context("it follows nothing")?, lines)? + 1, moved);
        }
        Some("retyped") if row["text"].to_string().contains("][") => {
            let name = row["member"].as_str().context("it has no name")?;
            lines.iter_mut().for_each(|(_, line)| swap_subscripts(line, name));
            let (line, text) = (&mut lines[index].1, row["text"].as_str().unwrap_or_default());
            let [own, advised] =
                [line.as_str(), text].map(|it| Some(it.find('[')?..it.rfind(']')?));
            let (own, advised) = own.zip(advised).context("it has no dimensions")?;
            line.replace_range(own, &text[advised]);
        }
        _ => bail!("its uses would have to change too"),
    }
    if let Some(bytes) = row["alignment"].as_u64() {
        let line = &mut lines[index].1;
        let at = match row["member"].as_str() {
            Some(name) => end_of_declarator(line, name),
            None => ["struct", "class"].iter().find_map(|word| Some(line.find(word)? + word.len())),
        };
        // Unlike the keyword, this binds to one name of a declaration that has several.
        let attribute = format!(" __attribute__((aligned({bytes}))) ");
        line.insert_str(at.context("its name is not in its line")?, &attribute);
    }
    Ok(())
}

/// Finds the place after a declaration's name and any dimensions.
fn end_of_declarator(line: &str, name: &str) -> Option<usize> {
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    line.match_indices(name).filter(|(at, _)| !line[..*at].ends_with(is_in_name)).find_map(
        |(at, _)| {
            let mut rest = &line[at + name.len()..];
            while rest.starts_with('[') {
                rest = rest.split_once(']')?.1;
            }
            let ends = rest.trim_start().starts_with([';', ',', '=', '{']);
            ends.then_some(line.len() - rest.len())
        },
    )
}

/// Makes the change in the array's declaration, and in its uses alike.
fn swap_subscripts(line: &mut String, name: &str) {
    let swapped = line.split_once(&format!("{name}[")).and_then(|(head, rest)| {
        let (first, rest) = rest.split_once("][")?;
        let (second, tail) = rest.split_once(']')?;
        Some(format!("{head}{name}[{second}][{first}]{tail}"))
    });
    swapped.into_iter().for_each(|swapped| *line = swapped);
}
