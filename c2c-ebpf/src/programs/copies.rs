//! Copies the top of a stack, or the headers near an access, into a ring.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use bytemuck::bytes_of_mut;
use c2c_ebpf::copy::{
    Copying, DEEP_CHUNKS, Header, NEAR_CHUNK, NEAR_CHUNKS, Registers, SHALLOW_CHUNKS, STACK_CHUNK,
    Surroundings,
};
use c2c_ebpf::layout::RowKey;
use c2c_ebpf::recipe::{Slot, Values};

use crate::maps::{COPIES, Local, config};
use crate::memory::read_bytes;

/// No register that points further back than this is taken for the start of an array.
const LARGEST_ARRAY: u64 = 1 << 32;

#[repr(C)]
struct Stack<const CHUNKS: usize> {
    registers: Registers,
    chunks: [[u8; STACK_CHUNK]; CHUNKS],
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
        0 => submit(Copying::STACK, key, time, |it| fill_stack::<SHALLOW_CHUNKS>(it, values)),
        _ => submit(Copying::STACK, key, time, |it| fill_stack::<DEEP_CHUNKS>(it, values)),
    };
    match copied {
        Some(()) => local.state.copies += 1,
        None => key.copy = 0,
    }
}

/// After [`copy_stack`].
#[inline(always)]
pub fn copy_surroundings(values: &Values, key: &RowKey, time: u64, word: u64) {
    submit(Copying::OBJECT, key, time, |copy: &mut Surroundings| {
        let last = word & !(NEAR_CHUNK as u64 - 1);
        let start = last.wrapping_sub(((NEAR_CHUNKS - 1) * NEAR_CHUNK) as u64);
        copy.start = start;
        for (index, chunk) in copy.near.iter_mut().enumerate() {
            read_bytes(start.wrapping_add((index * NEAR_CHUNK) as u64), bytes_of_mut(chunk));
        }
        for (pointee, &address) in copy.far.iter_mut().zip(&values.0) {
            let is_wanted = start.wrapping_sub(address) < LARGEST_ARRAY && address % 8 == 0;
            let is_read = is_wanted && read_bytes(address, bytes_of_mut(&mut pointee.words));
            pointee.address = if is_read { address } else { 0 };
        }
    });
}

#[inline(always)]
fn fill_stack<const CHUNKS: usize>(copy: &mut Stack<CHUNKS>, values: &Values) {
    let sp = values.get(Slot::SP);
    copy.registers = Registers { ip: values.get(Slot::IP), sp, fp: values.get(Slot::FP) };
    let start = sp & !(STACK_CHUNK as u64 - 1);
    for (index, chunk) in copy.chunks.iter_mut().enumerate() {
        read_bytes(start.wrapping_add((index * STACK_CHUNK) as u64), chunk);
    }
}

/// `T` must be plain numbers.
#[inline(always)]
fn submit<T: 'static>(
    kind: Copying,
    key: &RowKey,
    time: u64,
    fill: impl FnOnce(&mut T),
) -> Option<()> {
    let mut entry = COPIES.reserve_untyped::<Record<T>>(0)?;
    // SAFETY: the ring's pages start as zeros, and any bytes are valid for plain numbers.
    let record = unsafe { MaybeUninit::assume_init_mut(&mut entry) };
    record.header = Header { kind, pid: key.pid, cpu: key.cpu, copy: key.copy, unused: 0, time };
    fill(&mut record.body);
    entry.submit(BPF_RB_NO_WAKEUP.into());
    Some(())
}
