use c2c_model::{Atomicity, Kind};

use super::registers::{RAX, RDI};
use crate::*;

const ADDRESS: u64 = 0x1000;

fn lift(code: &[u8]) -> Instruction {
    X86_64.lift(code, ADDRESS).next().unwrap()
}

#[test]
fn different_spellings_of_one_computation_have_one_form() {
    let rax = Operand::whole(RAX);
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
        base: Operand::whole(RDI),
        index: Operand::whole(RAX),
        scale: 4,
        displacement: -8,
        bytes: 4,
        access: Some(Kind::Rmw),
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
    let flows = [&[0x75, 2][..], &[0xeb, 2], &[0xff, 0xe0], &[0x0f, 0x05], &[0xc3], &[0x06]]
        .map(|it| lift(it).flow);
    let target = ADDRESS + 4;
    assert_eq!(
        flows,
        [
            Flow::Branch(target),
            Flow::Jump(Some(target)),
            Flow::Jump(None),
            Flow::Call(None),
            Flow::Return,
            Flow::Stop
        ]
    );
}
