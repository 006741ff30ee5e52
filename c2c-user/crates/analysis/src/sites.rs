//! Instructions and call stacks, resolved once while their mappings are still known.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use c2c_model::{Address, Code, Pid, Stack, Text, Time};
use rustc_hash::FxHashMap;

use super::processes::Processes;
use super::spot::Spot;

/// One of a kind, so that it can be compared and hashed as a pointer.
#[derive(Debug)]
pub struct Interned<T>(Arc<T>);

impl<T> Interned<T> {
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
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
        self.identity().hash(state);
    }
}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// An instruction, as run by one executable.
pub type Site = Interned<Instruction>;

#[derive(Debug)]
pub struct Instruction {
    pub spot: Spot,
    pub code: Option<Code>,
    pub executable: Text,
}

/// Return addresses, innermost first, each with the call that precedes it.
pub type Callers = Interned<Vec<(Address, Code)>>;

#[derive(Debug, Default)]
pub struct Sites {
    sites: FxHashMap<Spot, Vec<Site>>,
    callers: FxHashMap<(Spot, Stack), Callers>,
}

impl Sites {
    pub fn site(&mut self, processes: &Processes, pid: Pid, code: Address, time: Time) -> Site {
        let executable = processes.at(pid, time).and_then(|process| process.executable());
        let spot = processes.instruction(pid, code, time);
        let sites = self.sites.entry(spot).or_default();
        let path = executable.map_or(UNKNOWN_EXECUTABLE, |path| path);
        if let Some(site) = sites
            .iter()
            .find(|site| std::ptr::eq(&*site.executable, path) || *site.executable == *path)
        {
            return site.clone();
        }
        let code = processes.code(pid, code, time);
        let executable = executable.cloned().unwrap_or_else(|| path.into());
        let site = Interned(Arc::new(Instruction { spot, code, executable }));
        sites.push(site.clone());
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
        let process = processes.line(pid, Address(0), time);
        let resolve = || {
            let frames = stack.iter().skip(1).map_while(|&frame| {
                let call = Address(frame.0.checked_sub(1)?);
                let runs = call.is_kernel() || processes.mapping(pid, call, time)?.executable;
                Some((frame, processes.code(pid, call, time).filter(|_| runs)?))
            });
            Interned(Arc::new(frames.collect()))
        };
        self.callers.entry((process, Arc::clone(stack))).or_insert_with(resolve).clone()
    }

    pub fn forget_unused(&mut self) {
        self.sites.retain(|_, sites| {
            sites.retain(|site| Arc::strong_count(&site.0) > 1);
            !sites.is_empty()
        });
        self.callers.retain(|_, callers| Arc::strong_count(&callers.0) > 1);
    }
}

pub const UNKNOWN_EXECUTABLE: &str = "(unknown)";
