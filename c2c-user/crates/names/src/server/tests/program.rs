//! Runs a program from tests/corpus, one instruction at a time, to learn what each one accesses.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use c2c_model::{Address, FileId, LineSize, Mapping, Memory, Pid};
use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, OpAccess, Register};
use nix::sys::ptrace;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use procfs::process::{MMPermissions, MMapPath, Process};

use crate::held::{Held, Lease};
use crate::wire::{AccessRequest, Depth, LineRequest, Site};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    pub address: u64,
    pub size: u8,
    pub code: Option<u64>,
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
        let fields = lines.take_while(|line| line != "start").map(|line| {
            let words: Vec<_> = line.splitn(4, ' ').collect();
            let start = u64::from_str_radix(&words[1][2..], 16).unwrap();
            Listed {
                kind: words[0].into(),
                bytes: start..start + words[2].parse::<u64>().unwrap(),
                names: words[3].into(),
            }
        });
        let mut program =
            Self { fields: fields.collect(), child, code: Vec::new(), held: Held::default() };
        assert!(matches!(
            waitpid(program.id(), Some(WaitPidFlag::WUNTRACED)),
            Ok(WaitStatus::Stopped(..))
        ));
        for map in Process::new(program.id().as_raw()).unwrap().maps().unwrap() {
            if let (MMapPath::Path(path), true) =
                (map.pathname, map.perms.contains(MMPermissions::EXECUTE))
            {
                let memory =
                    Memory::named(path, FileId { inode: map.inode, ..FileId::default() }, None);
                let (start, end) = (Address(map.address.0), Address(map.address.1));
                let mapping = Mapping {
                    start,
                    end,
                    offset: map.offset,
                    shared: false,
                    executable: true,
                    memory,
                };
                program.held.hold(Pid(program.child.id()), &mapping);
                program.code.push(mapping);
            }
        }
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

    /// Steps it to its end. Returns its accesses to the listed fields.
    pub fn trace(&self) -> BTreeSet<Access> {
        ptrace::seize(self.id(), ptrace::Options::PTRACE_O_EXITKILL).unwrap();
        let memory = File::open(format!("/proc/{}/mem", self.id())).unwrap();
        let (mut accesses, mut info) = (BTreeSet::new(), InstructionInfoFactory::new());
        while !matches!(
            waitpid(self.id(), None).unwrap(),
            WaitStatus::Exited(..) | WaitStatus::Signaled(..)
        ) {
            let r = ptrace::getregs(self.id()).unwrap();
            let values = [
                r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11,
                r.r12, r.r13, r.r14, r.r15,
            ];
            let value = |register: Register, _, _| match register {
                Register::FS => Some(r.fs_base),
                _ if register.is_gpr() => Some(values[register.full_register().number()]),
                _ => Some(0),
            };
            let mut bytes = [0; 15];
            let length = memory.read_at(&mut bytes, r.rip).unwrap();
            let instruction =
                Decoder::with_ip(64, &bytes[..length], r.rip, DecoderOptions::NONE).decode();
            for used in info
                .info(&instruction)
                .used_memory()
                .iter()
                .filter(|used| used.access() != OpAccess::NoMemAccess)
            {
                let access = Access {
                    address: used.virtual_address(0, value).unwrap(),
                    size: used.memory_size().size() as u8,
                    code: Some(r.rip),
                };
                if self.field(&access).is_some() {
                    accesses.insert(access);
                }
            }
            ptrace::step(self.id(), None).unwrap();
        }
        accesses
    }

    pub fn field(&self, access: &Access) -> Option<&Listed> {
        self.fields.iter().find(|field| field.bytes.contains(&access.address))
    }

    pub fn site(&mut self, address: u64) -> Site {
        let mapping = self.code.iter().find(|mapping| mapping.contains(Address(address))).unwrap();
        let file = self.held.file(&Arc::clone(mapping.file().unwrap()), &mut Lease::new());
        Site::File { file, offset: mapping.file_offset(Address(address)), depth: Depth::Everything }
    }

    /// For accesses to one line.
    pub fn request(&mut self, accesses: &[Access]) -> LineRequest {
        let line = LineSize::default().line_of(Address(accesses[0].address));
        let image =
            self.code.iter().rfind(|mapping| mapping.start <= line).map(|mapping| mapping.start);
        let accesses = accesses.iter().map(|access| AccessRequest {
            offset: LineSize::default().offset_of(Address(access.address)).cast_signed(),
            size: Some(access.size),
            code: access.code.map(|code| self.site(code)),
            leads: Vec::new(),
        });
        LineRequest {
            line,
            accesses: accesses.collect(),
            image: image.map(|start| (self.site(start.0), start)),
        }
    }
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
