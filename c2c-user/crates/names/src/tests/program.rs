//! Runs a program from tests/corpus, one instruction at a time, to learn what each one accesses.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use c2c_model::{Address, ArgumentOrigin, DataName, FileId, LineSize, Mapping, Memory, Pid};
use c2c_names_wire::{AccessRequest, CodeSite, DataRequest, Depth, PathOffset};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};

use super::emulator::{self, Emulator};
use super::stepping::{self, StepState};
use crate::open_files::{Descriptors, OpenFiles};
use crate::parser::Parser;

/// A temporary directory in which a test compiles its programs.
pub struct TestDir {
    directory: tempfile::TempDir,
    /// Compiling would spoil a live test's measurement, so this lock keeps the two apart.
    _lock: File,
}

impl TestDir {
    /// Runs a script in a new directory. Returns `None` if a tool is missing.
    pub fn after(script: &str) -> Option<Self> {
        let lock = File::create(super::lock::path()).unwrap();
        lock.lock_shared().unwrap();
        let directory = Self { directory: tempfile::tempdir().unwrap(), _lock: lock };
        directory.run(script).then_some(directory)
    }

    /// Compiles `program` with a command. Returns `None` if it cannot be built or run here.
    pub fn build(command: &str) -> Option<Self> {
        let is_for_arm64 = command.contains("aarch64") || command.contains("arm64");
        let tools =
            is_for_arm64.then_some("qemu-aarch64 -version; aarch64-linux-gnu-g++ --version");
        Self::after(&format!("{}\n{command} -o program", tools.unwrap_or("")))
    }

    /// Runs a shell script that must succeed, with `$CORPUS` and `$TARGET` set. Returns `false` if
    /// a tool is missing.
    pub fn run(&self, script: &str) -> bool {
        let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/corpus");
        let (tests, mut shell) = (std::env::current_exe().unwrap(), Command::new("sh"));
        shell.args(["-ec", script]).current_dir(&self.directory).env("CORPUS", corpus);
        let output = shell.env("TARGET", tests.parent().unwrap()).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(0 | 127)), "{script}: {errors}");
        have(output.status.success(), errors.trim())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn start(&self, name: &str) -> Tracee {
        Tracee::start(self.path(name))
    }
}

/// Returns the directory of the newest release of a toolchain, which `.ci/run` gives in a variable.
pub fn newest(variable: &str) -> Option<PathBuf> {
    let directory = std::env::var_os(variable).map(PathBuf::from);
    have(directory.is_some(), &format!("a toolchain's directory in ${variable}"));
    directory
}

/// Returns whether a test can run. If not, a user gets a note and a skip, and in CI the test fails.
pub fn have(met: bool, what: &str) -> bool {
    if !met {
        assert!(std::env::var_os("CI").is_none(), "this test needs: {what}");
        // Unlike `eprintln!`, this is not captured by the test harness.
        let note = format!("skipped a test that needs: {what}\n");
        std::io::stderr().write_all(note.as_bytes()).unwrap();
    }
    met
}

/// A field that a test program has printed, with the names that would be right for it.
pub struct ListedField {
    pub kind: String,
    pub bytes: Range<u64>,
    pub names: String,
}

impl ListedField {
    pub fn parse(line: &str) -> Self {
        let words: Vec<_> = line.splitn(4, ' ').collect();
        let start = u64::from_str_radix(&words[1][2..], 16).unwrap();
        let bytes = start..start + words[2].parse::<u64>().unwrap();
        Self { kind: words[0].into(), bytes, names: words[3].into() }
    }
}

/// An access that a test program was seen to make, with the instruction and the calls that made it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TracedAccess {
    pub address: u64,
    pub size: u8,
    pub code: Option<u64>,
    /// The return addresses, innermost first.
    pub returns: Vec<u64>,
}

impl TracedAccess {
    pub fn line(&self) -> Address {
        LineSize::default().line_of(Address(self.address))
    }
}

/// A test program that has listed its fields and then stopped itself.
pub struct Tracee {
    pub fields: Vec<ListedField>,
    child: Child,
    emulator: Option<Emulator>,
    code: Vec<Mapping>,
    open_files: OpenFiles,
}

impl Tracee {
    fn start(path: PathBuf) -> Self {
        if !emulator::is_for_arm64(&path) {
            return Self::run(&mut Command::new(path));
        }
        let (child, emulator) = Emulator::start(&path);
        let mut program = Self::listed_by(child);
        // The emulator only reads code, which is at the start of each file.
        program.code = hold(program.child.id(), &mut program.open_files, |map| {
            map.offset == 0
                && matches!(&map.pathname, MMapPath::Path(it) if emulator::is_for_arm64(it))
        });
        program.emulator = Some(emulator);
        program
    }

    pub fn run(command: &mut Command) -> Self {
        command.env("LD_BIND_NOW", "1").stdout(Stdio::piped());
        let mut program = Self::listed_by(command.spawn().unwrap());
        let status = waitpid(program.id(), Some(WaitPidFlag::WUNTRACED));
        assert!(matches!(status, Ok(WaitStatus::Stopped(..))));
        program.code = hold_code(program.child.id(), &mut program.open_files);
        program
    }

