use c2c_ebpf::recipe::StopCause::{Interrupt, Trap};
use c2c_ebpf::recipe::{
    Epilogue, HelperPhase, LastCall, Locking, Recipe, Resolution, ReturnAddress, Slot, StopCause,
    Written,
};
use c2c_isa::A64;

use super::{CONTENTS, POSITION, address, recipes, unknown};

const IP: u64 = 0x40_1008;
const THREAD: u64 = 0xf00_0000;
/// GCC's `__aarch64_ldadd8_relax`, in two halves.
const QUICK: &str = "d503245f 90000010 39400210 34000070 f8200020 d65f03c0";
const EXCLUSIVE: &str = "aa0003f0 c85f7c20 8b100011 c80f7c31 35ffffaf d65f03c0";

/// Returns what a register holds at the sample. The stack pointer is 31.
fn x(number: u64) -> u64 {
    (number + 1) << 16
}

fn bytes(words: &str) -> Vec<u8> {
    let words = words.split_whitespace().map(|it| u32::from_str_radix(it, 16).unwrap());
    words.flat_map(u32::to_le_bytes).collect()
}

/// Makes the recipes for `words`, which has a `|` at the sampled address. The link register shows
/// the last call in it, which is of a helper.
fn all(words: &str, cause: StopCause) -> Vec<Recipe> {
    calling(QUICK, words, cause)
}

fn calling(callee: &str, words: &str, cause: StopCause) -> Vec<Recipe> {
    let mut callee = bytes(callee);
    callee.resize(size_of_val(&LastCall::default().callee), 0);
    let (before, after) = words.split_once('|').unwrap();
    let mut code = unknown(&bytes(before), &bytes(after), 0, cause);
    let calls = bytes(&words.replace('|', "")).chunks(4).rposition(|word| word[3] == 0x94);
    code.call = calls.map_or(code.call, |index| LastCall {
        position: (POSITION - bytes(before).len() + 4 * index) as u64,
        callee: bytemuck::pod_read_unaligned(&callee),
    });
    recipes(&A64, &code)
}

/// Returns how many instructions before the sample each access is, and its address.
fn found(words: &str, cause: StopCause) -> Vec<(i16, u64)> {
    let registers = (0..32).map(|number| (number, x(number.into())));
    let registers = registers.chain([(Slot::IP.0, IP), (Slot::THREAD.0, THREAD)]);
    let resolved = all(words, cause).into_iter().filter(|it| it.length > 0);
    resolved.map(|it| (-it.operand.instruction / 4, address(&it, registers.clone()))).collect()
}

#[test]
fn a_late_sample_finds_the_address_that_its_access_had() {
    let cases = [
        // str x0, [x1, 8]; nop; nop | nop
        ("f9000420 d503201f d503201f | d503201f", (3, x(1) + 8)),
        // ldr x0, [x1], 16; nop | nop
        ("f8410420 d503201f | d503201f", (2, x(1) - 16)),
        // stp x0, x2, [x1, 16]!; nop | nop
        ("a9810820 d503201f | d503201f", (2, x(1))),
        // ldar x0, [x1]; add x1, x1, 64 | nop
        ("c8dffc20 91010021 | d503201f", (2, x(1) - 64)),
        // stlr x0, [x1]; add x1, x1, x2 | nop
        ("c89ffc20 8b020021 | d503201f", (2, x(1).wrapping_sub(x(2)))),
        // ldr q0, [x1, w2, sxtw 4]; add w2, w2, 1 | nop
        ("3ce2d820 11000442 | d503201f", (2, x(1) + 16 * (x(2) - 1))),
        // ldr x2, [x1]; add x1, x1, 8; add x1, x1, 8 | nop
        ("f9400022 91002021 91002021 | d503201f", (3, x(1) - 16)),
        // adrp x0, .; ldr x0, [x0, 24] | nop
        ("90000000 f9400c00 | d503201f", (1, 0x40_1000 + 24)),
        // adrp x0, .; nop; nop; ldr x0, [x0, 24] | nop
        ("90000000 d503201f d503201f f9400c00 | d503201f", (1, 0x40_0000 + 24)),
        // mrs x0, tpidr_el0; ldr x0, [x0, 16] | nop
        ("d53bd040 f9400800 | d503201f", (1, THREAD + 16)),
        // ubfiz x0, x1, 3, 18; ldr x0, [x2, x0] | nop
        ("d37d4420 f8606840 | d503201f", (1, x(2) + 8 * x(1))),
        // 1: nop | nop; casal x0, x2, [x1]; subs x3, x3, 1; b.ne 1b
        ("d503201f | d503201f c8e0fc22 f1000463 54ffff81", (-1, x(1))),
    ];
    for (words, access) in cases {
        assert_eq!(found(words, Interrupt), [access], "{words}");
    }
}

