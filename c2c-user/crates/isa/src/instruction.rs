//! The intermediate representation. It keeps only what is needed to follow addresses and control
//! flow.

use c2c_model::AccessKind;

/// One machine instruction, described in the same terms for every architecture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IrInsn {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    pub operation: Operation,
    /// Its explicit memory operand. x86's pushes, pops and block operations have none.
    pub memory: Option<MemoryOperand>,
    /// Every general register that it may change, in whole or in part.
    pub writes: RegisterSet,
    /// Every general register whose value it may use, or may leave partly as it was.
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

    /// Returns the register and the address, if the instruction loads the address of a page near
    /// the code, as A64's `adrp` does.
    pub fn page(&self) -> Option<(Register, u64)> {
        let Operation::Assign { to, value: Expression::Page(distance) } = self.operation else {
            return None;
        };
        Some((to.register()?, (self.address & !(CODE_PAGE - 1)).wrapping_add_signed(distance)))
    }

    /// Returns the address of the memory operand, if that is a constant in this instruction or
    /// comes from one of the `earlier` ones, which ran just before it.
    pub fn fixed_address_after(&self, earlier: &[Self]) -> Option<u64> {
        let memory = self.memory?;
        memory.fixed_address().or_else(|| {
            let base = memory.base.register().filter(|_| memory.index == IrOperand::Constant(0))?;
            let (_, page) = earlier.iter().rfind(|it| it.writes.contains(base))?.page()?;
            Some(page.wrapping_add_signed(memory.displacement))
        })
    }

    /// Returns the size of the access, or of each element for a block operation.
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

/// Says which instruction runs next. A target is `None` if it comes from a register or from memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Next,
    Jump(Option<u64>),
    /// A conditional jump, to its target or else to the next instruction.
    Branch(u64),
    /// A call of a function or of the kernel.
    Call(Option<u64>),
    Return,
    /// A trap, or no valid instruction.
    Stop,
}

/// What an instruction does to data, for the instructions that matter to addresses and locks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// It computes a value in one of the ways that compilers use for addresses. A write to a
    /// register of under four bytes keeps the register's other bytes.
    Assign {
        to: IrOperand,
        value: Expression,
    },
    Push(IrOperand),
    Pop(IrOperand),
    /// These two move a pair of registers, each from or to one half of the memory operand.
    LoadPair([IrOperand; 2]),
    StorePair([IrOperand; 2]),
    /// It calls a function, under the calling convention.
    Call,
    /// It only sets flags. The CPU may fuse it with the branch that follows.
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
    /// It tells the CPU that its loop waits for another thread.
    Pause,
    /// It only fills space, between functions or before a loop.
    Padding,
    Other,
    /// It belongs to an extension that we can only step over. It may use or change any register.
    Undecodable,
    Invalid,
}

/// The page size by which A64 code addresses a global, whatever the size of the machine's pages.
pub const CODE_PAGE: u64 = 4096;

/// The value that an [`Operation::Assign`] computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expression {
    /// The operand, extended with zeros if it is narrower than its destination.
    Copy(IrOperand),
    SignExtend(IrOperand),
    /// The address of the instruction's memory operand.
    Address,
    /// The address at this distance from the start of the instruction's own [`CODE_PAGE`].
    Page(i64),
    Add(IrOperand, IrOperand),
    Subtract(IrOperand, IrOperand),
    /// A product with a constant, which includes a left shift.
    Multiply(IrOperand, i64),
    /// The first operand, plus the product of the other two.
    AddProduct(IrOperand, IrOperand, IrOperand),
    And(IrOperand, IrOperand),
    Or(IrOperand, IrOperand),
    /// One operand or the other, depending on a condition.
    Either(IrOperand, IrOperand),
}

/// A source or a destination of an instruction.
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
    /// This is `None` if only the address is used, as by a prefetch.
    pub access: Option<AccessKind>,
    pub atomicity: Atomicity,
}

/// Says how many low bits of an index count, and whether zeros or its sign fill the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extension {
    None,
    Zero(u8),
    Sign(u8),
}

/// The implicit base of a memory operand, which is added to its registers and displacement.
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
    /// Returns an operand for `base + displacement` that has no size and accesses nothing.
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

    /// Returns the address, if it lies at a fixed distance from the code.
    pub fn fixed_address(&self) -> Option<u64> {
        (self.anchor == Anchor::Code).then_some(self.displacement.cast_unsigned())
    }
}

/// A general register, by its number in DWARF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

/// A set of general registers.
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

/// Whether an access is atomic, and if so, whether it is of the kind that takes a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomicity {
    Plain,
    /// An atomic add or the like.
    Counts,
    /// A compare-and-swap, an exchange or a test-and-set, which is how a lock is taken.
    Acquires,
}
