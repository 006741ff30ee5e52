//! Runs a program from tests/corpus, one instruction at a time, to learn what each one accesses.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use c2c_model::{Address, DataName, FileId, Lead, LineSize, Mapping, Memory, Pid};
use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use procfs::process::{MMPermissions, MMapPath, Process};

use crate::held::{Held, Lease};
use crate::server::Server;
use crate::wire::{AccessRequest, Depth, LineRequest, PathPlace, Site};

/// Compiling is work that would spoil a live test's measurement.
pub fn alone() -> File {
    let name = format!("c2c-live-tests-{}.lock", nix::unistd::geteuid());
    let lock = File::create(std::env::temp_dir().join(name)).unwrap();
    lock.lock().unwrap();
    lock
}

/// Runs a shell script that must succeed, with `$CORPUS` set. `false` if a tool is missing.
pub fn shell(directory: &Path, script: &str) -> bool {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/corpus");
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(directory)
        .env("CORPUS", corpus)
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() || output.status.code() == Some(127), "{script}: {errors}");
    have(output.status.success(), errors.trim())
}

/// The directory of the newest release of a toolchain, which `.ci/run` gives in a variable.
pub fn newest(variable: &str) -> Option<PathBuf> {
    let directory = std::env::var_os(variable).map(PathBuf::from);
    have(directory.is_some(), &format!("a toolchain's directory in ${variable}"));
    directory
}

/// Whether a test can run. A user gets a note and a skip; in CI the test fails instead.
pub fn have(met: bool, what: &str) -> bool {
    if !met {
        assert!(std::env::var_os("CI").is_none(), "this test needs: {what}");
        std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("skipped a test that needs: {what}\n").as_bytes(),
        )
        .unwrap();
    }
    met
}

pub struct Listed {
    pub kind: String,
    pub bytes: Range<u64>,
    pub names: String,
}

impl Listed {
    pub fn parse(line: &str) -> Self {
        let words: Vec<_> = line.splitn(4, ' ').collect();
        let start = u64::from_str_radix(&words[1][2..], 16).unwrap();
        let bytes = start..start + words[2].parse::<u64>().unwrap();
        Self { kind: words[0].into(), bytes, names: words[3].into() }
    }
}

/// A program that is about to run an instruction.
pub struct Step<'a> {
    pub registers: libc::user_regs_struct,
    pub instruction: iced_x86::Instruction,
    pub memory: &'a File,
    /// Of the calls that were stepped through and have not returned, innermost first.
    pub returns: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    pub address: u64,
    pub size: u8,
    pub code: Option<u64>,
    /// The return addresses, innermost first.
    pub returns: Vec<u64>,
}

/// Stopped, after listing its fields.
pub struct Program {
    pub fields: Vec<Listed>,
    child: Child,
    code: Vec<Mapping>,
    held: Held,
}

impl Program {
    pub fn start(path: impl Into<PathBuf>) -> Self {
        Self::run(&mut Command::new(path.into()))
    }

    pub fn run(command: &mut Command) -> Self {
        let mut child = command.env("LD_BIND_NOW", "1").stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let fields = lines.take_while(|line| line != "start").map(|line| Listed::parse(&line));
        let mut program =
            Self { fields: fields.collect(), child, code: Vec::new(), held: Held::default() };
        assert!(matches!(
            waitpid(program.id(), Some(WaitPidFlag::WUNTRACED)),
            Ok(WaitStatus::Stopped(..))
        ));
        program.code = hold_code(program.child.id(), &mut program.held);
        program
    }

    /// Holds it as a compiler at run time, and returns a site in its anonymous code.
    pub fn jit_site(&mut self, address: u64) -> Site {
        let pid = Pid(self.child.id());
        self.held.hold(pid, &Mapping { memory: Memory::Anonymous, ..self.code[0].clone() });
        Site::Jit {
            pid,
            process: self.held.compiler(pid, &mut Lease::new()),
            address: Address(address),
        }
    }

    pub fn id(&self) -> nix::unistd::Pid {
        nix::unistd::Pid::from_raw(self.child.id().cast_signed())
    }

