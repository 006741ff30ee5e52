//! What the debug information says at each instruction of a function.

use std::cell::RefCell;

use c2c_dwarf::{Die, LocationBase, PointerName, Type, TypeShape, VarLocation, Variable};
use c2c_isa::{Conventions, Flow, IrInsn};
use c2c_model::{Argument, Language};
use c2c_symbols::ElfBinary;
use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::state::MachineState;
use super::value::{Base, Linear, Pointer, Symbolic};

const MAX_FACTS: usize = 10_000_000;

type PointerTarget = Option<(Type, Option<PointerName>)>;

pub struct FunctionInfo {
    pub is_go: bool,
    has_types: bool,
    binary: &'static ElfBinary,
    entry: u64,
    variables: Vec<Variable>,
    /// Where a closure is given its one captured reference, and what that leads to.
    captured: Option<(Argument, Pointer)>,
    /// For each instruction, indexes into `variables`.
    live: Vec<Vec<u32>>,
    targets: RefCell<FxHashMap<(Type, i64), PointerTarget>>,
}

impl FunctionInfo {
    /// Without `function`, no debug information is read.
    pub fn new(
        binary: &'static ElfBinary,
        function: Option<Die>,
        entry: u64,
        graph: &Graph,
    ) -> Self {
        let variables = function.map(Die::variables).unwrap_or_default();
        let mut live = vec![Vec::new(); graph.instructions.len()];
        let info = variables
            .iter()
            .zip(0..)
            .flat_map(|(variable, index)| graph.within(&variable.code).map(move |at| (at, index)));
        for (at, index) in info.take(MAX_FACTS) {
            live.get_mut(at).into_iter().for_each(|live| live.push(index));
        }
        Self {
            is_go: is_go(binary, function),
            has_types: function.is_some(),
            binary,
            entry,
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
                self.learn_value(&mut state, variable, register, offset);
            }
        }
        state
    }

    /// Adds what the variables in registers say about those registers.
    pub fn apply(&self, state: &mut MachineState, at: usize) {
        for variable in self.live(at) {
            match variable.location {
                VarLocation::Value(register, offset) => {
                    self.learn_value(state, variable, register, offset)
                }
                VarLocation::Memory(LocationBase::Register(register), offset)
                    if variable.bytes.end == i64::MAX =>
                {
                    if let Some(value) =
                        state.numbered(register).filter(|value| value.base == Base::Zero)
                    {
                        value.learn(Pointer::new(
                            variable.ty,
                            Linear::exactly(offset.wrapping_neg()),
                            variable.name.map(PointerName::Local),
                        ));
                    }
                }
                _ => {}
            }
        }
    }

    fn learn_value(
        &self,
        state: &mut MachineState,
        variable: &Variable,
        register: u16,
        offset: i64,
    ) {
        if let Some(((ty, member), value)) =
            self.target(variable.ty, variable.bytes.start).zip(state.numbered(register))
        {
            value.learn(Pointer::new(
                ty,
                Linear::exactly(offset.wrapping_neg()),
                member.or(variable.name.map(PointerName::Local)),
            ));
        }
    }

    /// The objects that an address is known to lie in, this function's own variables included.
    pub fn objects(&self, state: &MachineState, at: usize, address: &Symbolic) -> Vec<Pointer> {
        address.pointers.iter().copied().chain(self.locals(state, at, address)).collect()
    }

    fn locals(
        &self,
        state: &MachineState,
        at: usize,
        address: &Symbolic,
    ) -> impl Iterator<Item = Pointer> {
        self.live(at).filter(|_| address.base != Base::Zero).filter_map(|variable| {
            let VarLocation::Memory(holder, offset) = variable.location else { return None };
            let (base, start) = state.slot_from(holder, offset)?;
            let offset = address.at.offset.checked_sub(start)?.checked_add(variable.bytes.start)?;
            let inside = base == address.base
                && variable.bytes.contains(&offset)
                && offset < variable.ty.size()?;
            inside.then_some(Pointer::new(
                variable.ty,
                Linear { offset, ..address.at },
                variable.name.map(PointerName::Local),
            ))
        })
    }

    /// What an 8-byte load gives.
    pub fn load(&self, state: &MachineState, at: usize, address: &Symbolic) -> Symbolic {
        let mut value = state.load(address);
        let fixed = address.as_number().filter(|at| at.stride != 1);
        if let Some(target) =
            fixed.and_then(|at| self.binary.table_entry(at.exact()?.cast_unsigned()))
        {
            return Symbolic::constant(target.cast_signed());
        }
        for object in
            self.objects(state, at, address).into_iter().chain(fixed.and_then(|at| self.global(at)))
        {
            if let Some((ty, member)) =
                object.reduced().and_then(|(ty, offset)| self.target(ty, offset))
            {
                value.learn(Pointer::new(ty, Linear::exactly(0), member.or(object.onward_name())));
            }
        }
        for variable in self.live(at).filter(|variable| variable.bytes == (0..i64::MAX)) {
            let (offset, via) = match variable.location {
                VarLocation::Indirect(holder, slot, inner)
                    if state
                        .slot_from(holder, slot)
                        .is_some_and(|it| Some(it) == address.as_slot()) =>
                {
                    (inner.wrapping_neg(), variable.name.map(PointerName::Local))
                }
                VarLocation::Captured(holder, slot, inner)
                    if state.is_past(address, (holder, slot), inner) =>
                {
                    (0, variable.name.map(PointerName::Captured))
                }
                _ => continue,
            };
            value.learn(Pointer::new(variable.ty, Linear::exactly(offset), via));
        }
        let captured = self.captured.filter(|(at, _)| address.provenance.argument() == Some(*at));
        captured.into_iter().for_each(|(_, pointer)| value.learn(pointer));
        value
    }

    /// Unoptimised code copies a register to its variable's slot, and goes on using the register.
    pub fn learn_from_slot(
        &self,
        state: &MachineState,
        at: usize,
        address: &Symbolic,
        stored: &mut Symbolic,
    ) {
        for local in self.locals(state, at + 1, address).filter(|_| address.at.stride == 0) {
            if let Some((ty, member)) = self.target(local.ty, local.at.offset) {
                stored.learn(Pointer::new(ty, Linear::exactly(0), member.or(local.via)));
            }
        }
    }

    /// What a call returns.
    pub fn returned(&self, call: &IrInsn) -> Symbolic {
        let mut value = Symbolic::UNKNOWN;
        let callee = self.has_types.then(|| callee(self.binary, call)).flatten();
        let result = callee.and_then(Die::ty).filter(|ty| {
            // Anything else may be returned in memory.
            let small = ty.is_in(Language::Rust) && (ty.size() == Some(8) || ty.is_named("&"));
            small || (!ty.is_record() && matches!(ty.shape(), TypeShape::Pointer(_)))
        });
        if let Some((ty, _)) = result.and_then(|ty| self.target(ty, 0)) {
            value.learn(Pointer::new(ty, Linear::exactly(0), None));
        }
        value
    }

    fn global(&self, at: Linear) -> Option<Pointer> {
        self.has_types.then_some(())?;
        let symbol = self
            .binary
            .symbols()
            .covering(at.offset.cast_unsigned())
            .find(|symbol| !symbol.is_code && symbol.size >= 8)?;
        let variable = self.binary.dwarf()?.variable_at(symbol.address, &[self.entry])?;
        Some(Pointer::new(
            variable.ty()?,
            at.plus(Linear::exactly(symbol.address.cast_signed().wrapping_neg())),
            variable.name().map(PointerName::Global),
        ))
    }

    fn live(&self, at: usize) -> impl Iterator<Item = &Variable> {
        self.live
            .get(at)
            .into_iter()
            .flatten()
            .filter_map(|&index| self.variables.get(index as usize))
    }

    fn target(&self, ty: Type, offset: i64) -> PointerTarget {
        *self.targets.borrow_mut().entry((ty, offset)).or_insert_with(|| ty.pointer_at(offset))
    }
}

fn captured(binary: &ElfBinary, closure: Die) -> Option<(Argument, Pointer)> {
    let (name, ty) = closure.captured_atomic()?;
    let register = binary.elf.architecture()?.conventions().arguments.first()?.0;
    Some((
        Argument { register, offset: 0 },
        Pointer::new(ty, Linear::exactly(0), Some(PointerName::Captured(name))),
    ))
}

pub fn is_go(binary: &ElfBinary, function: Option<Die>) -> bool {
    function.map_or(binary.language() == Some(Language::Go), |it| it.is_in(Language::Go))
}

/// The function that a call is known to reach.
pub fn callee(binary: &ElfBinary, call: &IrInsn) -> Option<Die> {
    let address = match call.flow {
        Flow::Call(Some(target)) => target,
        _ => binary.table_entry(call.memory?.fixed_address()?)?,
    };
    binary.function_at(address).ok()
}
