//! Gives types to registers and loaded values, from the debug information of a function.

use std::cell::RefCell;
use std::iter::repeat;

use c2c_dwarf::{Die, LocationBase, PointerName, Type, TypeShape, VarLocation, Variable};
use c2c_isa::{Conventions, Flow, IrInsn};
use c2c_model::{Argument, Language};
use c2c_symbols::{BinaryRef, ElfBinary};
use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::state::MachineState;
use super::value::{Base, Linear, Pointer, Symbolic};

const MAX_LIVE_ENTRIES: usize = 10_000_000;

/// The type that a pointer leads to, and the user's name for that pointer.
type PointerTarget = Option<(Type, Option<PointerName>)>;

/// The variables of one function, and where each is kept at each instruction.
pub struct FunctionInfo {
    pub is_go: bool,
    has_types: bool,
    binary: BinaryRef,
    entry: u64,
    variables: Vec<Variable>,
    /// If this is a closure with one captured reference, this has where it is passed and what it
    /// points to.
    captured: Option<(Argument, Pointer)>,
    /// For each instruction, this has the indexes of the `variables` that are live there.
    live: Vec<Vec<u32>>,
    targets: RefCell<FxHashMap<(Type, i64), PointerTarget>>,
}

impl FunctionInfo {
    /// Reads a function's variables. If `function` is `None`, no debug information is read.
    pub fn new(binary: BinaryRef, function: Option<Die>, graph: &Graph) -> Self {
        let variables = function.map(Die::variables).unwrap_or_default();
        let mut live = vec![Vec::new(); graph.instructions.len()];
        let numbered = variables.iter().zip(0..);
        let pairs = numbered.flat_map(|(it, index)| graph.within(&it.code).zip(repeat(index)));
        pairs.take(MAX_LIVE_ENTRIES).for_each(|(at, index)| live[at].push(index));
        Self {
            is_go: is_go(binary, function),
            has_types: function.is_some(),
            binary,
            entry: graph.entry,
            variables,
            captured: function.and_then(|function| captured(binary, function)),
            live,
            targets: RefCell::default(),
        }
    }

    pub fn on_entry(&self, conventions: &Conventions) -> MachineState {
        let mut state = MachineState::on_entry(conventions);
        for variable in &self.variables {
            if let VarLocation::EntryValue(register, offset) = variable.location {
                state.learn(register, self.held_by(variable, offset));
            }
        }
        state
    }

    /// Adds what the variables in registers say about those registers.
    pub fn apply(&self, state: &mut MachineState, at: usize) {
        for variable in self.live(at) {
            match variable.location {
                VarLocation::Value(register, offset) => {
                    state.learn(register, self.held_by(variable, offset));
                }
                VarLocation::Memory(LocationBase::Register(register), offset) => {
                    let is_whole = variable.bytes.end == i64::MAX;
                    let value =
                        state.numbered(register).filter(|it| is_whole && it.base == Base::Zero);
                    let pointer = pointer_to(variable, offset.wrapping_neg());
                    value.into_iter().for_each(|value| value.learn([pointer]));
                }
                _ => {}
            }
        }
    }

    /// Returns what a register points to, if a variable's value is the register's plus `offset`.
    fn held_by(&self, variable: &Variable, offset: i64) -> Option<Pointer> {
        let name = variable.name.map(PointerName::Local);
        let pointer = self.loaded(variable.ty, variable.bytes.start, name)?;
        Some(Pointer { at: Linear::exactly(offset.wrapping_neg()), ..pointer })
    }

    /// Returns the objects that an address is known to lie in, this function's own variables
    /// included.
    pub fn objects(&self, state: &MachineState, at: usize, address: &Symbolic) -> Vec<Pointer> {
        address.pointers.iter().copied().chain(self.locals(state, at, address)).collect()
    }

    fn locals(&self, state: &MachineState, at: usize, address: &Symbolic) -> Vec<Pointer> {
        let around = self.live(at).filter(|_| address.base != Base::Zero).filter_map(|variable| {
            let VarLocation::Memory(from, offset) = variable.location else { return None };
            let (base, start) = state.slot_from(from, offset)?;
            let offset = address.at.offset.checked_sub(start)?.checked_add(variable.bytes.start)?;
            let is_inside = base == address.base && variable.bytes.contains(&offset);
            let at = Linear { offset, ..address.at };
            (is_inside && offset < variable.ty.size()?)
                .then_some(Pointer { at, ..pointer_to(variable, 0) })
        });
        around.collect()
    }

