use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use c2c_model::*;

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
    writer.end(Transcript::default()).unwrap();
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
    assert!(refusal(&bytes.repeat(2)).contains("the file goes on"));
    for (total, lost, why) in [(MAX_TOTAL, MAX_TOTAL, "impossibly large"), (1, 2, "do not add up")]
    {
        let batch =
            Batch { timer_samples: Samples { total, lost, ..Samples::default() }, ..drain(1) };
        assert!(refusal(&written(&[batch.into()])).contains(why));
    }
}

/// The committed journal has no hardware samples and few kinds of event, so this has the rest.
#[test]
fn every_kind_of_observation_is_encoded_as_in_version_1() {
    let (time, pid, tid, cpu, address) = (Time(1), Pid(2), Tid(3), Cpu(4), Address(5));
    let operand = |kind, atomicity| Operand { address, size: 6, kind, atomicity };
    let class = c2c_ebpf::class::Class::of(0x106_6880_0842, c2c_ebpf::class::Op::Load);
    let samples = [
        Sampled::Access(operand(AccessKind::Rmw, Atomicity::Acquires)),
        Sampled::Access(operand(AccessKind::Store, Atomicity::Counts)),
        Sampled::Chase(operand(AccessKind::Load, Atomicity::Plain)),
        Sampled::Early,
        Sampled::Unresolved,
        Sampled::Elsewhere,
        Sampled::Hardware { address, class, cycles: 7, physical: Some(Address(8)) },
    ];
    let events = [
        EventKind::Fork { parent: pid, parent_thread: tid },
        EventKind::Exec { name: "a".into() },
        EventKind::Rename { name: "b".into() },
        EventKind::StillMapped(vec![address..Address(9)]),
        EventKind::Exit,
    ];
    let mut counters = Counters::default();
    counters.count(class, true, 10);
    let watched = [Watched::Cpu(cpu), Watched::Thread(tid)];
    let sources = [
        SampleSource::Timer,
        SampleSource::Watchpoint,
        SampleSource::Pebs,
        SampleSource::Ibs,
        SampleSource::Spe,
    ];
    let all = (
        samples,
        events,
        counters,
        watched,
        sources,
        drain(1),
        [Memory::Heap, Memory::Stack, Memory::Anonymous],
    );
    let checksum = crc32fast::hash(&postcard::to_stdvec(&(all, time)).unwrap());
    assert_eq!(checksum, 2_190_103_652, "this is a new format: see entry::VERSION");
}
