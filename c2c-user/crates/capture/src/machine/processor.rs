//! This machine's registers and addresses, as the BPF programs need to know them.

use c2c_ebpf::layout::ArchInfo;
use c2c_ebpf::recipe::Slot;
use c2c_isa::{NATIVE, Register};

pub fn describe() -> ArchInfo {
    let (conventions, sampling) = (NATIVE.conventions(), NATIVE.sampling());
    let slot = |register: Register| Some(Slot(*conventions.saved_at.get(usize::from(register.0))?));
    let (mode, mode_mask, narrow_mode) = sampling.narrow_mode;
    let [sp, fp, link] = [
        Some(conventions.stack_pointer),
        Some(conventions.frame_pointer),
        conventions.link_register,
    ]
    .map(|register| register.and_then(slot).unwrap_or(Slot::ZERO));
    ArchInfo {
        code_mask: code_mask(),
        mode_mask,
        narrow_mode,
        mode: Slot(mode),
        ip: Slot(sampling.saved_ip),
        sp,
        fp,
        link,
        words: sampling.saved_words,
        pointers: sampling.saved_pointers,
        has_tags: sampling.has_tags.into(),
    }
}

/// A return address that is kept in a register may be signed, in the bits that no user address has.
/// The kernel puts stacks at the top of those addresses, so our own shows which they are.
pub fn code_mask() -> u64 {
    let on_stack = 0u8;
    match NATIVE.conventions().link_register {
        Some(_) => u64::MAX >> (&raw const on_stack).addr().leading_zeros(),
        None => u64::MAX,
    }
}
