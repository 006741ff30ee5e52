mod objdump;

use c2c_model::AccessKind;

use crate::*;

const ADDRESS: u64 = 0x41_2340;
/// GCC's `__aarch64_ldadd8_relax`, with whatever follows it.
const HELPER: [u32; 13] = [
    0xd503245f, 0x90000010, 0x39400210, 0x34000070, 0xf8200020, 0xd65f03c0, 0xaa0003f0, 0xc85f7c20,
    0x8b100011, 0xc80f7c31, 0x35ffffaf, 0xd65f03c0, 0xd503201f,
];

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn lift(word: u32) -> IrInsn {
    A64.lift(&bytes(&[word]), ADDRESS).next().unwrap()
}

#[test]
fn a_helper_stands_for_its_atomic_instruction() {
    let (call, helper) = (lift(0x94000100), bytes(&HELPER));
    for callee in [&helper[..24], &helper[4..28]] {
        let atomic = A64.outlined_atomic(&call, callee).unwrap();
        let memory = atomic.memory.unwrap();
        assert_eq!((atomic.address, atomic.flow), (ADDRESS, Flow::Next));
        assert_eq!((memory.base, memory.bytes), (IrOperand::whole(Register(1)), 8));
        assert_eq!(atomic.operation, Operation::FetchAdd(IrOperand::whole(Register(0))));
        assert!(atomic.writes.contains(Register(30)) && !atomic.writes.contains(Register(1)));
    }
    assert_eq!(A64.outlined_atomic(&call, &helper[8..]), None);
    assert_eq!(A64.outlined_atomic(&lift(0x14000100), &helper), None, "a jump does not come back");

    let progress = [1, 4, 5, 7, 8, 11, 12].map(|index| A64.within_helper(&helper, 4 * index));
    let [before, after] = [HelperProgress::Before, HelperProgress::After].map(Some);
    assert_eq!(progress, [before, before, after, before, after, after, None]);
}

#[test]
fn scalable_vectors_are_accesses_without_an_address() {
    // ld1b {z0.b}, p0/z, [x1]; st1b {z0.b}, p0, [x0]; cntb x7
    let [load, store, count] = [0xa400a020, 0xe400e000, 0x0420e3e7].map(lift);
    let access = |it: IrInsn| it.memory.map(|memory| (memory.access, memory.base));
    assert_eq!(access(load), Some((Some(AccessKind::Load), IrOperand::Unknown)));
    assert_eq!(access(store), Some((Some(AccessKind::Store), IrOperand::Unknown)));
    assert_eq!((access(count), Vec::from_iter(count.writes.iter())), (None, vec![Register(7)]));
}

#[test]
fn text_gives_whole_addresses() {
    let text = |word| A64.disassemble(&bytes(&[word]), ADDRESS);
    assert_eq!(text(0x94000100), "bl     0x412740");
    assert_eq!(text(0x34000070), "cbz    w16, 0x41234c");
    assert_eq!(text(0xb0000010), "adrp   x16, 0x413000");
    assert_eq!(text(0xf8200020), "ldadd  x0, x0, [x1]");
    assert_eq!(text(0xa400a020), ".inst  0xa400a020");
}

#[test]
fn code_starts_after_what_could_not_be_read() {
    // The load's first two bytes are zeros too.
    let code = bytes(&[HELPER[0], 0, 0xf9400000, HELPER[1], HELPER[2]]);
    assert_eq!([16, 8, 4].map(|position| A64.earliest_start(&code, position)), [8, 8, 0]);
}

#[test]
fn words_of_every_kind_are_lifted_and_written() {
    for word in (0..=u32::MAX).step_by(16_411) {
        let instruction = lift(word);
        assert_eq!(instruction.end(), ADDRESS + 4);
        assert!(!A64.disassemble(&word.to_le_bytes(), u64::MAX - 3).is_empty());
    }
}
