//! Checks names from real JVMs against what each says of its own objects.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use c2c_model::{Address, LineSize, Mapping, MemoryCopy, ObjectCopy, Pid};
use c2c_names_wire::{HeapObjects, RuntimeSource};
use c2c_runtimes::{BLOCK, BlockReader, Jvm};
use c2c_symbols::Runtime;

use super::corpus::{Scores, show};
use super::new_parser;
use super::program::{ListedField, TestDir, hold_code, newest};
use crate::open_files::{Descriptors, OpenFiles};

const BUILD: &str = "javac -nowarn -d . $CORPUS/Objects.java 2>/dev/null";

struct RunningJvm {
    child: Child,
    output: BufReader<ChildStdout>,
    /// Each field has the address at which its object starts.
    fields: Vec<(u64, ListedField)>,
    open_files: OpenFiles,
    code: Vec<Mapping>,
}

impl RunningJvm {
    fn start(java: &Path, flags: &str, directory: &TestDir) -> Self {
        let mut command = Command::new(java);
        // With so large a young generation, only the program itself starts a collection.
        command.args(["-Xms256m", "-Xmx256m", "-Xmn128m", "-Xbatch"]);
        command.args(flags.split_whitespace()).arg("-cp").arg(directory.path("")).arg("Objects");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut open_files = OpenFiles::default();
        let fields = read_fields(&mut output);
        let code = hold_code(child.id(), &mut open_files);
        Self { child, output, fields, open_files, code }
    }

    fn collect(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        self.fields = read_fields(&mut self.output);
    }

    fn memory(&self) -> File {
        File::open(format!("/proc/{}/mem", self.child.id())).unwrap()
    }

    fn source(&mut self) -> RuntimeSource {
        self.open_files.jvm(Pid(self.child.id()), &mut Descriptors::new()).unwrap()
    }

    /// Copies the memory around each field as a sample would, with a register at the start of each
    /// large object.
    fn copies(&self) -> Vec<ObjectCopy> {
        let memory = self.memory();
        let piece = |start: u64, length: usize| {
            let mut bytes = vec![0; length];
            for (chunk, at) in bytes.chunks_mut(64).zip((start..).step_by(64)) {
                _ = memory.read_exact_at(chunk, at);
            }
            MemoryCopy { start: Address(start), bytes }
        };
        let copy = |(object, field): &(u64, ListedField)| {
            let near = piece((field.bytes.start & !63) - 512, 640);
            let far = Vec::from_iter((*object < near.start.0).then(|| piece(*object, 24)));
            let size = (field.bytes.end - field.bytes.start) as u8;
            ObjectCopy { code: Address(0), address: Address(field.bytes.start), size, near, far }
        };
        self.fields.iter().map(copy).collect()
    }

    /// Returns some addresses in the JVM's code cache.
    fn code_addresses(&self) -> impl Iterator<Item = Address> {
        let compiled = self.code.iter().filter(|mapping| mapping.file().is_none());
        compiled.flat_map(|it| {
            (it.start.0..it.end.0.min(it.start.0 + (2 << 20))).step_by(61).map(Address)
        })
    }
}

