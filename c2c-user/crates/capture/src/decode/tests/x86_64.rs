use bytemuck::Zeroable;
use c2c_ebpf::recipe::StopCause::{Interrupt, Trap};
use c2c_ebpf::recipe::{
    Effects, Locking, OperandInfo, Resolution, ReturnAddress, Slot, StopCause, UnknownCode, Values,
};
use c2c_isa::X86_64;

use super::{address, recipes, unknown};

const IP: u64 = 0x40_1000;
const RBP: u64 = 0x7000;
const RAX: u64 = 0xa000;
const RDX: u64 = 3;
const RDI: u64 = 0xd000;
const FS: u64 = 0xf000;

/// Makes and runs the recipe for `hex`, which has a `|` at the sampled address.
fn resolve(hex: &str, cause: StopCause) -> (OperandInfo, u64) {
    let [recipe] = recipes(&X86_64, &code(hex, cause))[..] else { panic!("{hex}") };
    let registers =
        [(4, RBP), (10, RAX), (12, RDX), (14, RDI), (Slot::IP.0, IP), (Slot::THREAD.0, FS)];
    (recipe.operand, address(&recipe, registers))
}

fn code(hex: &str, cause: StopCause) -> UnknownCode {
    let bytes = |hex: &str| -> Vec<u8> {
        hex.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
    };
    let (before, after) = hex.split_once('|').unwrap();
    unknown(&bytes(before), &bytes(after), 0xcc, cause)
}

#[test]
fn addresses() {
    let cases = [
        ("lock add [rdi+8], 1", "f0 48 83 47 08 01 | 90", RDI + 8, 8),
        ("mov ecx, [rdi+rdx*4]", "8b 0c 97 | 90", RDI + 12, 4),
        ("mov [rip+0x100], al", "88 05 00 01 00 00 | 90", IP + 0x100, 1),
        ("inc qword fs:[-16]", "64 48 ff 04 25 f0 ff ff ff | 90", FS - 16, 8),
        ("vmovups [rdi], ymm0", "c5 fc 11 07 | 90", RDI, 32),
        ("-O0 pointer", "48 8b 45 f8  48 8b 40 10 | 90", RBP - 8 + 0x10_0010, 8),
        (
            "-O0 array",
            "8b 45 fc  48 98  48 c1 e0 03  48 01 f8  8b 00 | 90",
            (RBP - 4 + 0x10_0000) * 8 + RDI,
            4,
        ),
        (
            "global's address in the loaded register",
            "48 8d 05 00 01 00 00  48 8b 04 d0 | 90",
            IP - 4 + 0x100 + 24,
            8,
        ),
        ("store before a fence", "48 89 47 18  f0 83 44 24 c0 00 | 90", RDI + 0x18, 8),
        ("store before mfence", "89 07  0f ae f0 | 90", RDI, 4),
        ("fused compare and branch", "48 39 17  74 10 | 90", RDI, 8),
        ("fused spin loop", "| 48 39 17  75 fb", RDI, 8),
        ("load before a retry loop", "48 8b 07 | 48 8d 50 01  f0 48 0f b1 17  75 f5", RDI, 8),
        ("an arm that the other jumps back past", "f0 ff 07 | c3  ff c1  eb fb", RDI, 4),
        ("an arm above its loop's top", "f0 ff 07 | 85 c9  75 f9  ff c1  eb f8", RDI, 4),
    ];
    for (name, hex, address, size) in cases {
        let (operand, found) = resolve(hex, Interrupt);
        assert_eq!(operand.resolution, Resolution::ADDRESS, "{name}");
        assert_eq!((found, operand.size), (address, size), "{name}");
    }
}

#[test]
fn effects_and_instruction_start() {
    let operand = |hex| resolve(hex, Interrupt).0;
    assert_eq!(operand("48 8b 0f | 90").effects, Effects::new(true, false, Locking::Plain));
    assert_eq!(operand("48 89 0f | 90").effects, Effects::new(false, true, Locking::Plain));
    assert_eq!(operand("f0 48 0f c1 0f | 90").effects, Effects::new(true, true, Locking::Atomic));
    assert_eq!(operand("f0 0f b1 17 | 90").effects, Effects::new(true, true, Locking::Atomic));
    assert_eq!(operand("48 89 47 18  0f ae f0 | 90").instruction, -7);
}