#[test]
fn each_of_the_last_few_accesses_is_a_choice() {
    // str x0, [x4]; nop; ldr x0, [x1]; nop; ldr x2, [sp, 8]; nop; str x0, [x3] | nop
    let several = "f9000080 d503201f f9400020 d503201f f94007e2 d503201f f9000060 | d503201f";
    assert_eq!(found(several, Interrupt), [(1, x(3)), (3, x(31) + 8), (5, x(1))]);
    assert!(all(several, Interrupt).iter().all(|recipe| recipe.choices == 3));

    // ldp x1, x0, [sp, 16]; ldr w0, [x0, 4] | nop
    let unoptimised = "a94103e1 b9400400 | d503201f";
    assert_eq!(found(unoptimised, Interrupt), [(1, x(31) + 24 + CONTENTS + 4), (2, x(31) + 16)]);
    // str x2, [x1]; ldr w0, [x0, 4] | nop
    let lost = "f9000022 b9400400 | d503201f";
    let resolutions = Vec::from_iter(all(lost, Interrupt).iter().map(|it| it.operand.resolution));
    assert_eq!(resolutions, [Resolution::UNRESOLVED, Resolution::ADDRESS]);
    let no_access = [
        // stp x29, x30, [sp, -16]!; nop | nop
        "a9bf7bfd d503201f | d503201f",
        // str x0, [x1]; blr x2; nop | nop
        "f9000020 d63f0040 d503201f | d503201f",
    ];
    assert!(no_access.iter().all(|words| found(words, Interrupt).is_empty()));
}

#[test]
fn the_call_of_a_helper_is_its_access() {
    // str x0, [x5]; bl .+4096; subs x20, x20, 1 | nop
    let after = "f90000a0 94000400 f1000694 | d503201f";
    assert_eq!(found(after, Interrupt), [(2, x(1))]);
    // add x1, x19, 8; bl .+4096; mov x1, x20 | nop
    let overwritten = "91002261 94000400 aa1403e1 | d503201f";
    assert_eq!(found(overwritten, Interrupt), [(2, x(19) + 8)]);
    // nop | bl .+4096; nop
    let at = "d503201f | 94000400 d503201f";
    assert_eq!(found(at, Trap), [(0, x(1))]);
    let locking = |cause| all(at, cause)[0].operand.effects.locking();
    assert_eq!(
        [Trap, StopCause::ExclusiveTrap].map(locking),
        [Locking::Atomic, Locking::Exclusive]
    );

    let inside = |words: String| all(&words, Trap)[0];
    let (start, rest) = QUICK.split_at(4 * 9);
    assert_eq!(inside(format!("{start} | {rest} {EXCLUSIVE}")).helper, HelperPhase::BEFORE_ACCESS);
    let (start, rest) = EXCLUSIVE.split_at(9);
    let load = inside(format!("{QUICK} {start} | {rest}"));
    assert_eq!(
        (load.helper, load.operand.effects.locking()),
        (HelperPhase::BEFORE_ACCESS, Locking::Exclusive)
    );
}

#[test]
fn a_small_function_is_followed_back_through_its_return() {
    // ldr x0, [x0, 8]; ret
    let getter = "f9400400 d65f03c0";
    // mov x0, x19; bl .+4096; nop | nop
    let [recipe] = calling(getter, "aa1303e0 94000400 d503201f | d503201f", Interrupt)[..] else {
        panic!()
    };
    assert_eq!(address(&recipe, [(19, x(19))]), x(19) + 8);
    assert_eq!((recipe.returned_from, recipe.operand.instruction), (4096 - 8 + 4, -4));
    assert_eq!(recipe.epilogue.by, ReturnAddress::IN_LINK);
}

#[test]
fn a_trap_comes_before_its_access() {
    // ldr x2, [x3] | ldr w0, [x0, 4]
    assert_eq!(found("f9400062 | b9400400", Trap), [(0, x(0) + 4)]);
    // nop | ldr x0, [x1], 8
    assert_eq!(found("d503201f | f8408420", Trap), [(0, x(1))]);
    // 1: | ldr x0, [x0, 8]; cbnz x0, 1b
    let walk = "| f9400400 b5ffffe0";
    assert_eq!(all(walk, Trap)[0].operand.resolution, Resolution::CHASE);
    assert_eq!(found(walk, Trap), [(0, x(0) + 8 + CONTENTS + 8)]);

    let effects = |words| all(words, Trap)[0].operand.effects;
    // nop | swp x0, x0, [x1]
    assert_eq!(effects("d503201f | f8208020").written(), Written::Stored);
    // 1: | str x0, [x1], 8; cmp x1, x2; b.ne 1b
    assert!(effects("| f8008420 eb02003f 54ffffc1").sweeps());
    // 1: | ldaxr w0, [x1]; cbnz w0, 1b; ret
    let waits = effects("| 885ffc20 35ffffe0 d65f03c0");
    assert_eq!((waits.writes(), waits.locking()), (false, Locking::Plain));
}

#[test]
fn a_return_address_is_in_the_link_register_or_where_that_is_loaded_from() {
    let epilogue = |words| all(words, Trap)[0].epilogue;
    let on_stack =
        |offset, frame_bytes| Epilogue { by: ReturnAddress::ON_STACK, offset, frame_bytes };
    // | str x0, [x1]; ret
    assert_eq!(epilogue("| f9000020 d65f03c0").by, ReturnAddress::IN_LINK);
    // | bl .+4096; ldp x29, x30, [sp], 32; autiasp; ret
    assert_eq!(epilogue("| 94000400 a8c27bfd d50323bf d65f03c0"), on_stack(8, 32));
    // | add sp, sp, 16; ldr x30, [sp, 8]; add sp, sp, 16; ret
    assert_eq!(epilogue("| 910043ff f94007fe 910043ff d65f03c0"), on_stack(24, 32));
    // | mov x30, x2; ret
    assert_eq!(epilogue("| aa0203fe d65f03c0").by, ReturnAddress::UNKNOWN);
}