    /// Returns the value that an 8-byte load from an address gives.
    pub fn load(&self, state: &MachineState, at: usize, address: &Symbolic) -> Symbolic {
        let fixed = address.as_number().filter(|at| at.stride != 1);
        let in_table = fixed.and_then(|at| self.binary.table_entry(at.exact()?.cast_unsigned()));
        if let Some(target) = in_table {
            return Symbolic::constant(target.cast_signed());
        }
        let mut value = state.load(address);
        let objects = self.objects(state, at, address).into_iter();
        for object in objects.chain(fixed.and_then(|at| self.global(at))) {
            let Some((ty, offset)) = object.reduced() else { continue };
            value.learn(self.loaded(ty, offset, object.onward_name()));
        }
        for variable in self.live(at).filter(|variable| variable.bytes == (0..i64::MAX)) {
            value.learn(match variable.location {
                VarLocation::Indirect(from, slot, inner) => {
                    let slot =
                        state.slot_from(from, slot).filter(|it| Some(*it) == address.as_slot());
                    slot.map(|_| pointer_to(variable, inner.wrapping_neg()))
                }
                VarLocation::Captured(from, slot, inner) => {
                    let is_it = state.is_past(address, state.slot_from(from, slot), inner);
                    let name = variable.name.map(PointerName::Captured);
                    is_it.then_some(Pointer::exact(variable.ty, 0, name))
                }
                _ => None,
            });
        }
        let captured = self.captured.filter(|(at, _)| address.provenance.argument() == Some(*at));
        value.learn(captured.map(|(_, pointer)| pointer));
        value
    }

    /// Returns what a stored register points to, going by the variable in the slot that it is
    /// stored in. Unoptimised code saves a register there, and goes on using the register.
    pub fn pointers_in_slot(
        &self,
        state: &MachineState,
        at: usize,
        slot: &Symbolic,
    ) -> Vec<Pointer> {
        let locals = self.locals(state, at + 1, slot).into_iter().filter(|_| slot.at.stride == 0);
        locals.filter_map(|local| self.loaded(local.ty, local.at.offset, local.via)).collect()
    }

    /// Returns what is known of a call's result.
    pub fn returned(&self, call: &IrInsn) -> Symbolic {
        let mut value = Symbolic::UNKNOWN;
        let callee = self.has_types.then(|| callee(self.binary, call)).flatten();
        let result = callee.and_then(Die::ty).filter(|ty| {
            // Anything else may be returned in memory.
            let small = ty.is_in(Language::Rust) && (ty.size() == Some(8) || ty.is_named("&"));
            small || (!ty.is_record() && matches!(ty.shape(), TypeShape::Pointer(_)))
        });
        let pointer = result.and_then(|ty| self.loaded(ty, 0, None));
        value.learn(pointer.map(|it| Pointer { via: None, ..it }));
        value
    }

    fn global(&self, at: Linear) -> Option<Pointer> {
        self.has_types.then_some(())?;
        let mut symbols = self.binary.symbols().covering(at.offset.cast_unsigned());
        let start = symbols.find(|symbol| !symbol.is_code && symbol.size >= 8)?.address;
        let variable = self.binary.dwarf()?.variable_at(start, &[self.entry])?;
        let at = at.moved(start.cast_signed().wrapping_neg());
        Some(Pointer::new(variable.ty()?, at, variable.name().map(PointerName::Global)))
    }

    fn live(&self, at: usize) -> impl Iterator<Item = &Variable> {
        let indexes = self.live.get(at).into_iter().flatten();
        indexes.filter_map(|&index| self.variables.get(index as usize))
    }

    /// Returns the pointer that lies at an offset in a type. It has the name of the member that
    /// holds it, or else `name`.
    fn loaded(&self, ty: Type, offset: i64, name: Option<PointerName>) -> Option<Pointer> {
        let find = || ty.pointer_at(offset);
        let (ty, member) = (*self.targets.borrow_mut().entry((ty, offset)).or_insert_with(find))?;
        Some(Pointer::exact(ty, 0, member.or(name)))
    }
}

fn captured(binary: &ElfBinary, closure: Die) -> Option<(Argument, Pointer)> {
    let (name, ty) = closure.captured_atomic()?;
    let register = binary.elf.architecture()?.conventions().arguments.first()?.0;
    let pointer = Pointer::exact(ty, 0, Some(PointerName::Captured(name)));
    Some((Argument { register, offset: 0 }, pointer))
}

pub fn is_go(binary: &ElfBinary, function: Option<Die>) -> bool {
    function.map_or(binary.language() == Some(Language::Go), |it| it.is_in(Language::Go))
}

/// Returns the function that a call is known to reach.
pub fn callee(binary: &ElfBinary, call: &IrInsn) -> Option<Die> {
    let address = match call.flow {
        Flow::Call(Some(target)) => target,
        _ => binary.table_entry(call.memory?.fixed_address()?)?,
    };
    binary.function_at(address).ok()
}

fn pointer_to(variable: &Variable, offset: i64) -> Pointer {
    Pointer::exact(variable.ty, offset, variable.name.map(PointerName::Local))
}
