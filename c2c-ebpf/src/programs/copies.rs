//! Copies the top of a stack, or the Java object headers near an access, into a ring buffer.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use bytemuck::bytes_of_mut;
use c2c_ebpf::copy::{
    CHUNK, CopyHeader, CopyKind, DEEP_CHUNKS, HeapCopy, NEAR_CHUNKS, OpenWindow, SHALLOW_CHUNKS,
    StackRegisters,
};
use c2c_ebpf::layout::RowKey;
use c2c_ebpf::recipe::{Slot, Values};

use crate::maps::{COPIES, PerCpu, WINDOW, config};
use crate::memory::read_user;

/// A register that points further back than this is not taken for the start of an array.
const LARGEST_ARRAY: u64 = 1 << 32;

#[repr(C)]
struct StackBody<const CHUNKS: usize> {
    registers: StackRegisters,
    chunks: [[u8; CHUNK]; CHUNKS],
}

#[repr(C)]
struct RingRecord<T> {
    header: CopyHeader,
    body: T,
}

/// Copies the stack, and puts the copy's number into the key unless the ring is full. The sample's
/// registers must already be in `local`.
#[inline(always)]
pub fn copy_stack(local: &mut PerCpu, key: &mut RowKey, time: u64) {
    key.copy = (local.state.copies % u64::from(u16::MAX)) as u16 + 1;
    let values = &local.scratch.values;
    let copied = match config!(deep_stacks) {
        0 => submit(CopyKind::STACK, key, time, |it| fill_stack::<SHALLOW_CHUNKS>(it, values)),
        _ => submit(CopyKind::STACK, key, time, |it| fill_stack::<DEEP_CHUNKS>(it, values)),
    };
    match copied {
        Some(()) => local.state.copies += 1,
        None => key.copy = 0,
    }
}

/// Copies the parts of a Java heap that may hold the accessed object's header.
#[inline(always)]
pub fn copy_heap(values: &Values, key: &RowKey, time: u64) -> Option<()> {
    let start = chunk_of(key.address).wrapping_sub(((NEAR_CHUNKS - 2) * CHUNK) as u64);
    let window = open_window();
    (!window.overlaps(start, NEAR_CHUNKS * CHUNK)).then_some(())?;
    let pointers = config!(arch.pointers).into();
    submit(CopyKind::HEAP, key, time, |copy: &mut HeapCopy| {
        copy.instruction = key.ip.wrapping_add(key.operand.instruction as u64);
        (copy.address, copy.size, copy.start) = (key.address, key.operand.size.into(), start);
        // Either end may lie in a page that the JVM has never touched.
        for (index, chunk) in copy.near.iter_mut().enumerate() {
            read_user(start.wrapping_add((index * CHUNK) as u64), chunk);
        }
        for (pointee, &address) in copy.far.iter_mut().zip(&values.0).take(pointers) {
            pointee.address = read_pointee(address, start, window, &mut pointee.words);
        }
        NEAR_CHUNKS
    })
}

/// Reads `words` from `address` if an array that starts there could reach `start`. Returns the
/// address if it was read, and otherwise zero.
#[inline(always)]
fn read_pointee(address: u64, start: u64, window: OpenWindow, words: &mut [u64; 3]) -> u64 {
    let is_wanted = start.wrapping_sub(address) < LARGEST_ARRAY
        && !window.overlaps(address, size_of_val(words));
    if is_wanted && read_user(address, bytes_of_mut(words)) { address } else { 0 }
}

/// Copies the registers and the stack, and returns how many chunks precede the stack's end.
#[inline(always)]
fn fill_stack<const CHUNKS: usize>(copy: &mut StackBody<CHUNKS>, values: &Values) -> usize {
    let [sp, fp, link] = [config!(arch.sp), config!(arch.fp), config!(arch.link)];
    let (sp, fp, link) = (values.get(sp), values.get(fp), values.get(link));
    copy.registers = StackRegisters { ip: values.get(Slot::IP), sp, fp, link };
    let (start, window) = (chunk_of(sp), open_window());
    if !window.overlaps(start, CHUNKS * CHUNK) && read_user(start, copy.chunks.as_flattened_mut()) {
        return CHUNKS;
    }
    for (index, chunk) in copy.chunks.iter_mut().enumerate() {
        let address = start.wrapping_add((index * CHUNK) as u64);
        if window.overlaps(address, CHUNK) {
            *chunk = [0; CHUNK];
        } else if !read_user(address, chunk) {
            return index;
        }
    }
    CHUNKS
}

#[inline(always)]
fn chunk_of(address: u64) -> u64 {
    address & !(CHUNK as u64 - 1)
}

#[inline(always)]
fn open_window() -> OpenWindow {
    WINDOW.get(0).copied().unwrap_or_default()
}

/// Adds a record to the ring. `T` must consist of plain numbers. `fill` writes the body, and
/// returns how many chunks it has read.
#[inline(always)]
fn submit<T: 'static>(
    kind: CopyKind,
    key: &RowKey,
    time: u64,
    fill: impl FnOnce(&mut T) -> usize,
) -> Option<()> {
    let mut entry = COPIES.reserve_untyped::<RingRecord<T>>(0)?;
    // SAFETY: the ring's pages start as zeros, and any bytes are valid for plain numbers.
    let record = unsafe { MaybeUninit::assume_init_mut(&mut entry) };
    let chunks = fill(&mut record.body) as u32;
    record.header = CopyHeader { kind, pid: key.pid, cpu: key.cpu, copy: key.copy, chunks, time };
    entry.submit(BPF_RB_NO_WAKEUP.into());
    Some(())
}
