//! Adds to an instruction's name what only the code around it shows.

use c2c_model::{Author, CodeName};
use c2c_names_wire::Depth;
use c2c_symbols::BinaryRef;

use crate::flow::Dataflows;
use crate::primitive::{Primitive, primitive_at};
use crate::sum::add_result;

impl Dataflows {
    /// Names the instruction at an address. The name also says whether its function works like a
    /// lock or an atomic, and whether the result of an add is used.
    pub fn code_name(&mut self, binary: BinaryRef, address: u64, depth: Depth) -> CodeName {
        let mut name = binary.code_name(address, depth);
        let may_be_primitive = name.author == Author::User && depth == Depth::Everything;
        if may_be_primitive && let Some(primitive) = primitive_at(binary, address, self) {
            name.author = Author::Primitive;
            name.is_lock |= primitive == Primitive::Acquires;
        }
        let code = |address| binary.instruction(address);
        let add = code(address).zip(binary.elf.architecture());
        CodeName {
            sum: add.and_then(|(add, isa)| add_result(&add, code, isa.conventions())),
            ..name
        }
    }
}
