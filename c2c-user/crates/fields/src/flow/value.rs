//! Defines the symbolic values that the dataflow analysis works with.

use c2c_dwarf::{PathStep, PointerName, Type};
use c2c_model::Argument;

/// A register seldom has more descriptions than this, even under deep inlining.
const MAX_POINTERS: usize = 12;
const LOWEST_ADDRESS: i64 = 4096;

/// A number of the form `offset + stride * n`, for some unknown `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Linear {
    pub offset: i64,
    pub stride: u64,
}

impl Linear {
    pub const ANY: Self = Self { offset: 0, stride: 1 };

    pub fn exactly(offset: i64) -> Self {
        Self { offset, stride: 0 }
    }

    pub fn exact(self) -> Option<i64> {
        (self.stride == 0).then_some(self.offset)
    }

    pub fn plus(self, other: Self) -> Self {
        Self { stride: gcd(self.stride, other.stride), ..self.moved(other.offset) }
    }

    pub fn moved(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    pub fn times(self, factor: i64) -> Self {
        let product =
            self.offset.checked_mul(factor).zip(self.stride.checked_mul(factor.unsigned_abs()));
        product.map_or(Self::ANY, |(offset, stride)| Self { offset, stride })
    }

    /// Joins two paths. A difference between them becomes a stride only in a loop, since two
    /// branches may have chosen two unrelated fields.
    fn meet(self, other: Self, edge: Edge) -> Option<Self> {
        let stride = gcd(gcd(self.stride, other.stride), self.offset.abs_diff(other.offset));
        (edge == Edge::Loop || self.offset == other.offset).then_some(Self { stride, ..self })
    }
}

fn gcd(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { gcd(other, one % other) }
}

/// Whether an edge of the control-flow graph goes forward or closes a loop.
#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Forward,
    Loop,
}

/// An address within an object of a known type.
#[derive(Clone, Copy, PartialEq)]
pub struct Pointer {
    pub ty: Type,
    pub at: Linear,
    /// If a branch chose between two fields, this is how far the other field is from this one.
    pub or: Option<i64>,
    pub via: Option<PointerName>,
}

impl Pointer {
    pub fn new(ty: Type, at: Linear, via: Option<PointerName>) -> Self {
        Self { ty, at, or: None, via }
    }

    /// Returns a pointer to an exact offset in an object.
    pub fn exact(ty: Type, offset: i64, via: Option<PointerName>) -> Self {
        Self::new(ty, Linear::exactly(offset), via)
    }

    pub fn is_indexed(self) -> bool {
        self.ty.is_repeated() || self.at.stride > 0
    }

    /// Returns the name for a pointer that is loaded through this one and has no name of its own.
    /// An array's name is weakened to a local's, since what one element points to is not the array.
    pub fn onward_name(self) -> Option<PointerName> {
        self.via.map(|via| if self.is_indexed() { PointerName::Local(via.name()) } else { via })
    }

    /// Returns a pointer to each of the two fields, if a branch chose between two.
    pub fn choices(self) -> Option<[Self; 2]> {
        let choice = |by| Self::new(self.ty, self.at.moved(by), self.via);
        Some([0, self.or?].map(choice))
    }

    fn meet(self, other: Self, edge: Edge) -> Option<Self> {
        let via = self.via.filter(|_| self.via == other.via);
        let apart = other.at.exact().zip(self.at.exact()).map(|(its, own)| its.wrapping_sub(own));
        match (self.or, other.or, self.at.meet(other.at, edge)) {
            (None, None, Some(at)) => Some(Self::new(self.ty, at, via)),
            (None, None, None) => Some(Self { or: Some(apart?), via, ..self }),
            _ => {
                let is_same = (self.at, self.or) == (other.at, other.or);
                let is_among = other.or.is_none() && (apart == Some(0) || apart == self.or);
                (is_same || is_among).then_some(Self { via, ..self })
            }
        }
    }