impl Drop for RunningJvm {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn read_fields(output: impl BufRead) -> Vec<(u64, ListedField)> {
    let lines = output.lines().map(Result::unwrap).take_while(|line| line != "start");
    // A JVM prints its warnings there too.
    let field = |line: String| {
        let (start, rest) = line.split_once(' ')?;
        Some((start.parse().ok()?, ListedField::parse(rest)))
    };
    let fields: Vec<_> = lines.filter_map(field).collect();
    assert!(fields.len() > 20);
    fields
}

fn field_name(found: &HeapObjects, copy: &ObjectCopy) -> Option<String> {
    let offset = LineSize::default().offset_of(copy.address);
    let mut fields = found.objects.iter().flat_map(|object| &object.fields);
    Some(fields.find(|it| (it.offset..it.offset + it.size).contains(&offset))?.name.to_string())
}

/// Returns Debian's JVM and the newest, each with the flags that change the layout of its objects.
fn jvms() -> Vec<(std::path::PathBuf, &'static str)> {
    let common = [
        "-XX:+UseG1GC",
        "-XX:+UseParallelGC -XX:-UseCompressedOops",
        "-XX:-UseCompressedClassPointers -Xshare:off",
    ];
    let newest = newest("NEWEST_JDK").map(|root| root.join("bin/java"));
    let compact = newest.clone().map(|java| (java, "-XX:+UseCompactObjectHeaders"));
    let all = ["java".into()].into_iter().chain(newest);
    all.flat_map(|java| common.map(|flags| (java.clone(), flags))).chain(compact).collect()
}

#[test]
fn most_fields_of_java_objects_are_named_across_collections_and_none_wrongly() {
    let Some(directory) = TestDir::after(BUILD) else { return };
    let (mut totals, mut moved) = (Scores::new(), 0);
    for (java, flags) in jvms() {
        let (mut jvm, mut parser) = (RunningJvm::start(&java, flags, &directory), new_parser());
        let earlier = jvm.copies();
        jvm.collect();
        let later = jvm.copies();
        moved +=
            earlier.iter().zip(&later).filter(|(one, other)| one.address != other.address).count();
        // The earlier copies are named only now that their objects have gone elsewhere.
        for copies in [earlier, later] {
            let found = parser.objects(&jvm.source(), &copies);
            for (((_, field), copy), found) in jvm.fields.iter().zip(&copies).zip(found) {
                let name = found.as_ref().ok().and_then(|found| field_name(found, copy));
                let verdict = name.as_ref().map(|name| *name == field.names);
                if verdict == Some(false) || verdict.is_none() && field.kind != "trap" {
                    println!("  {java:?} {flags}: {} is {name:?}; {:?}", field.names, found.err());
                }
                totals.entry(field.kind.clone()).or_default().add([verdict; 2]);
            }
        }
    }
    show("Java", &totals);
    assert!(totals["java"].is_good() && totals["trap"].wrong == 0 && moved > 0);
}

#[test]
fn compiled_methods_have_their_lines_and_their_inlined_calls() {
    let Some(directory) = TestDir::after(BUILD) else { return };
    let source = include_str!("../../../../../tests/corpus/Objects.java");
    let line_of = |text| source.lines().position(|line| line.contains(text)).unwrap() + 1;
    let (spin, leaf) = (line_of("static long spin"), line_of("static long leaf"));
    for (java, flags) in jvms().into_iter().filter(|(_, flags)| flags.ends_with("G1GC")) {
        let flags = format!("{flags} -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints");
        let (mut running, mut parser) =
            (RunningJvm::start(&java, &flags, &directory), new_parser());
        let jvm = Jvm::attach(&mut parser.loader, &running.source()).unwrap();
        let names: Vec<_> =
            running.code_addresses().filter_map(|it| jvm.code_name(it.0).ok()).collect();
        let of = |method: &'static str| {
            names.iter().filter(move |it| it.symbol.as_deref() == Some(method))
        };
        let line = |name: &c2c_model::CodeName| {
            name.source.as_ref()?.strip_prefix("Objects.java:")?.parse::<usize>().ok()
        };
        assert!(of("Objects.spin").count() > 0);
        assert!(of("Objects.spin").all(|it| line(it).is_some_and(|it| (spin..leaf).contains(&it))));
        assert!(of("Objects.leaf").all(|it| line(it) == Some(leaf)), "{java:?}");
        let callers = ["Objects.spin".into()];
        assert!(of("Objects.leaf").any(|it| it.inlined_into == callers), "{java:?}");
        assert!(of("JVM Interpreter").count() > 0);
    }
}

/// A JVM's memory, with some of its bytes changed.
struct Damaged {
    memory: File,
    random: RefCell<fastrand::Rng>,
    bytes_each: usize,
}

impl BlockReader for Damaged {
    fn block(&self, address: u64) -> Option<Box<[u8; BLOCK]>> {
        let (mut block, random) = (self.memory.block(address)?, &mut *self.random.borrow_mut());
        for _ in 0..self.bytes_each {
            let (at, length, byte) = (random.usize(..BLOCK - 8), random.usize(1..9), random.u8(..));
            block[at..at + length].fill([0, 0xff, 0x7f, byte][random.usize(..4)]);
        }
        Some(block)
    }
}

