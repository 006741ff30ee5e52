//! Reads a running process's memory from outside, and never more than a few megabytes for one
//! request.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;

pub const BLOCK: usize = 1024;
const MAX_BLOCKS: usize = 4096;
const MAX_TEXT_BYTES: u64 = 1024;

/// Reads a process's memory in aligned blocks. It is implemented for an open `/proc/PID/mem`.
pub trait BlockReader {
    fn block(&self, address: u64) -> Option<Box<[u8; BLOCK]>>;
}

impl BlockReader for File {
    fn block(&self, address: u64) -> Option<Box<[u8; BLOCK]>> {
        let mut block = Box::new([0; BLOCK]);
        self.read_exact_at(&mut *block, address).ok().map(|()| block)
    }
}

/// A cache of a process's memory, which lasts for one request. The process runs on meanwhile, so
/// nothing in it can be trusted to be consistent.
pub struct ProcessMemory<'a> {
    source: &'a dyn BlockReader,
    blocks: RefCell<FxHashMap<u64, Option<Box<[u8; BLOCK]>>>>,
}

impl<'a> ProcessMemory<'a> {
    pub fn new(source: &'a dyn BlockReader) -> Self {
        Self { source, blocks: RefCell::default() }
    }

    /// Reads a little-endian number of up to eight bytes.
    pub fn number(&self, address: u64, bytes: u64) -> Option<u64> {
        let mut number = [0; 8];
        self.read(address, number.get_mut(..bytes as usize)?)?;
        Some(u64::from_le_bytes(number))
    }

    /// Reads a pointer. Returns `None` if it is null, or too large to be an address.
    pub fn pointer(&self, address: u64) -> Option<u64> {
        self.number(address, 8).filter(|pointer| (1..1 << 56).contains(pointer))
    }

    pub fn int(&self, address: u64) -> Option<i32> {
        Some(self.number(address, 4)? as i32)
    }

    pub fn text(&self, address: u64, length: u64) -> Option<String> {
        (1..=MAX_TEXT_BYTES).contains(&length).then_some(())?;
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes)?;
        let text = String::from_utf8(bytes).ok()?;
        (!text.contains(char::is_control)).then_some(text)
    }

    /// Reads the C string that the pointer at this address points to.
    pub fn c_text(&self, pointer: u64) -> Option<String> {
        let start = self.pointer(pointer)?;
        let length =
            (0..MAX_TEXT_BYTES).find(|at| self.byte(start + at).is_none_or(|it| it == 0))?;
        self.text(start, length)
    }

    pub fn byte(&self, address: u64) -> Option<u8> {
        Some(self.number(address, 1)? as u8)
    }

    fn read(&self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        let blocks = &mut *self.blocks.borrow_mut();
        while !into.is_empty() {
            let within = address as usize % BLOCK;
            let start = address - within as u64;
            let block = match blocks.len() < MAX_BLOCKS {
                true => blocks.entry(start).or_insert_with(|| self.source.block(start)),
                false => blocks.get(&start)?,
            };
            let part = into.split_off_mut(..into.len().min(BLOCK - within))?;
            part.copy_from_slice(&block.as_ref()?[within..within + part.len()]);
            address = address.wrapping_add(part.len() as u64);
        }
        Some(())
    }
}
