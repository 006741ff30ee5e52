//! Steps an Arm64 program, through the debugger's socket of QEMU's user mode. The program's memory
//! lies at its own addresses in the emulator.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use c2c_isa::{A64, Architecture, Extension, Flow, IrOperand, MemoryOperand, Operation};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use super::stepping::StepState;

pub fn is_for_arm64(file: &Path) -> bool {
    let mut header = [0; 20];
    File::open(file).and_then(|mut it| it.read_exact(&mut header)).is_ok()
        && header[18..] == [183, 0]
}

/// A connection to the GDB stub of a QEMU process that runs an Arm64 program.
pub struct Emulator(UnixStream);

impl Emulator {
    /// Runs a program until it stops itself.
    #[allow(unsafe_code, reason = "no safe crate signals one thread of another process")]
    pub fn start(program: &Path) -> (Child, Self) {
        let (socket, mut qemu) = (program.with_extension("socket"), Command::new("qemu-aarch64"));
        qemu.args(["-cpu", "max,pauth-impdef=on,sve=off", "-L", "/usr/aarch64-linux-gnu", "-g"]);
        qemu.arg(&socket).arg(program).env("LD_BIND_NOW", "1").env("GODEBUG", "asyncpreemptoff=1");
        let mut child = qemu.stdout(Stdio::piped()).spawn().unwrap();
        let emulator = loop {
            assert!(child.try_wait().unwrap().is_none(), "the emulator has ended");
            if let Ok(stream) = UnixStream::connect(&socket) {
                break Self(stream);
            }
            std::thread::yield_now();
        };
        emulator.send("c");
        // SIGSTOP stops the emulator itself. Any other signal gives the debugger its turn.
        let pid = Pid::from_raw(child.id().cast_signed());
        waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
        // SAFETY: the call takes only integers.
        unsafe { libc::tgkill(pid.as_raw(), pid.as_raw(), libc::SIGUSR1) };
        kill(pid, Signal::SIGCONT).unwrap();
        emulator.reply();
        (child, emulator)
    }

    /// Steps the program to its end. An access in the helper of an atomic operation counts at its
    /// call, as in a live run.
    pub fn step(&self, memory: &File, mut visit: impl FnMut(&StepState)) {
        let lift = |address| {
            let mut code = [0; 32];
            memory.read_at(&mut code, address).unwrap();
            (A64.lift(&code, address).next().unwrap(), code)
        };
        let (mut returns, mut helper_ends) = (Vec::new(), None);
        while self.ask("s").is_some_and(|reply| reply.starts_with('T')) {
            let registers = self.ask("g").unwrap();
            let get = |at: usize| {
                u64::from_str_radix(&registers[16 * at..][..16], 16).unwrap().swap_bytes()
            };
            let (ip, (instruction, _)) = (get(32), lift(get(32)));
            returns.truncate(returns.iter().rposition(|it| *it == ip).unwrap_or(returns.len()));
            helper_ends.take_if(|end| *end == ip);
            let atomic = match instruction.flow {
                Flow::Call(Some(callee)) => A64.outlined_atomic(&instruction, &lift(callee).1),
                _ => None,
            };
            let access = atomic.unwrap_or(instruction).memory;
            let access = access.filter(|it| it.access.is_some() && helper_ends.is_none());
            visit(&StepState {
                ip,
                sp: get(31),
                fp: get(29),
                link: Some(get(30)),
                accessed: Vec::from_iter(access.map(|it| (address(it, get), it.bytes as u8))),
                memory,
                returns: returns.iter().rev().copied().collect(),
            });
            helper_ends = helper_ends.or(atomic.map(|it| it.end()));
            returns.extend((instruction.operation == Operation::Call).then(|| instruction.end()));
        }
    }

    /// Sends a request, and returns the reply. Returns `None` once the emulator has ended.
    fn ask(&self, request: &str) -> Option<String> {
        self.send(request).and_then(|()| self.reply())
    }

    fn send(&self, request: &str) -> Option<()> {
        let sum = request.bytes().fold(0, u8::wrapping_add);
        (&self.0).write_all(format!("${request}#{sum:02x}").as_bytes()).ok()
    }

    fn reply(&self) -> Option<String> {
        let (mut reader, mut reply) = (BufReader::new(&self.0), Vec::new());
        reader.skip_until(b'$').and_then(|_| reader.read_until(b'#', &mut reply)).ok()?;
        reader.read_exact(&mut [0; 2]).ok()?;
        (&self.0).write_all(b"+").ok()?;
        String::from_utf8(reply).ok()
    }
}

fn address(memory: MemoryOperand, get: impl Fn(usize) -> u64) -> u64 {
    let value = |term: IrOperand| term.register().map_or(0, |it| get(it.0.into()));
    let index = match (memory.extension, value(memory.index)) {
        (Extension::None, index) => index.cast_signed(),
        (Extension::Zero(_), index) => (index as u32).into(),
        (Extension::Sign(_), index) => (index as i32).into(),
    };
    value(memory.base).wrapping_add_signed(index.wrapping_mul(memory.scale) + memory.displacement)
}