#[test]
fn what_cannot_be_known_is_not_made_up() {
    let cases = [
        ("lea", "48 8d 47 08 | 90", Resolution::NO_ACCESS),
        ("long nop", "0f 1f 40 00 | 90", Resolution::NO_ACCESS),
        ("after a call", "ff 17 | 90", Resolution::NO_ACCESS),
        ("top of a loop", "48 8b 0f | 48 ff c9  75 fb", Resolution::NO_ACCESS),
        ("top of an inner loop", "8b 0f | ff c9  75 fc  eb f8", Resolution::NO_ACCESS),
        ("top of a loop with a return", "8b 0f | ff c9  75 01  c3  eb f9", Resolution::NO_ACCESS),
        ("top of a loop with a switch", "8b 0f | ff e1  ff c9  eb fa", Resolution::NO_ACCESS),
        ("inside rep stos", "48 8b 0f | f3 aa", Resolution::UNSTALLED),
        ("amid a loop with an access", "f0 ff 07  ff c1 | ff c9  75 f7", Resolution::UNSTALLED),
        ("inside that", "f0 ff 07  ff c1 | ff c9  75 fa  eb f5", Resolution::UNSTALLED),
        ("at its top, as in QEMU", "90 | f0 ff 07  ff c9  75 f9", Resolution::NO_ACCESS),
        ("amid a loop in registers", "8b 0f  ff c1 | ff c9  75 fa  89 0f", Resolution::NO_ACCESS),
        ("base from before a call", "48 89 f8  ff d1  8b 40 04 | 90", Resolution::UNRESOLVED),
        ("slot stored to since", "48 8b 45 f8  48 89 55 f8  8b 00 | 90", Resolution::UNRESOLVED),
        ("list walk", "48 89 f8  48 8b 40 08 | 48 85 c0  75 f7", Resolution::CHASE),
    ];
    for (name, hex, resolution) in cases {
        assert_eq!(resolve(hex, Interrupt).0.resolution, resolution, "{name}");
    }
}

#[test]
fn apx_is_never_taken_for_the_older_instruction_within_it() {
    for (name, hex) in [
        ("lock add [r23+8], 1", "f0 d5 18 83 47 08 01 | 90"),
        ("mov ecx, [r23]", "d5 10 8b 0f | 90"),
        ("add r17, rax, [rdi]", "62 f4 f4 10 03 07 | 90"),
        ("vmovups [r16], ymm0", "62 f9 7c 28 11 00 | 90"),
        ("fused compare and branch", "d5 18 39 17  74 10 | 90"),
        ("store before a fence", "89 07  d5 10 89 07  0f ae f0 | 90"),
    ] {
        assert_eq!(resolve(hex, Interrupt).0.resolution, Resolution::UNDECODABLE, "{name}");
    }
    // mov rax, r23; mov eax, [rax + 4]
    let replayed = resolve("d5 48 89 f8  8b 40 04 | 90", Interrupt).0;
    assert_eq!(replayed.resolution, Resolution::UNRESOLVED);
    assert_eq!(resolve("d5 10 8b 0f  89 d5  8b 0f | 90", Interrupt).1, RDI);
    // A watchpoint has the word already, and needs only to know what was done to it.
    let hit = resolve("f0 d5 18 83 47 08 01 | 90", Trap).0;
    assert_eq!((hit.size, hit.effects), (8, Effects::new(true, true, Locking::Atomic)));
}

#[test]
fn a_trap_always_means_the_instruction_before() {
    assert_eq!(resolve("48 8b 0f | 48 ff c9  75 fb", Trap).1, RDI);
}

#[test]
fn a_load_whose_result_is_overwritten_only_probes() {
    for (name, hex, probes) in [
        ("Go's nil check, before a bounds check", "84 00 | 48 83 fb 02  73 10", true),
        ("a check before a call", "85 07 | 48 89 f8  ff d1", true),
        ("a load into a register that is replaced", "8b 07 | 48 89 d1  b8 01 00 00 00", true),
        ("a test that decides a branch", "84 00 | 48 89 d1  74 10", false),
        ("a test that decides a move", "84 00 | 48 0f 44 ca  48 83 fb 02", false),
        ("a load that is added to", "8b 07 | 83 c0 01", false),
        ("a load of which one byte is replaced", "8b 07 | b0 01  c3", false),
        ("a load that is returned", "8b 07 | c3", false),
    ] {
        assert_eq!(resolve(hex, Trap).0.effects.probes(), probes, "{name}");
    }
}

