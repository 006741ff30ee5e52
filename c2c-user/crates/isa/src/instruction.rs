//! An instruction, as far as addresses are concerned.

use c2c_model::{AccessKind, Atomicity};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IrInsn {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    pub operation: Operation,
    /// The one that it names. x86's pushes, pops and block operations have none.
    pub memory: Option<MemoryOperand>,
    /// Every general register that it may change, in whole or in part.
    pub writes: RegisterSet,
    /// Every one whose value it may use, or may leave partly as it was.
    pub reads: RegisterSet,
    pub flags: Flags,
    pub advance: Option<Advance>,
}

/// A pointer that an instruction moves in passing, as a push or a post-indexed load does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Advance {
    pub register: Register,
    pub bytes: i32,
}

impl IrInsn {
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }

    pub fn is_valid(&self) -> bool {
        self.operation != Operation::Invalid
    }

    /// The address that it puts in a register, if that is a page near the code.
    pub fn page(&self) -> Option<(Register, u64)> {
        let Operation::Assign { to, value: Expression::Page(distance) } = self.operation else {
            return None;
        };
        Some((to.register()?, (self.address & !(CODE_PAGE - 1)).wrapping_add_signed(distance)))
    }

    /// The address of its memory operand, if that is fixed by itself or by the instructions that
    /// ran just before it.
    pub fn fixed_address_after(&self, earlier: &[Self]) -> Option<u64> {
        let memory = self.memory?;
        memory.fixed_address().or_else(|| {
            let base = memory.base.register().filter(|_| memory.index == IrOperand::Constant(0))?;
            let (_, page) = earlier.iter().rfind(|it| it.writes.contains(base))?.page()?;
            Some(page.wrapping_add_signed(memory.displacement))
        })
    }

    /// The size of what it accesses, or of each element for a block operation.
    pub fn accessed_bytes(&self) -> Option<u8> {
        let bytes = match self.operation {
            Operation::Block { element_bytes, .. } => element_bytes,
            _ => self.memory?.bytes,
        };
        bytes.try_into().ok().filter(|bytes| *bytes > 0)
    }
}

/// What an instruction does with the condition flags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flags {
    Reads,
    /// It sets them all, and reads none.
    Replaces,
    Other,
}

/// What runs next. A target is unset if it comes from a register or from memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Next,
    Jump(Option<u64>),
    /// To its target, or else to the next instruction.
    Branch(u64),
    /// Of a function or of the kernel.
    Call(Option<u64>),
    Return,
    /// A trap, or no valid instruction.
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// One of those that compilers work out addresses with. A register narrower than four bytes
    /// keeps its other bytes.
    Assign {
        to: IrOperand,
        value: Expression,
    },
    Push(IrOperand),
    Pop(IrOperand),
    /// Of two registers, each from or to one half of the memory operand.
    LoadPair([IrOperand; 2]),
    StorePair([IrOperand; 2]),
    /// Of a function, under the calling conventions.
    Call,
    /// It only sets flags, and the CPU may fuse it with the branch that follows.
    Compare,
    CompareAndSwap,
    /// These two leave what was in memory in the operand.
    Exchange(IrOperand),
    FetchAdd(IrOperand),
    /// The two halves of an atomic operation. The store fails if anything came between them.
    LoadExclusive,
    StoreExclusive,
    /// It waits for earlier stores.
    Fence,
    /// It copies, fills or compares memory, through registers that it advances.
    Block {
        destination: Register,
        element_bytes: usize,
        repeats: bool,
    },
    /// It tells the CPU that its loop waits for another.
    Pause,
    /// What compilers put between functions and before loops.
    Padding,
    Other,
    /// Of an extension that we can only step over. It may use or change any register.
    Undecodable,
    Invalid,
}

/// What A64 reaches a global by, whatever the size of the machine's pages.
pub const CODE_PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expression {
    /// Extended with zeros, if it is narrower than where it goes.
    Copy(IrOperand),
    SignExtend(IrOperand),
    /// That of the instruction's memory operand.
    Address,
    /// So far from the start of the instruction's own [`CODE_PAGE`].
    Page(i64),
    Add(IrOperand, IrOperand),
    Subtract(IrOperand, IrOperand),
    /// A left shift is one too.
    Multiply(IrOperand, i64),
    /// The first, plus the product of the others.
    AddProduct(IrOperand, IrOperand, IrOperand),
    And(IrOperand, IrOperand),
    Or(IrOperand, IrOperand),
    /// One or the other, by a condition.
    Either(IrOperand, IrOperand),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IrOperand {
    /// The low bytes of a general register.
    Register {
        register: Register,
        bytes: u8,
    },
    Constant(i64),
    /// The instruction's memory operand.
    Memory,
    /// Any other kind, such as a vector register.
    Unknown,
}

impl IrOperand {
    pub fn whole(register: Register) -> Self {
        Self::Register { register, bytes: 8 }
    }

    pub fn register(self) -> Option<Register> {
        match self {
            Self::Register { register, .. } => Some(register),
            _ => None,
        }
    }
}

/// The memory at `anchor + base + index * scale + displacement`. A missing term is a constant zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryOperand {
    pub anchor: Anchor,
    pub base: IrOperand,
    pub index: IrOperand,
    pub extension: Extension,
    pub scale: i64,
    pub displacement: i64,
    pub bytes: usize,
    /// Unset if only the address is used, as by a prefetch.
    pub access: Option<AccessKind>,
    pub atomicity: Atomicity,
}

/// How many low bits of an index count, and what fills the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extension {
    None,
    Zero(u8),
    Sign(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Anchor {
    Zero,
    /// Where the code is loaded. The displacement is then an address like the instruction's own.
    Code,
    /// The thread's local storage.
    Thread,
    /// The kernel's data for this CPU.
    Cpu,
}

impl MemoryOperand {
    /// An address alone.
    pub fn at(base: IrOperand, displacement: i64) -> Self {
        Self {
            anchor: Anchor::Zero,
            base,
            index: IrOperand::Constant(0),
            extension: Extension::None,
            scale: 1,
            displacement,
            bytes: 0,
            access: None,
            atomicity: Atomicity::Plain,
        }
    }

    /// If it lies at a fixed distance from the code.
    pub fn fixed_address(&self) -> Option<u64> {
        (self.anchor == Anchor::Code).then_some(self.displacement.cast_unsigned())
    }
}

/// A general register, by its number in DWARF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RegisterSet(u32);

impl RegisterSet {
    pub fn contains(self, register: Register) -> bool {
        self.0.checked_shr(register.0.into()).is_some_and(|bits| bits & 1 == 1)
    }

    pub fn iter(self) -> impl Iterator<Item = Register> {
        (0..u32::BITS as u8).map(Register).filter(move |register| self.contains(*register))
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        Self(registers.into_iter().fold(0, |set, register| set | 1 << register.0))
    }
}
