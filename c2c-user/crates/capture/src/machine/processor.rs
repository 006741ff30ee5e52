//! Describes this machine's registers and addresses to the BPF programs.

use c2c_ebpf::layout::ArchInfo;
use c2c_ebpf::recipe::Slot;
use c2c_isa::{NATIVE, Register};

pub fn describe() -> ArchInfo {
    let (conventions, sampling) = (NATIVE.conventions(), NATIVE.sampling());
    let saved = |register| conventions.saved_word(register).map(Slot);
    let slot = |register: Option<Register>| register.and_then(saved).unwrap_or(Slot::ZERO);
    let (mode, mode_mask, narrow_mode) = sampling.narrow_mode;
    let [sp, fp] = [conventions.stack_pointer, conventions.frame_pointer].map(Some);
    let [sp, fp, link] = [sp, fp, conventions.link_register].map(slot);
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

/// Returns the mask that strips the signature from a return address. A signature takes the bits
/// that no user address has. The kernel puts stacks at the top of the user addresses, so our own
/// stack shows which bits those are.
pub fn code_mask() -> u64 {
    let on_stack = 0u8;
    match NATIVE.conventions().link_register {
        Some(_) => u64::MAX >> (&raw const on_stack).addr().leading_zeros(),
        None => u64::MAX,
    }
}