    /// Steps its first thread to its end.
    pub fn step(&self, mut visit: impl FnMut(&Step)) {
        ptrace::seize(self.id(), ptrace::Options::PTRACE_O_EXITKILL).unwrap();
        // Go's first thread cannot do without the others.
        kill(self.id(), Signal::SIGCONT).unwrap();
        let memory = File::open(format!("/proc/{}/mem", self.id())).unwrap();
        // By where each return address is, since Go changes stacks.
        let mut calls = BTreeMap::new();
        while !matches!(
            waitpid(self.id(), None).unwrap(),
            WaitStatus::Exited(..) | WaitStatus::Signaled(..)
        ) {
            let (registers, mut bytes) = (ptrace::getregs(self.id()).unwrap(), [0; 15]);
            let (ip, sp) = (registers.rip, registers.rsp);
            let length = memory.read_at(&mut bytes, ip).unwrap();
            let instruction =
                Decoder::with_ip(64, &bytes[..length], ip, DecoderOptions::NONE).decode();
            let returns = calls.range(sp..sp + (1 << 12)).map(|(_, address)| *address).collect();
            visit(&Step { registers, instruction, memory: &memory, returns });
            match instruction.mnemonic() {
                Mnemonic::Call => _ = calls.insert(sp - 8, instruction.next_ip()),
                Mnemonic::Ret => _ = calls.remove(&sp),
                _ => {}
            }
            ptrace::step(self.id(), None).unwrap();
        }
    }

    /// Steps it to its end. Returns its accesses to the listed fields.
    pub fn trace(&self) -> BTreeSet<Access> {
        let (mut accesses, mut info) = (BTreeSet::new(), InstructionInfoFactory::new());
        self.step(|Step { registers: r, instruction, returns, .. }| {
            let values = [
                r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11,
                r.r12, r.r13, r.r14, r.r15,
            ];
            let value = |register: Register, _, _| match register {
                Register::FS => Some(r.fs_base),
                _ if register.is_gpr() => Some(values[register.full_register().number()]),
                _ => Some(0),
            };
            let used = info.info(instruction).used_memory().iter();
            let all =
                used.filter(|used| used.access() != OpAccess::NoMemAccess).map(|used| Access {
                    address: used.virtual_address(0, value).unwrap(),
                    size: used.memory_size().size() as u8,
                    code: Some(r.rip),
                    returns: returns.clone(),
                });
            accesses.extend(all.filter(|access| self.field(access).is_some()));
        });
        accesses
    }

    pub fn field(&self, access: &Access) -> Option<&Listed> {
        self.fields.iter().find(|field| field.bytes.contains(&access.address))
    }

    pub fn site(&mut self, address: u64) -> Site {
        self.site_if_mapped(address).unwrap()
    }

    pub fn site_if_mapped(&mut self, address: u64) -> Option<Site> {
        let mapping = self.code.iter().find(|mapping| mapping.contains(Address(address)))?;
        let file = self.held.file(&Arc::clone(mapping.file()?), &mut Lease::new());
        Some(Site::File {
            file,
            offset: mapping.file_offset(Address(address)),
            depth: Depth::Everything,
        })
    }

    /// The accessing instruction, and then the last byte of each call.
    pub fn path(&self, access: &Access) -> Vec<u64> {
        access.code.into_iter().chain(access.returns.iter().map(|address| address - 1)).collect()
    }

    pub fn leads(&mut self, server: &mut Server, access: &Access) -> Vec<Lead<u64>> {
        let path = self.path(access);
        let leads = server.leads(&Vec::from_iter(path.iter().map(|address| self.site(*address))));
        let placed = |Lead { call, argument }: Lead<PathPlace>| Lead {
            call: path[call.frame].wrapping_add_signed(call.distance),
            argument,
        };
        leads.into_iter().map(placed).collect()
    }

    /// For accesses to one line.
    pub fn name(&mut self, server: &mut Server, accesses: &[Access]) -> DataName {
        let line = LineSize::default().line_of(Address(accesses[0].address));
        let image =
            self.code.iter().rfind(|it| it.start <= line && it.file().is_some()).map(|it| it.start);
        let accesses = accesses.iter().map(|access| AccessRequest {
            offset: LineSize::default().offset_of(Address(access.address)).cast_signed(),
            size: Some(access.size),
            code: access.code.map(|code| self.site(code)),
            leads: (self.leads(server, access).into_iter())
                .map(|Lead { call, argument }| Lead { call: self.site(call), argument })
                .collect(),
        });
        let accesses = accesses.collect();
        server.data(&LineRequest {
            line,
            accesses,
            image: image.map(|start| (self.site(start.0), start)),
        })
    }
}

pub fn hold_code(pid: u32, held: &mut Held) -> Vec<Mapping> {
    let maps = Process::new(pid.cast_signed()).unwrap().maps().unwrap().into_iter();
    let code = maps.filter(|map| map.perms.contains(MMPermissions::EXECUTE)).filter_map(|map| {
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
    code.inspect(|mapping| held.hold(Pid(pid), mapping)).collect()
}

impl Drop for Program {
    fn drop(&mut self) {
        // A traced program has been waited for already, and its pid is no longer ours.
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = self.child.kill();
            _ = self.child.wait();
        }
    }
}
