//! Names from a running HotSpot JVM, which is read from outside and is never stopped.
//!
//! A pointer is below 2^56 and so is an offset, which keeps their sums from overflowing.

mod classes;
mod layout;
mod memory;
mod metadata;
mod methods;
mod objects;

use std::fs::File;
use std::ops::Range;
use std::rc::Rc;

use c2c_model::{Address, CodeName, LineSize, ObjectCopy};
use layout::Layout;
use memory::Memory;
#[cfg(test)]
pub use memory::{BLOCK, Source};

use super::binary::Binary;
use super::{Server, Unnamed};
use crate::files::FileRequest;
use crate::wire::{FrameRule, JavaObjects, JvmSource};

const JVMS_KEPT: usize = 16;

pub struct Jvm {
    pub memory: File,
    pub layout: Layout,
    /// Where its library is loaded.
    image: Range<u64>,
}

/// The JVM's, and how far it was moved when it was loaded.
pub struct Library {
    binary: &'static Binary,
    shift: u64,
}

/// A JVM, for as long as one question takes.
pub struct Reading<'a> {
    memory: Memory<'a>,
    layout: &'a Layout,
    image: &'a Range<u64>,
}

impl Server {
    pub fn jvm(&mut self, source: &JvmSource) -> Result<Rc<Jvm>, Unnamed> {
        if let Some(jvm) = self.jvms.get(source) {
            return Ok(Rc::clone(jvm));
        }
        let library = self.jvm_library(source)?;
        let memory = self.files.open(FileRequest::Memory(source.clone()));
        let (memory, reader) = memory
            .and_then(|file| Ok((file.try_clone()?, file)))
            .map_err(|error| format!("the JVM has ended, or cannot be read ({})", error.kind()))?;
        let jvm = Rc::new(Jvm::read(memory, &reader, &library)?);
        if self.jvms.len() >= JVMS_KEPT {
            self.jvms.clear();
        }
        self.jvms.insert(source.clone(), Rc::clone(&jvm));
        Ok(jvm)
    }

    pub fn jvm_library(&mut self, source: &JvmSource) -> Result<Library, Unnamed> {
        let binary = self.binary(&source.library)?;
        let linked = binary.code_address(source.offset, self.setup.geometry.page_bytes);
        let shift = source.start.0.wrapping_sub(linked.ok_or("the JVM's library is damaged")?);
        Ok(Library { binary, shift })
    }
}

impl Jvm {
    /// Its tables are read from `source`, and all else from `memory`.
    pub fn read(
        memory: File,
        source: &dyn memory::Source,
        library: &Library,
    ) -> Result<Self, Unnamed> {
        let Library { binary, shift } = *library;
        let symbol =
            |name: &str| Some(binary.elf.exported(name.as_bytes()).next()?.wrapping_add(shift));
        let layout = Layout::read(&Memory::new(source), &symbol)?;
        Ok(Self { memory, layout, image: shift..shift.saturating_add(binary.elf.end()) })
    }

    pub fn reading(&self) -> Reading<'_> {
        self.reading_from(&self.memory)
    }

    pub fn reading_from<'a>(&'a self, source: &'a dyn memory::Source) -> Reading<'a> {
        Reading { memory: Memory::new(source), layout: &self.layout, image: &self.image }
    }
}

impl Reading<'_> {
    pub fn code(&self, address: Address) -> Result<CodeName, Unnamed> {
        let name = self.blob_at(address.0).and_then(|blob| self.name_in(&blob, address.0));
        name.ok_or_else(|| {
            "the JVM had ended or had dropped this code, or it is not the JVM's".into()
        })
    }

    pub fn frame_rule(&self, address: Address) -> Option<FrameRule> {
        self.rule_in(&self.blob_at(address.0)?, address.0)
    }

    pub fn objects(&self, copy: &ObjectCopy, line: LineSize) -> Result<JavaObjects, Unnamed> {
        let by_method = self.blob_at(copy.code.0).is_some_and(|blob| blob.is_method());
        let found = self.objects_in(copy, line).map(|objects| JavaObjects { objects, by_method });
        let found = found.or_else(|| {
            Some(JavaObjects {
                objects: vec![self.metadata_at(copy.address, line)?],
                by_method: false,
            })
        });
        found.ok_or_else(|| {
            match self.heap() {
                Some(heap) if heap.contains(&copy.address.0) => {
                    "no Java object's header was found for it"
                }
                Some(_) => "it is outside the Java heap: the JVM's own memory, or a native buffer",
                None => "the JVM had ended, or its structures cannot be read",
            }
            .into()
        })
    }

    /// A class from a shared archive has a copy of its table of virtual functions, outside the library.
    fn has_vtable(&self, structure: u64) -> bool {
        let function = self.memory.pointer(structure).and_then(|table| self.memory.pointer(table));
        function.is_some_and(|function| self.image.contains(&function))
    }

    /// The address of a field of one of the JVM's structures.
    fn at(&self, structure: u64, field: &str) -> Option<u64> {
        structure.checked_add(self.layout.get(field)?)
    }

    fn pointer(&self, structure: u64, field: &str) -> Option<u64> {
        self.memory.pointer(self.at(structure, field)?)
    }

    fn int(&self, structure: u64, field: &str) -> Option<i32> {
        self.memory.int(self.at(structure, field)?)
    }

    /// An `int` that cannot be negative.
    fn count(&self, structure: u64, field: &str) -> Option<u64> {
        self.int(structure, field)?.try_into().ok()
    }

    fn short(&self, structure: u64, field: &str) -> Option<u64> {
        self.memory.number(self.at(structure, field)?, 2)
    }

    /// The next number of a compressed stream. Each byte from 192 on is followed by another, which
    /// counts 64 times as much. From JDK 20 no byte is zero, and each stands for one less.
    fn compressed(&self, position: &mut u64) -> Option<u64> {
        let (excluded, mut sum) = (u64::from(self.layout.release >= 20), 0);
        for place in 0..5 {
            let byte = u64::from(self.memory.byte(*position)?);
            *position += 1;
            sum += byte.checked_sub(excluded)? << (6 * place);
            if byte < 192 {
                break;
            }
        }
        Some(sum & u64::from(u32::MAX))
    }
}
