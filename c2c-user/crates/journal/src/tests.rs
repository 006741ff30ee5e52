use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use c2c_model::*;
use prost::Message;

use crate::entry::JournalEntry;
use crate::frames::FrameWriter;
use crate::reader::Entries;
use crate::wire::Wire;
use crate::*;

/// A second's drain, with a file whose path is not UTF-8.
fn drain(second: u64) -> Batch {
    let (time, pid, tid) = (Time(second * 1_000_000_000), Pid(7), Tid(8));
    let memory = Memory::named(OsStr::from_bytes(b"/opt/\xff").into(), FileId::default(), None);
    let mapping = Mapping {
        start: Address(0x1000),
        end: Address(0x2000),
        offset: 0,
        shared: false,
        executable: true,
        memory,
    };
    Batch {
        time,
        events: vec![Event { time, pid, tid, kind: EventKind::Map(Arc::new(mapping)) }],
        timer_samples: Samples { total: second, not_admitted: second, ..Samples::default() },
        ..Batch::default()
    }
}

fn observations() -> Vec<Observation> {
    (1..=3).flat_map(|second| [drain(second).into(), Observation::SecondEnded]).collect()
}

fn later_run() -> Run {
    Run { notes: vec!["a note from later on".into()], ..Run::default() }
}

fn written(observations: &[Observation]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, &Run::default(), SystemTime::UNIX_EPOCH).unwrap();
    observations.iter().for_each(|it| writer.observe(it).unwrap());
    writer.describe(&later_run()).unwrap();
    writer.end(NameTable::default()).unwrap();
    bytes
}

fn read(bytes: &[u8]) -> Result<(Vec<Observation>, Ending)> {
    let mut observations = Vec::new();
    let ending = Reader::new(bytes)?.replay(|it| observations.push(it.clone()))?;
    Ok((observations, ending))
}

fn refusal(bytes: &[u8]) -> String {
    read(bytes).err().expect("it was read").to_string()
}

#[test]
fn what_was_written_is_read() {
    let (again, ending) = read(&written(&observations())).unwrap();
    assert_eq!((again, ending.run), (observations(), later_run()));
    assert!(ending.names.is_some());
}

#[test]
fn cut_off_anywhere_it_gives_what_came_before() {
    let bytes = written(&observations());
    let mut counts = Vec::new();
    for length in JOURNAL_MAGIC.len()..bytes.len() {
        match read(&bytes[..length]) {
            Ok((part, ending)) => {
                assert!(observations().starts_with(&part) && ending.names.is_none());
                counts.push(part.len());
            }
            Err(error) => assert!(counts.is_empty() && error.to_string().contains("cut off")),
        }
    }
    counts.dedup();
    assert_eq!(counts, [0, 1, 3, 5], "each drain can be read as soon as it is written");
}

#[test]
fn any_flipped_bit_is_refused() {
    let bytes = written(&observations());
    for bit in 8 * JOURNAL_MAGIC.len()..8 * bytes.len() {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(refusal(&damaged).contains("damaged"), "bit {bit}");
    }
}

#[test]
fn the_part_that_an_error_calls_sound_opens() {
    let mut bytes = written(&observations());
    *bytes.last_mut().unwrap() ^= 1;
    let message = refusal(&bytes);
    let (_, advice) = message.split_once("head -c ").unwrap();
    let length: usize = advice.split(' ').next().unwrap().parse().unwrap();
    assert_eq!(read(&bytes[..length]).unwrap().0, observations()[..5]);
}

#[test]
fn other_versions_added_bytes_and_impossible_counts_are_refused() {
    let bytes = written(&observations());
    assert!(refusal(&[&JOURNAL_MAGIC[..], &[99, 0, 0, 0]].concat()).contains("Upgrade c2c-live"));
    assert!(refusal(&[&JOURNAL_MAGIC[..], &[5, 0, 0, 0]].concat()).contains("Record it again"));
    assert!(refusal(&bytes.repeat(2)).contains("the file goes on"));
    for (total, lost, why) in [(MAX_TOTAL, MAX_TOTAL, "impossibly large"), (1, 2, "do not add up")]
    {
        let batch =
            Batch { timer_samples: Samples { total, lost, ..Samples::default() }, ..drain(1) };
        assert!(refusal(&written(&[batch.into()])).contains(why));
    }
}

fn entries(journal: &[u8]) -> Vec<JournalEntry<'static>> {
    let mut entries = Entries::new(journal).unwrap();
    std::iter::from_fn(|| entries.next().unwrap()).collect()
}

fn encoded(entry: &JournalEntry) -> Vec<u8> {
    Wire::<messages::Entry>::encode(entry).encode_to_vec()
}

/// Makes a journal of one frame, from the bytes of each entry.
fn framed(entries: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let (mut frames, mut content) = (FrameWriter::new(Vec::new()).unwrap(), Vec::new());
    for entry in entries {
        prost::encode_length_delimiter(entry.len(), &mut content).unwrap();
        content.extend(entry);
    }
    frames.write(&content).unwrap();
    frames.out
}

/// The fixture has made-up entries, with a value in every field and every variant of version 6.
#[test]
fn every_field_of_version_6_is_read_and_keeps_its_number() {
    let old = entries(include_bytes!("../../../../tests/fixtures/journal-v6-every-field.c2c"));
    let new = entries(include_bytes!("../../../../tests/fixtures/journal-v7-every-field.c2c"));
    assert!(old.len() > 20 && old == new);
    assert!(entries(&framed(new.iter().map(encoded))) == new);
}

#[test]
fn a_later_releases_fields_are_ignored_and_its_kinds_of_entry_are_counted() {
    let [mut start, second, end] =
        [0, 1, 2].map(|at| encoded(&entries(&written(&[drain(1).into()]))[at]));
    // This is field 15, with the number 1.
    start.extend([15 << 3, 1]);
    // These are an entry of kind 15, and an observation of that kind.
    let unknown = [vec![15 << 3 | 2, 0], vec![2 << 3 | 2, 4, 1 << 3 | 2, 2, 15 << 3 | 2, 0]];
    let (read, ending) =
        read(&framed([start].into_iter().chain(unknown).chain([second, end]))).unwrap();
    assert_eq!((read, ending.skipped, ending.run), (vec![drain(1).into()], 2, later_run()));
}
