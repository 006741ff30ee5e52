//! Names the code and the objects of a running HotSpot JVM, which is read from outside and is never
//! stopped.
//!
//! Every pointer and offset is checked to be below 2^56, which keeps their sums from overflowing.

pub mod classes;
mod metadata;
mod methods;
mod objects;
mod reader;
mod vm_structs;

use std::ops::Range;

use c2c_model::{CodeName, LineSize, ObjectCopy};
use c2c_names_wire::{FileRequest, FrameRule, HeapObjects, Reason, RuntimeSource};
use c2c_symbols::{BinaryRef, ElfBinary, Loader, Runtime, SourceFrame};
use reader::JvmReader;
use vm_structs::VmStructs;

use crate::memory::{BlockReader, ProcessMemory};

const NO_CODE: &str = "the JVM had ended or had dropped this code, or it is not the JVM's";

/// A running HotSpot JVM.
pub struct Jvm {
    pub memory: Box<dyn BlockReader>,
    pub layout: VmStructs,
    /// The addresses at which its library is loaded.
    image: Range<u64>,
}

impl Jvm {
    /// Loads the JVM's library, opens its memory and reads its tables.
    pub fn attach(loader: &mut Loader, source: &RuntimeSource) -> Result<Self, Reason> {
        let (library, shift) = Self::library(loader, source)?;
        let memory = (loader.files.open(FileRequest::Memory(source.clone())))
            .map_err(|error| format!("the JVM has ended, or cannot be read ({})", error.kind()))?;
        Self::read(Box::new(memory), library, shift)
    }

    /// Returns the JVM's library, and how far it was moved when it was loaded.
    pub fn library(
        loader: &mut Loader,
        source: &RuntimeSource,
    ) -> Result<(BinaryRef, u64), Reason> {
        let library = loader.binary(&source.library)?;
        let linked = library.code_address(source.offset, loader.setup.geometry.page_bytes);
        Ok((library, source.start.0.wrapping_sub(linked.ok_or("the JVM's library is damaged")?)))
    }

    /// Reads the JVM's tables. `shift` is how far its library was moved when it was loaded.
    pub fn read(
        memory: Box<dyn BlockReader>,
        library: &ElfBinary,
        shift: u64,
    ) -> Result<Self, Reason> {
        let symbol =
            |name: &str| Some(library.elf.exported(name.as_bytes()).next()?.wrapping_add(shift));
        let layout = VmStructs::read(&ProcessMemory::new(&*memory), &symbol)?;
        Ok(Self { memory, layout, image: shift..shift.saturating_add(library.elf.end()) })
    }

    fn reader(&self) -> JvmReader<'_> {
        let Self { memory, layout, image } = self;
        JvmReader { memory: ProcessMemory::new(&**memory), layout, image }
    }
}

impl Runtime for Jvm {
    fn frames(&self, address: u64) -> Result<Vec<SourceFrame>, Reason> {
        let reader = self.reader();
        let found = reader.blob_at(address).and_then(|blob| reader.frames_in(&blob, address));
        Ok(found.ok_or(NO_CODE)?.0)
    }

    fn code_name(&self, address: u64) -> Result<CodeName, Reason> {
        self.reader().code_name(address).ok_or_else(|| NO_CODE.into())
    }

    fn frame_rule(&self, address: u64) -> Option<FrameRule> {
        self.reader().frame_rule(address)
    }

    fn objects(&self, copies: &[ObjectCopy], line: LineSize) -> Vec<Result<HeapObjects, Reason>> {
        let reader = self.reader();
        copies.iter().map(|copy| reader.objects(copy, line)).collect()
    }
}

impl JvmReader<'_> {
    fn objects(&self, copy: &ObjectCopy, line: LineSize) -> Result<HeapObjects, Reason> {
        if let Some(objects) = self.objects_in(copy, line) {
            let by_compiled_code = self.blob_at(copy.code.0).is_some_and(|blob| blob.is_method());
            return Ok(HeapObjects { objects, by_compiled_code });
        }
        let why = || match self.heap().map(|heap| heap.contains(&copy.address.0)) {
            Some(true) => "no Java object's header was found for it",
            Some(false) => "it is outside the Java heap: the JVM's own memory, or a native buffer",
            None => "the JVM had ended, or its structures cannot be read",
        };
        let metadata = self.metadata_at(copy.address, line).ok_or_else(why)?;
        Ok(HeapObjects { objects: vec![metadata], by_compiled_code: false })
    }
}
