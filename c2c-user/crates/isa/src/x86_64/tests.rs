use crate::Atomicity;
use c2c_model::AccessKind;

use super::registers::{RAX, RDI};
use crate::*;

const ADDRESS: u64 = 0x1000;

fn lift(code: &[u8]) -> IrInsn {
    X86_64.lift(code, ADDRESS).next().unwrap()
}

#[test]
fn different_spellings_of_one_computation_have_one_form() {
    let rax = IrOperand::whole(RAX);
    let value = |code: &[u8]| match lift(code).operation {
        Operation::Assign { to, value } if to == rax => value,
        other => panic!("{other:?}"),
    };
    // add rax, rax; shl rax, 1; imul rax, rax, 2
    for code in [&[0x48, 0x01, 0xc0][..], &[0x48, 0xd1, 0xe0], &[0x48, 0x6b, 0xc0, 2]] {
        assert_eq!(value(code), Expression::Multiply(rax, 2));
    }
    // dec rax; add rax, -1
    assert_eq!(value(&[0x48, 0xff, 0xc8]), value(&[0x48, 0x83, 0xc0, 0xff]));
    // cdqe; movsxd rax, eax
    assert_eq!(value(&[0x48, 0x98]), value(&[0x48, 0x63, 0xc0]));
}

#[test]
fn a_memory_operand_has_its_address_size_and_effect() {
    // lock xadd [rdi + rax*4 - 8], ecx
    let expected = MemoryOperand {
        anchor: Anchor::Zero,
        base: IrOperand::whole(RDI),
        index: IrOperand::whole(RAX),
        extension: Extension::None,
        scale: 4,
        displacement: -8,
        bytes: 4,
        access: Some(AccessKind::Rmw),
        atomicity: Atomicity::Counts,
    };
    assert_eq!(lift(&[0xf0, 0x0f, 0xc1, 0x4c, 0x87, 0xf8]).memory, Some(expected));
    // prefetcht0 [rip + 0x100]
    let prefetch = lift(&[0x0f, 0x18, 0x0d, 0, 1, 0, 0]).memory.unwrap();
    assert_eq!((prefetch.fixed_address(), prefetch.access), (Some(ADDRESS + 0x107), None));
}

#[test]
fn a_write_to_any_part_of_a_register_is_a_write_to_it() {
    // mov ah, 1
    let instruction = lift(&[0xb4, 1]);
    assert_eq!(instruction.operation, Operation::Other);
    assert_eq!(Vec::from_iter(instruction.writes.iter()), [RAX]);
}

#[test]
fn flow_names_its_targets() {
    use Flow::*;
    let code = [&[0x75, 2][..], &[0xeb, 2], &[0xff, 0xe0], &[0x0f, 0x05], &[0xc3], &[0x06]];
    let (flows, target) = (code.map(|it| lift(it).flow), ADDRESS + 4);
    assert_eq!(flows, [Branch(target), Jump(Some(target)), Jump(None), Call(None), Return, Stop]);
}

/// The encodings are those of LLVM's assembler.
#[test]
fn apx_is_stepped_over_and_claims_no_register() {
    for code in [
        // lock add qword ptr [r23+8], 1
        "f0 d5 18 83 47 08 01",
        // lock xadd [r16+r17*4], ecx
        "f0 d5 b0 c1 0c 88",
        // mov r31, 0x1122334455667788
        "d5 19 bf 88 77 66 55 44 33 22 11",
        // mov word ptr [r20+0x1000], 7
        "66 d5 10 c7 84 24 00 10 00 00 07 00",
        // add r17, rax, [rdi]
        "62 f4 f4 10 03 07",
        // add ax, word ptr [rdi], 0x1234
        "62 f4 7d 18 81 07 34 12",
        // {nf} sub dword ptr [rdi+8], 0x12345
        "62 f4 7c 0c 81 6f 08 45 23 01 00",
        // ccmpe {dfv=} byte ptr [r18], 3
        "62 fc 04 04 80 3a 03",
        // ctestne {dfv=} qword ptr [rsi], 0x1000
        "62 f4 84 05 f7 06 00 10 00 00",
        // shld r16, [rdi], rax, 3
        "62 f4 fc 10 24 07 03",
        // push2 r16, r17
        "62 fc 7c 10 ff f1",
        // vmovups [r16], ymm0
        "62 f9 7c 28 11 00",
        // vpshufd zmm0, [rax+r24], 1
        "62 b1 79 48 70 04 00 01",
        // rorx r16, [rdi], 5
        "62 e3 ff 08 f0 07 05",
    ] {
        let code: Vec<u8> = code.split(' ').map(|it| u8::from_str_radix(it, 16).unwrap()).collect();
        let followed = [&code[..], &[0xc3]].concat();
        let [apx, next] = Vec::from_iter(X86_64.lift(&followed, ADDRESS))[..] else {
            panic!("{code:x?}")
        };
        assert_eq!((apx.operation, usize::from(apx.length)), (Operation::Undecodable, code.len()));
        assert!(apx.memory.is_none_or(|memory| memory.base == IrOperand::Unknown));
        assert_eq!((next.address, next.flow), (apx.end(), Flow::Return));
    }
}