#[test]
fn damaged_structures_of_a_jvm_cause_no_panic() {
    let Some(directory) = TestDir::after(BUILD) else { return };
    for (java, flags) in jvms().into_iter().filter(|(_, flags)| flags.ends_with("G1GC")) {
        let (mut running, mut parser) = (RunningJvm::start(&java, flags, &directory), new_parser());
        let (source, mut copies) = (running.source(), running.copies());
        let mut jvm = Jvm::attach(&mut parser.loader, &source).unwrap();
        let (library, shift) = Jvm::library(&mut parser.loader, &source).unwrap();

        let has_line = |at: &Address| jvm.code_name(at.0).is_ok_and(|it| it.source.is_some());
        let code: Vec<_> = running.code_addresses().filter(has_line).collect();
        // Addresses outside the heap are taken for the JVM's own.
        copies.push(ObjectCopy { address: code[0], ..copies[0].clone() });
        let (mut named, mut unnamed) = (0, 0);
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut damaged = || {
                let (memory, random) = (running.memory(), random.fork().into());
                Box::new(Damaged { memory, random, bytes_each: seed as usize % 8 })
            };
            if seed % 20 == 1 {
                _ = Jvm::read(damaged(), library, shift);
            }
            jvm.memory = damaged();
            for address in code.iter().skip(seed as usize).step_by(200) {
                jvm.frame_rule(address.0);
                *if jvm.code_name(address.0).is_ok() { &mut named } else { &mut unnamed } += 1;
            }
            for mut copy in copies.iter().skip(seed as usize % 8).step_by(8).cloned() {
                let at = random.usize(..copy.near.bytes.len());
                copy.near.bytes[at] = seed as u8;
                _ = jvm.objects(&[copy], LineSize::default());
            }
        }
        assert!(named > 0 && unnamed > 0, "{named} named, {unnamed} not");
    }
}

/// A JVM's memory, in which the number at one address is replaced.
struct Patched(File, u64, i32);

impl BlockReader for Patched {
    fn block(&self, address: u64) -> Option<Box<[u8; BLOCK]>> {
        let mut block = self.0.block(address)?;
        if let Some(at) = self.1.checked_sub(address).map(|it| it as usize).filter(|it| *it < BLOCK)
        {
            block[at..at + 4].copy_from_slice(&self.2.to_le_bytes());
        }
        Some(block)
    }
}

#[test]
fn an_unknown_jvm_and_one_that_has_ended_get_a_reason() {
    let Some(directory) = TestDir::after(BUILD) else { return };
    let (mut running, mut parser) =
        (RunningJvm::start("java".as_ref(), "", &directory), new_parser());
    let (source, copies) = (running.source(), running.copies());
    let jvm = Jvm::attach(&mut parser.loader, &source).unwrap();
    let (library, shift) = Jvm::library(&mut parser.loader, &source).unwrap();
    let release = jvm.layout.get("Abstract_VM_Version::_vm_major_version").unwrap();
    let future = Jvm::read(Box::new(Patched(running.memory(), release, 99)), library, shift);
    assert!(future.err().unwrap().ends_with("and this is 99"));

    let libc =
        running.code.iter().filter_map(Mapping::file).find(|it| it.name().starts_with("libc."));
    let library = running.open_files.file(libc.unwrap(), &mut Descriptors::new());
    let other = RuntimeSource { library, ..source.clone() };
    assert!(Jvm::attach(&mut parser.loader, &other).is_err());
    // This parser has attached while the JVM still runs.
    assert!(parser.objects(&source, &copies).iter().any(Result::is_ok));

    running.child.kill().unwrap();
    running.child.wait().unwrap();
    for mut parser in [parser, new_parser()] {
        let found = parser.objects(&source, &copies);
        assert!(found.iter().all(|it| it.as_ref().is_err_and(|why| why.contains("ended"))));
    }
}
