//! Asks a process's page tables whether an address has a page. The memory itself is not touched.

use std::fs::File;
use std::os::unix::fs::FileExt;

use c2c_model::{Address, Pid, Tid};
use rustc_hash::FxHashMap;

const MAX_PAGES: usize = 16_384;
/// The bits of an entry of /proc/PID/pagemap that say "present" and "swapped".
const HAS_PAGE: u64 = 0b11 << 62;

/// A cache of what /proc/PID/pagemap says about pages.
#[derive(Default)]
pub struct Pages {
    /// The answers by process and page number. A page that was found stays here, since its process
    /// may have ended by the time that its samples are drained.
    answers: FxHashMap<(Pid, u64), bool>,
    /// The pagemap of the last process that was asked about.
    open: Option<(Pid, File)>,
}

impl Pages {
    pub fn has(&mut self, pid: Pid, tid: Tid, address: Address) -> bool {
        let page = address.0 / procfs::page_size();
        self.answers.get(&(pid, page)).copied().unwrap_or_else(|| {
            if self.answers.len() >= MAX_PAGES {
                self.answers.clear();
            }
            // The main thread may have ended before the others.
            let entry = [pid.0, tid.0].into_iter().find_map(|id| self.entry(pid, id, page));
            let has_page = entry.is_some_and(|entry| entry & HAS_PAGE != 0);
            self.answers.insert((pid, page), has_page);
            has_page
        })
    }

    /// Forgets what may have changed: which pages were missing, and which process has the open
    /// file.
    pub fn refresh(&mut self) {
        self.answers.retain(|_, has_page| *has_page);
        self.open = None;
    }

    fn entry(&mut self, pid: Pid, thread: u32, page: u64) -> Option<u64> {
        let open = self.open.take().filter(|(its, _)| *its == pid).map(|(_, file)| file);
        let file = open.or_else(|| File::open(format!("/proc/{thread}/pagemap")).ok())?;
        let mut entry = [0; 8];
        file.read_exact_at(&mut entry, page.checked_mul(8)?).ok()?;
        self.open = Some((pid, file));
        Some(u64::from_ne_bytes(entry))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_has_a_page_and_a_number_has_none() {
        let mut pages = Pages::default();
        let (own, variable) = (std::process::id(), std::hint::black_box(Box::new(1_u64)));
        let values = [(&raw const *variable).addr() as u64, 1234, 4111_1111_1111_1111];
        let found = values.map(|it| pages.has(Pid(own), Tid(own), Address(it)));
        assert_eq!(found, [true, false, false]);
    }
}