    fn listed_by(mut child: Child) -> Self {
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let fields = lines.take_while(|line| line != "start").map(|line| ListedField::parse(&line));
        let fields = fields.collect();
        Self { fields, child, emulator: None, code: Vec::new(), open_files: OpenFiles::default() }
    }

    /// Treats the program as a JIT compiler, and returns a site in its anonymous code.
    pub fn jit_site(&mut self, address: u64) -> CodeSite {
        let pid = Pid(self.child.id());
        self.open_files.hold(pid, &Mapping { memory: Memory::Anonymous, ..self.code[0].clone() });
        let process = self.open_files.compiler(pid, &mut Descriptors::new());
        CodeSite::Jit { pid, process, address: Address(address) }
    }

    pub fn id(&self) -> nix::unistd::Pid {
        nix::unistd::Pid::from_raw(self.child.id().cast_signed())
    }

    /// Steps its first thread to its end.
    pub fn step(&self, visit: impl FnMut(&StepState)) {
        let memory = File::open(format!("/proc/{}/mem", self.id())).unwrap();
        match &self.emulator {
            Some(emulator) => emulator.step(&memory, visit),
            None => stepping::step(self.id(), &memory, visit),
        }
    }

    /// Steps it to its end. Returns its accesses to the listed fields.
    pub fn trace(&self) -> Vec<TracedAccess> {
        let mut accesses = BTreeSet::new();
        self.step(|StepState { ip, accessed, returns, .. }| {
            for &(address, size) in accessed {
                let it = TracedAccess { address, size, code: Some(*ip), returns: returns.clone() };
                accesses.extend(self.field(&it).map(|_| it));
            }
        });
        accesses.into_iter().collect()
    }

    pub fn field(&self, access: &TracedAccess) -> Option<&ListedField> {
        self.fields.iter().find(|field| field.bytes.contains(&access.address))
    }

    pub fn site(&mut self, address: u64) -> CodeSite {
        self.site_if_mapped(address).unwrap()
    }

    pub fn site_if_mapped(&mut self, address: u64) -> Option<CodeSite> {
        let mapping = self.code.iter().find(|mapping| mapping.contains(Address(address)))?;
        let file = self.open_files.file(mapping.file()?, &mut Descriptors::new());
        let offset = mapping.file_offset(Address(address));
        Some(CodeSite::File { file, offset, depth: Depth::Everything })
    }

    /// Returns the address of the accessing instruction, and then the last byte of each call.
    pub fn path(&self, access: &TracedAccess) -> Vec<u64> {
        access.code.into_iter().chain(access.returns.iter().map(|address| address - 1)).collect()
    }

    pub fn origins(
        &mut self,
        parser: &mut Parser,
        access: &TracedAccess,
    ) -> Vec<ArgumentOrigin<u64>> {
        let path = self.path(access);
        let origins =
            parser.origins(&Vec::from_iter(path.iter().map(|address| self.site(*address))));
        let placed = |ArgumentOrigin { call, argument }: ArgumentOrigin<PathOffset>| {
            ArgumentOrigin { call: path[call.frame].wrapping_add_signed(call.distance), argument }
        };
        origins.into_iter().map(placed).collect()
    }

    /// Names some accesses, which must all be to one line.
    pub fn name(&mut self, parser: &mut Parser, accesses: &[TracedAccess]) -> DataName {
        let (line, mut requests) = (accesses[0].line(), Vec::new());
        for access in accesses {
            let origins = self.origins(parser, access).into_iter();
            let origins = origins
                .map(|it| ArgumentOrigin { call: self.site(it.call), argument: it.argument })
                .collect();
            let (offset, code) =
                ((access.address - line.0) as i8, access.code.map(|it| self.site(it)));
            requests.push(AccessRequest { offset, size: Some(access.size), code, origins });
        }
        let image = self.code.iter().rfind(|it| it.start <= line && it.file().is_some());
        let image = image.map(|it| it.start).map(|start| (self.site(start.0), start));
        parser.data(&DataRequest { line, accesses: requests, image, is_anonymous: false })
    }
}

pub fn hold_code(pid: u32, open_files: &mut OpenFiles) -> Vec<Mapping> {
    hold(pid, open_files, |map| map.perms.contains(MMPermissions::EXECUTE))
}

fn hold(pid: u32, open_files: &mut OpenFiles, is_code: fn(&MemoryMap) -> bool) -> Vec<Mapping> {
    let maps = Process::new(pid.cast_signed()).unwrap().maps().unwrap().into_iter();
    let code = maps.filter(is_code).filter_map(|map| {
        let memory = match map.pathname {
            MMapPath::Path(path) => {
                Memory::named(path, FileId { inode: map.inode, ..FileId::default() }, None)
            }
            MMapPath::Anonymous => Memory::Anonymous,
            _ => return None,
        };
        let (start, end) = (Address(map.address.0), Address(map.address.1));
        Some(Mapping { start, end, offset: map.offset, shared: false, executable: true, memory })
    });
    code.inspect(|mapping| open_files.hold(Pid(pid), mapping)).collect()
}

impl Drop for Tracee {
    fn drop(&mut self) {
        // A traced program has been waited for already, and its pid is no longer ours.
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = self.child.kill();
            _ = self.child.wait();
        }
    }
}