    /// Returns a type and one offset in it. That offset stands for all those that the stride
    /// allows, which differ only in an array's index. Returns `None` if they could be different
    /// fields.
    pub fn reduced(self) -> Option<(Type, i64)> {
        let Linear { offset, stride } = Some(self.at).filter(|_| self.or.is_none())?;
        let steps_by = |size: i64| stride.is_multiple_of(size.unsigned_abs());
        let single = self.ty.single();
        let size = single.size().filter(|&size| size > 0)?;
        // What follows a struct need not be another, unless it is known to be in an array.
        let offset = if self.ty.is_repeated() { offset.rem_euclid(size) } else { offset };
        if steps_by(size) && (0..size).contains(&offset) {
            return Some((single, offset));
        }
        // `b[i - 1]` starts from the end of whatever comes before `b`.
        let indexes = |step: &PathStep| match *step {
            PathStep::Element { index, size, count } => {
                steps_by(size) && count.is_none_or(|count| index < count - index)
            }
            PathStep::Member { .. } => false,
        };
        let leaves = || Some(single.leaves(offset..offset.checked_add(1)?));
        let in_array = || Some(leaves()?.first()?.path.iter().any(indexes));
        (offset >= 0 && (stride == 0 || in_array()?)).then_some((single, offset))
    }
}

/// What a symbolic value's offset counts from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    /// The value is a plain number, or an address as the linker gave it.
    Zero,
    /// The stack pointer before the call to this function.
    Frame,
    /// The stack pointer after the instruction at this address aligned it.
    Aligned(u64),
}

/// A multiple of the unknown number that one instruction gave. Unoptimised code multiplies an index
/// by adding it to a shifted copy of itself.
#[derive(Clone, Copy, PartialEq)]
pub struct Multiple {
    /// The instruction's position in its function.
    pub source: usize,
    pub factor: i64,
}

/// How a value follows from the function's arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Provenance {
    Unknown,
    Given(Argument),
    /// A call may have overwritten it, so no path through that call goes on to use it. Where such
    /// a path seems to join another, the call never returns.
    Dead,
}

impl Provenance {
    pub fn argument(self) -> Option<Argument> {
        if let Self::Given(argument) = self { Some(argument) } else { None }
    }

    fn moved(self, by: Linear) -> Self {
        let moved = self.argument().and_then(|argument| {
            Some(Argument { offset: argument.offset.checked_add(by.exact()?)?, ..argument })
        });
        moved.map_or(Self::Unknown, Self::Given)
    }

    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::Dead, either) | (either, Self::Dead) => either,
            _ if self == other => self,
            _ => Self::Unknown,
        }
    }
}

/// What is known of the value in a register or a stack slot. It can be a number, a place in the
/// frame, an argument and a typed pointer, all at once.
#[derive(Clone, PartialEq)]
pub struct Symbolic {
    pub provenance: Provenance,
    pub term: Option<Multiple>,
    pub base: Base,
    pub at: Linear,
    /// All of these hold at once, since the address of a field is also an address within its
    /// struct.
    pub pointers: Vec<Pointer>,
    /// Whether branches brought unrelated types here. The compiler may have merged the code that
    /// follows, and described the types of only one branch.
    pub ambiguous: bool,
}

impl Symbolic {
    pub const UNKNOWN: Self = Self::number(Linear::ANY);

    pub const fn number(at: Linear) -> Self {
        let (provenance, base) = (Provenance::Unknown, Base::Zero);
        Self { provenance, term: None, base, at, pointers: Vec::new(), ambiguous: false }
    }

    pub fn from(provenance: Provenance) -> Self {
        Self { provenance, ..Self::UNKNOWN }
    }

    pub fn constant(number: i64) -> Self {
        Self::number(Linear::exactly(number))
    }

    pub fn start_of(base: Base) -> Self {
        Self { base, ..Self::constant(0) }
    }

    pub fn as_number(&self) -> Option<Linear> {
        (self.base == Base::Zero && self.pointers.is_empty() && !self.ambiguous).then_some(self.at)
    }

    /// Returns the slot of this function's frame that the value points to.
    pub fn as_slot(&self) -> Option<(Base, i64)> {
        Some((self.base, self.at.exact().filter(|_| self.base != Base::Zero)?))
    }

    /// Records that the value is each of these pointers.
    pub fn learn(&mut self, pointers: impl IntoIterator<Item = Pointer>) {
        pointers.into_iter().for_each(|pointer| self.learn_one(pointer));
    }

    fn learn_one(&mut self, pointer: Pointer) {
        // After rewriting a loop, LLVM can describe a byte count as the pointer that it replaced.
        if self.base == Base::Zero && self.at.stride != 1 && self.at.offset < LOWEST_ADDRESS {
            return;
        }
        let place = |it: &Pointer| (it.ty, it.at, it.or);
        match self.pointers.iter_mut().find(|known| place(known) == place(&pointer)) {
            Some(known) => {
                known.via = known.via.or(pointer.via);
                known.ty = if known.ty.is_boxed() { known.ty } else { pointer.ty };
            }
            None if self.ambiguous => {}
            None => {
                // The newest pointer is dropped, since it is the innermost and the older ones
                // usually imply it.
                self.pointers.truncate(MAX_POINTERS - 1);
                self.pointers.push(pointer);
            }
        }
    }

