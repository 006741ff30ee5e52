//! Loads each binary once, and finds the binary and the address of an instruction.

use std::collections::HashMap;

use c2c_model::Text;
use c2c_names_wire::{
    ChildSetup, CodeSite, Credentials, Depth, FileAccess, FileSource, FsView, JitSource,
    MissingFile, Reason,
};

use crate::binary::{BinaryRef, FindRuntime};
use crate::elf::leak;
use crate::kernel::KernelSymbols;
use crate::search::{FileSearch, downloadable};

const JAVA_NEEDS_WINDOW: &str = "a Java object is named once its line has had a watchpoint window; \
    profile for longer, with watchpoints on";

/// The binaries that have been loaded, and what the user should be told about those that were not.
pub struct Loader {
    pub setup: ChildSetup,
    pub files: FileAccess,
    /// Messages for the report. The caller takes them after each request.
    pub notes: Vec<Text>,
    /// Files that debuginfod might supply. The caller takes them after each request.
    pub missing: Vec<MissingFile>,
    search: FileSearch,
    binaries: HashMap<FileSource, Result<BinaryRef, Reason>>,
    /// The owner of the debug information of each file that no process is known to have.
    debug_owners: HashMap<FileSource, Option<Credentials>>,
    kernel: Option<&'static KernelSymbols>,
}

impl Loader {
    pub fn new(setup: ChildSetup, files: FileAccess, find_runtime: FindRuntime) -> Self {
        let search = FileSearch::new(&setup, files.clone(), find_runtime);
        let (notes, missing, binaries, debug_owners) = Default::default();
        Self { setup, files, notes, missing, search, binaries, debug_owners, kernel: None }
    }

    /// Returns the binary that a site lies in, and its address there.
    pub fn locate(&mut self, site: &CodeSite) -> Result<(BinaryRef, u64), Reason> {
        match site {
            CodeSite::File { depth, .. } | CodeSite::Kernel { depth, .. }
                if *depth == Depth::Nothing =>
            {
                Err("the binary is damaged or too large; put a sound copy in a --debug-dir".into())
            }
            CodeSite::File { file, offset, .. } => {
                let binary = self.binary(file)?;
                let address = binary.code_address(*offset, self.setup.geometry.page_bytes);
                let outside = || format!("the address is outside the code of {}", binary.name);
                Ok((binary, address.ok_or_else(outside)?))
            }
            CodeSite::Kernel { address, .. } => self.kernel().in_vmlinux(*address),
            CodeSite::Jit { process: Some(JitSource { runtime: Some(_), .. }), .. } => {
                Err(JAVA_NEEDS_WINDOW.into())
            }
            CodeSite::Jit { .. } => Err("JIT code has no type information".into()),
        }
    }

    pub fn binary(&mut self, file: &FileSource) -> Result<BinaryRef, Reason> {
        if matches!(self.binaries.get(file), Some(Ok(binary)) if binary.changed()) {
            self.binaries.remove(file);
        }
        let binary = self.binaries.entry(file.clone()).or_insert_with(|| {
            let found = self.search.binary(file);
            // Pseudo-files such as [vdso] are nothing that a user could supply.
            if let (Err(why), [b'/', ..]) = (&found, file.path.as_encoded_bytes()) {
                self.notes.push(format!("No names: {why}.").into());
            }
            if found.is_err() {
                self.missing.extend(downloadable(file, &self.setup.origin));
            }
            found.map(leak)
        });
        binary.clone()
    }

    /// Returns the view in which a site's source is read. If no process is known, it has the rights
    /// of whoever owns the debug information, and so wrote the paths in it.
    pub fn source_view(&mut self, site: &CodeSite) -> FsView {
        let FsView { root, owner } = site.view();
        let owner = owner.or_else(|| match site {
            CodeSite::File { depth: Depth::Everything, file, .. } => {
                let debug_owner = || match self.binaries.get(file) {
                    Some(loaded) => loaded.as_ref().ok()?.debug_owner(),
                    // Unlike `binary`, this leaves no note if the file is missing.
                    None => self.search.binary(file).ok()?.debug_owner(),
                };
                self.debug_owners.entry(file.clone()).or_insert_with(debug_owner).clone()
            }
            CodeSite::Kernel { .. } => self.locate(site).ok()?.0.debug_owner(),
            _ => None,
        });
        FsView { root, owner }
    }

    pub fn kernel(&mut self) -> &'static KernelSymbols {
        let load = || leak(KernelSymbols::load(&self.setup, &self.search, &mut self.notes));
        self.kernel.get_or_insert_with(load)
    }
}
