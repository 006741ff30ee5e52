//! Chooses the runtime that a binary or a process has. A new runtime is added here.

use std::collections::HashMap;
use std::rc::Rc;

use c2c_model::Language;
use c2c_names_wire::{Reason, RuntimeSource};
use c2c_symbols::{ElfBinary, Loader, Runtime};

use crate::go::GoTable;
use crate::hotspot::Jvm;

const MAX_PROCESSES: usize = 16;

/// Reads the tables of the runtime that is linked into a binary, if it has one.
pub fn runtime_in_binary(binary: &ElfBinary) -> Result<Option<Box<dyn Runtime>>, Reason> {
    match binary.language() {
        Some(Language::Go) => Ok(Some(Box::new(GoTable::of(&binary.elf)?))),
        _ => Ok(None),
    }
}

/// The runtimes of the running processes that have been asked about.
#[derive(Default)]
pub struct Runtimes(HashMap<RuntimeSource, Rc<dyn Runtime>>);

impl Runtimes {
    /// Returns the runtime of a process, and attaches to it if this is the first time.
    pub fn get(
        &mut self,
        loader: &mut Loader,
        source: &RuntimeSource,
    ) -> Result<Rc<dyn Runtime>, Reason> {
        if let Some(runtime) = self.0.get(source) {
            return Ok(Rc::clone(runtime));
        }
        let runtime: Rc<dyn Runtime> = Rc::new(Jvm::attach(loader, source)?);
        if self.0.len() >= MAX_PROCESSES {
            self.0.clear();
        }
        self.0.insert(source.clone(), Rc::clone(&runtime));
        Ok(runtime)
    }
}
