//! Copies the top of a stack, or the headers near an access, into a ring.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use bytemuck::bytes_of_mut;
use c2c_ebpf::copy::{
    CHUNK, Contents, DEEP_CHUNKS, Header, NEAR_CHUNKS, OpenWindow, Registers, SHALLOW_CHUNKS,
    Surroundings,
};
use c2c_ebpf::layout::RowKey;
use c2c_ebpf::recipe::{Slot, Values};

use crate::maps::{COPIES, Local, WINDOW, config};
use crate::memory::read_user;

/// No register that points further back than this is taken for the start of an array.
const LARGEST_ARRAY: u64 = 1 << 32;

#[repr(C)]
struct Stack<const CHUNKS: usize> {
    registers: Registers,
    chunks: [[u8; CHUNK]; CHUNKS],
}

#[repr(C)]
struct Record<T> {
    header: Header,
    body: T,
}

/// Gives the key a number for its copies, unless the ring is full. The registers must be in
/// `local`.
#[inline(always)]
pub fn copy_stack(local: &mut Local, key: &mut RowKey, time: u64) {
    key.copy = (local.state.copies % u64::from(u16::MAX)) as u16 + 1;
    let values = &local.scratch.values;
    let copied = match config!(deep_stacks) {
        0 => submit(Contents::STACK, key, time, |it| fill_stack::<SHALLOW_CHUNKS>(it, values)),
        _ => submit(Contents::STACK, key, time, |it| fill_stack::<DEEP_CHUNKS>(it, values)),
    };
    match copied {
        Some(()) => local.state.copies += 1,
        None => key.copy = 0,
    }
}

#[inline(always)]
pub fn copy_surroundings(values: &Values, key: &RowKey, time: u64) -> Option<()> {
    let start = chunk_of(key.address).wrapping_sub(((NEAR_CHUNKS - 2) * CHUNK) as u64);
    let window = open_window();
    (!window.overlaps(start, NEAR_CHUNKS * CHUNK)).then_some(())?;
    let pointers = config!(cpu.pointers).into();
    submit(Contents::SURROUNDINGS, key, time, |copy: &mut Surroundings| {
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

/// Returns the address, or zero if it is no array's that could reach `start`.
#[inline(always)]
fn read_pointee(address: u64, start: u64, window: OpenWindow, words: &mut [u64; 3]) -> u64 {
    let is_wanted = start.wrapping_sub(address) < LARGEST_ARRAY
        && !window.overlaps(address, size_of_val(words));
    if is_wanted && read_user(address, bytes_of_mut(words)) { address } else { 0 }
}

/// Returns how many chunks there are before the stack's end.
#[inline(always)]
fn fill_stack<const CHUNKS: usize>(copy: &mut Stack<CHUNKS>, values: &Values) -> usize {
    let [sp, fp, link] = [config!(cpu.sp), config!(cpu.fp), config!(cpu.link)];
    let (sp, fp, link) = (values.get(sp), values.get(fp), values.get(link));
    copy.registers = Registers { ip: values.get(Slot::IP), sp, fp, link };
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

/// `T` must be plain numbers. `fill` returns how many chunks it has read.
#[inline(always)]
fn submit<T: 'static>(
    contents: Contents,
    key: &RowKey,
    time: u64,
    fill: impl FnOnce(&mut T) -> usize,
) -> Option<()> {
    let mut entry = COPIES.reserve_untyped::<Record<T>>(0)?;
    // SAFETY: the ring's pages start as zeros, and any bytes are valid for plain numbers.
    let record = unsafe { MaybeUninit::assume_init_mut(&mut entry) };
    let chunks = fill(&mut record.body) as u32;
    record.header = Header { contents, pid: key.pid, cpu: key.cpu, copy: key.copy, chunks, time };
    entry.submit(BPF_RB_NO_WAKEUP.into());
    Some(())
}