#[test]
fn straight_code_ends_at_a_call_or_a_loop() {
    let straight = |hex| resolve(hex, Trap).0.straight_bytes;
    assert_eq!(straight("8b 07 | 74 02  89 06  89 02  ff d1  89 01"), 6);
    assert_eq!(straight("8b 07 | ff c9  75 fc  89 06"), 2);
    assert_eq!(straight("8b 07 | c3"), 0);
    // It goes on past a spin on the same lock.
    assert_eq!(straight("87 07 | 74 04  8b 07  75 fc  89 06  c3"), 8);
}

#[test]
fn a_loop_sweeps_if_only_a_fixed_step_moves_its_address() {
    for (name, hex, sweeps) in [
        ("a pointer that advances", "48 ff 07 | 48 83 c7 40  48 39 f7  75 f4", true),
        ("an index that advances by a register", "48 ff 04 d7 | 48 01 ca  48 39 f2  75 f4", true),
        ("a page at a time", "48 ff 07 | 48 81 c7 00 10 00 00  75 f4", false),
        ("a hashed index", "48 ff 04 d7 | 48 0f af d1  75 f6", false),
        ("one address", "48 ff 07 | ff c9  75 f9", false),
    ] {
        assert_eq!(resolve(hex, Trap).0.effects.sweeps(), sweeps, "{name}");
    }
}

#[test]
fn a_small_function_shows_where_its_return_address_is() {
    let frame = |code: &[u8]| {
        let epilogue = recipes(&X86_64, &unknown(&[], code, 0xcc, Interrupt))[0].epilogue;
        (epilogue.by == ReturnAddress::ON_STACK).then(|| {
            assert_eq!(epilogue.offset + 8, epilogue.frame_bytes);
            epilogue.frame_bytes
        })
    };
    // jmp over a call; add rsp, 0x48; pop rbx; ret
    assert_eq!(frame(&[0xeb, 2, 0xff, 0xd0, 0x48, 0x83, 0xc4, 0x48, 0x5b, 0xc3]), Some(0x58));
    // jne to a call that reports a failure; pop rbx; ret
    assert_eq!(frame(&[0x75, 2, 0x5b, 0xc3, 0xff, 0xd0]), Some(16));
    // A call, a loop and `leave` each hide it.
    let hidden = [&[0xff, 0xd0, 0xc3][..], &[0x90, 0x75, 0xfd, 0xc3], &[0xc9, 0xc3]];
    assert_eq!(hidden.map(frame), [None; 3]);
}

#[test]
fn a_jump_into_the_middle_of_a_block_has_made_no_access() {
    let entered = |hex, cause, rax| {
        let mut values = Values::zeroed();
        values.set(Slot(10), rax);
        // The third entry of a table at 0x5000 is the sampled address.
        let read = |address, _| Some(if address == 0x5010 { IP } else { 0 });
        recipes(&X86_64, &code(hex, cause))[0].entry.resolution(IP, &values, 15, read)
    };
    // add rdx, [rsi]; imul rdx, rsi
    let (through_register, through_table) =
        ("ff e0  48 03 16 | 48 0f af d6", "ff 24 c5 00 50 00 00  48 03 16 | 48 0f af d6");
    // nop; mov rsi, rdi; mov rsi, [rsi + 8]
    let replayed = "90  48 89 fe  48 8b 76 08 | 90";
    for (name, hex, rax, resolution) in [
        ("past the access", through_register, IP, Some(Resolution::NO_ACCESS)),
        ("to the access", through_register, IP - 3, None),
        ("past the access, by a table", through_table, 2, Some(Resolution::NO_ACCESS)),
        ("elsewhere, by a table", through_table, 1, None),
        ("past what set its register", replayed, IP - 4, Some(Resolution::UNRESOLVED)),
        ("to what set its register", replayed, IP - 7, None),
        ("to the top of a loop that has gone round", "| 48 39 17  75 fb", IP, None),
    ] {
        assert_eq!(entered(hex, Interrupt, rax), resolution, "{name}");
    }
    assert_eq!(entered(through_register, Trap, IP), None);
}