    /// Returns the value's low bytes. Half of a pointer is no pointer, and fewer than four bytes
    /// say nothing of a number.
    pub fn narrowed(self, bytes: u8) -> Self {
        match bytes {
            8 => self,
            4 => Self::number(self.as_number().unwrap_or(Linear::ANY)),
            _ => Self::UNKNOWN,
        }
    }

    pub fn moved(mut self, by: Linear) -> Self {
        (self.at, self.provenance) = (self.at.plus(by), self.provenance.moved(by));
        self.term.take_if(|_| by != Linear::exactly(0));
        self.pointers.iter_mut().for_each(|pointer| pointer.at = pointer.at.plus(by));
        self
    }

    /// Adds `sign` times another value. Returns `None` unless both are multiples of one unknown
    /// number.
    pub fn plus_multiple(&self, other: &Self, sign: i64) -> Option<Self> {
        self.as_number().and(other.as_number())?;
        let (own, its) = self.term.zip(other.term).filter(|(own, its)| own.source == its.source)?;
        let factor = own.factor.checked_add(its.factor.checked_mul(sign)?)?;
        Some(Self { term: Some(Multiple { factor, ..own }), ..Self::UNKNOWN.times(factor) })
    }

    pub fn plus(self, other: Self) -> Self {
        if let Some(sum) = self.plus_multiple(&other, 1) {
            return sum;
        }
        match (self.as_number(), other.as_number()) {
            (_, Some(number)) => self.moved(number),
            (Some(number), _) => other.moved(number),
            _ => Self::UNKNOWN,
        }
    }

    pub fn times(&self, factor: i64) -> Self {
        if factor == 1 {
            return self.clone();
        }
        let scaled = |it: Multiple| Some(Multiple { factor: it.factor.checked_mul(factor)?, ..it });
        let number = self.as_number().unwrap_or(Linear::ANY).times(factor);
        Self { term: self.term.and_then(scaled), ..Self::number(number) }
    }

    /// Returns what holds whichever of two paths was taken.
    pub fn meet(&self, other: &Self, edge: Edge) -> Self {
        if self == other {
            return self.clone();
        }
        let mut met = match self.at.meet(other.at, edge).filter(|_| self.base == other.base) {
            Some(at) => Self { base: self.base, ..Self::number(at) },
            None => Self::UNKNOWN,
        };
        let unrelated = |one: &Self, other: &Self| {
            let mut structs = one.pointers.iter().filter(|it| it.ty.is_users()).peekable();
            structs.peek().is_some()
                && structs.all(|pointer| other.pointers.iter().all(|its| its.ty != pointer.ty))
        };
        met.provenance = self.provenance.meet(other.provenance);
        met.ambiguous = self.ambiguous
            || (edge == Edge::Forward
                && (other.ambiguous || (unrelated(self, other) && unrelated(other, self))));
        for pointer in &self.pointers {
            let alike = other.pointers.iter().filter(|its| its.ty == pointer.ty);
            let nearest = alike.min_by_key(|its| its.at.offset.abs_diff(pointer.at.offset));
            met.learn(nearest.and_then(|its| pointer.meet(*its, edge)));
        }
        met
    }
}

/// What is known of the memory at an address.
#[derive(Clone)]
pub struct AddressInfo {
    pub objects: Vec<Pointer>,
    /// The address as the linker saw it, if it is worked out from constants.
    pub address: Option<Linear>,
    pub argument: Option<Argument>,
    /// Whether it is in the function's own frame.
    pub is_local: bool,
    /// Whether its types are a library's own, which mean little to the user.
    pub in_library: bool,
}

impl AddressInfo {
    pub fn plus(&self, bytes: i64) -> Self {
        let mut moved = self.clone();
        moved.objects.iter_mut().for_each(|it| it.at = it.at.moved(bytes));
        moved.argument.iter_mut().for_each(|it| it.offset = it.offset.wrapping_add(bytes));
        Self { address: self.address.map(|at| at.moved(bytes)), ..moved }
    }
}
