//! Instructions and call stacks, resolved once while their mappings are still known.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use c2c_model::{
    Address, C_LIBRARIES, Code, CodeLayout, CodeName, CodePlace, Naming, Pid, Processes, Stack,
    Text, Time,
};
use rustc_hash::FxHashMap;

/// One of a kind, so that its serial number stands for it. Its address would too, but then the
/// order of a table would differ from one replay to the next.
#[derive(Debug)]
pub struct Interned<T>(Arc<(u64, T)>);

impl<T> Interned<T> {
    fn new(last_serial: &mut u64, value: T) -> Self {
        *last_serial += 1;
        Self(Arc::new((*last_serial, value)))
    }

    pub fn serial(&self) -> u64 {
        self.0.0
    }
}

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Interned<T> {}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.serial().hash(state);
    }
}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.1
    }
}

/// An instruction, as run by one executable.
pub type Site = Interned<Instruction>;

#[derive(Debug)]
pub struct Instruction {
    pub place: CodePlace,
    pub code: Option<Code>,
    pub executable: Text,
}

impl Instruction {
    /// Without one, while it is not in yet.
    pub fn name(&self, names: &dyn Naming) -> CodeName {
        self.code.as_ref().and_then(|code| names.code(code)).unwrap_or_default()
    }

    /// A mutex reads its own kind beside its lock word, and a program cannot part the two. It has
    /// no declared fields either, if only the C library's code ever touches it.
    pub fn is_in_c_library(&self) -> bool {
        let Some(Code::File { file, .. }) = &self.code else { return false };
        let name = file.path.file_name().unwrap_or_default().as_encoded_bytes();
        C_LIBRARIES.iter().any(|it| name.starts_with(it.as_bytes()))
    }
}

/// Return addresses, innermost first, each with the call that precedes it.
pub type Callers = Interned<Vec<(Address, Site)>>;

#[derive(Debug, Default)]
pub struct Sites {
    sites: FxHashMap<CodePlace, Vec<Site>>,
    callers: FxHashMap<(CodeLayout, Stack), Callers>,
    last_serial: u64,
}

impl Sites {
    pub fn known(
        &self,
        processes: &Processes,
        pid: Pid,
        code: Address,
        time: Time,
    ) -> Option<&Site> {
        let executable = processes.at(pid, time).and_then(|process| process.executable());
        let path = executable.map_or(UNKNOWN_EXECUTABLE, |path| path);
        let sites = self.sites.get(&processes.instruction(pid, code, time))?;
        sites.iter().find(|site| std::ptr::eq(&*site.executable, path) || *site.executable == *path)
    }

    pub fn site(&mut self, processes: &Processes, pid: Pid, code: Address, time: Time) -> Site {
        if let Some(site) = self.known(processes, pid, code, time) {
            return site.clone();
        }
        let instruction = Instruction {
            place: processes.instruction(pid, code, time),
            code: processes.code(pid, code, time),
            executable: executable(processes, pid, time),
        };
        let site = Site::new(&mut self.last_serial, instruction);
        self.sites.entry(site.place).or_default().push(site.clone());
        site
    }

    /// Cut at the first frame that is in no mapping: without frame pointers the rest is noise.
    pub fn callers(
        &mut self,
        processes: &Processes,
        pid: Pid,
        stack: &Stack,
        time: Time,
    ) -> Callers {
        let key = (processes.during(pid, time).code_layout(), Arc::clone(stack));
        if let Some(known) = self.callers.get(&key) {
            return known.clone();
        }
        let frames = stack.iter().skip(1).map_while(|&frame| {
            let call = Address(frame.0.checked_sub(1)?);
            let runs = call.is_kernel() || processes.mapping(pid, call, time)?.executable;
            runs.then(|| (frame, self.site(processes, pid, call, time)))
        });
        let frames = frames.collect();
        let callers = Interned::new(&mut self.last_serial, frames);
        self.callers.entry(key).or_insert(callers).clone()
    }

    pub fn forget_unused(&mut self) {
        self.callers.retain(|_, callers| Arc::strong_count(&callers.0) > 1);
        self.sites.retain(|_, sites| {
            sites.retain(|site| Arc::strong_count(&site.0) > 1);
            !sites.is_empty()
        });
    }
}

const UNKNOWN_EXECUTABLE: &str = "(unknown)";

pub fn executable(processes: &Processes, pid: Pid, time: Time) -> Text {
    let path = processes.at(pid, time).and_then(|process| process.executable());
    path.cloned().unwrap_or_else(|| UNKNOWN_EXECUTABLE.into())
}
