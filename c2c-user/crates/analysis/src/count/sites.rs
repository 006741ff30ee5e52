//! Instructions and call stacks, resolved once while their mappings are still known.

use std::sync::Arc;

use c2c_model::{
    Address, Call, CodeLayout, CodePlace, Interned, Pid, Processes, Site, SiteCode, Stack, Text,
    Time,
};
use rustc_hash::FxHashMap;

/// The callers of an instruction: return addresses, innermost first, each with the call that
/// precedes it.
pub type CallerSites = Interned<Vec<Call>>;

/// Every instruction and call chain that a profile refers to, each stored once.
#[derive(Debug, Default)]
pub struct Sites {
    sites: FxHashMap<CodePlace, Vec<Site>>,
    callers: FxHashMap<(CodeLayout, Stack), CallerSites>,
    last_serial: u64,
}

impl Sites {
    /// Returns the site of an instruction, if it has one already.
    pub fn get(&self, processes: &Processes, pid: Pid, code: Address, time: Time) -> Option<&Site> {
        let executable = processes.at(pid, time).and_then(|process| process.executable());
        let path = executable.map_or(UNKNOWN_EXECUTABLE, |path| path);
        let sites = self.sites.get(&processes.instruction(pid, code, time))?;
        sites.iter().find(|site| std::ptr::eq(&*site.executable, path) || *site.executable == *path)
    }

    /// Returns the site of an instruction, and makes one if need be.
    pub fn site(&mut self, processes: &Processes, pid: Pid, code: Address, time: Time) -> Site {
        if let Some(site) = self.get(processes, pid, code, time) {
            return site.clone();
        }
        let instruction = SiteCode {
            place: processes.instruction(pid, code, time),
            code: processes.code(pid, code, time),
            executable: executable(processes, pid, time),
        };
        let site = Site::new(&mut self.last_serial, instruction);
        self.sites.entry(site.place).or_default().push(site.clone());
        site
    }

    /// Returns a stack's callers, up to the first frame that is in no executable mapping. Without
    /// frame pointers, the rest is noise.
    pub fn callers(
        &mut self,
        processes: &Processes,
        pid: Pid,
        stack: &Stack,
        time: Time,
    ) -> CallerSites {
        let key = (processes.view(pid, time).code_layout(), Arc::clone(stack));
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
        self.callers.retain(|_, callers| callers.is_shared());
        self.sites.retain(|_, sites| {
            sites.retain(Site::is_shared);
            !sites.is_empty()
        });
    }
}

const UNKNOWN_EXECUTABLE: &str = "(unknown)";

pub fn executable(processes: &Processes, pid: Pid, time: Time) -> Text {
    let path = processes.at(pid, time).and_then(|process| process.executable());
    path.cloned().unwrap_or_else(|| UNKNOWN_EXECUTABLE.into())
}
