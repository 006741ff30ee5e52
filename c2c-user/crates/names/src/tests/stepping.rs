//! Steps an x86-64 program, one instruction at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

/// The state of a program that is about to run an instruction.
pub struct StepState<'a> {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    pub link: Option<u64>,
    /// The address and the size of each of the instruction's accesses.
    pub accessed: Vec<(u64, u8)>,
    pub memory: &'a File,
    /// The return addresses of the calls that were stepped into and have not returned, innermost
    /// first.
    pub returns: Vec<u64>,
}

pub fn step(pid: Pid, memory: &File, mut visit: impl FnMut(&StepState)) {
    ptrace::seize(pid, ptrace::Options::PTRACE_O_EXITKILL).unwrap();
    // Go's first thread cannot do without the others.
    kill(pid, Signal::SIGCONT).unwrap();
    // Calls are keyed by where their return address is stored, since Go changes stacks.
    let (mut calls, mut info) = (BTreeMap::new(), InstructionInfoFactory::new());
    while !matches!(waitpid(pid, None).unwrap(), WaitStatus::Exited(..) | WaitStatus::Signaled(..))
    {
        let (r, mut bytes) = (ptrace::getregs(pid).unwrap(), [0; 15]);
        let (ip, sp) = (r.rip, r.rsp);
        let length = memory.read_at(&mut bytes, ip).unwrap();
        let instruction = Decoder::with_ip(64, &bytes[..length], ip, DecoderOptions::NONE).decode();
        let values = [
            r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11,
            r.r12, r.r13, r.r14, r.r15,
        ];
        let value = |register: Register, _, _| match register {
            Register::FS => Some(r.fs_base),
            _ if register.is_gpr() => Some(values[register.full_register().number()]),
            _ => Some(0),
        };
        let used = info.info(&instruction).used_memory().iter();
        let accessed = (used.filter(|used| used.access() != OpAccess::NoMemAccess))
            .map(|used| (used.virtual_address(0, value).unwrap(), used.memory_size().size() as u8));
        let returns = calls.range(sp..sp + (1 << 12)).map(|(_, address)| *address).collect();
        let accessed = accessed.collect();
        visit(&StepState { ip, sp, fp: r.rbp, link: None, accessed, memory, returns });
        match instruction.mnemonic() {
            Mnemonic::Call => _ = calls.insert(sp - 8, instruction.next_ip()),
            Mnemonic::Ret => _ = calls.remove(&sp),
            _ => {}
        }
        ptrace::step(pid, None).unwrap();
    }
}
