//! Builds the control-flow graph of a function.

use std::collections::BTreeSet;
use std::ops::Range;

use c2c_isa::{Flow, IrInsn, Operation};
use c2c_symbols::ElfBinary;
use rustc_hash::FxHashMap;

const MAX_INSTRUCTIONS: usize = 100_000;

/// A function's instructions, and the basic blocks that they form.
pub struct Graph {
    /// The instructions are sorted by address.
    pub instructions: Vec<IrInsn>,
    /// The blocks that can be reached. Each comes before its successors, except where a loop
    /// closes.
    pub blocks: Vec<Block>,
    /// The address at which the function starts.
    pub entry: u64,
}

/// A basic block, as indexes into the graph's instructions and into its blocks.
pub struct Block {
    pub instructions: Range<usize>,
    pub successors: Vec<usize>,
}

impl Graph {
    /// Decodes a function, which starts at the first of its ranges. `continues` says whether a call
    /// returns, and whether to follow a jump.
    pub fn new(
        binary: &ElfBinary,
        ranges: &[Range<u64>],
        continues: impl Fn(&IrInsn) -> bool,
    ) -> Option<Self> {
        let (isa, mut instructions) = (binary.elf.architecture()?, Vec::new());
        for range in ranges {
            // A snapshot keeps no part of a function that only an exception leads to.
            let Some(code) = binary.code_at(range.start) else { continue };
            let bytes = code.get(..usize::try_from(range.end - range.start).ok()?)?;
            let lifted = isa.lift(bytes, range.start).take(MAX_INSTRUCTIONS);
            instructions.extend(lifted.map(|it| binary.inlined(it)));
            if instructions.len() >= MAX_INSTRUCTIONS {
                return None;
            }
        }
        instructions.sort_by_key(|it| it.address);
        let mut graph = Self { instructions, blocks: Vec::new(), entry: ranges.first()?.start };
        let entry = graph.position(graph.entry)?;
        graph.blocks = graph.blocks(entry, &graph.successors(entry, continues));
        Some(graph)
    }

    pub fn position(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |it| it.address).ok()
    }

    pub fn within(&self, code: &Range<u64>) -> Range<usize> {
        let first_from = |address| self.instructions.partition_point(|it| it.address < address);
        first_from(code.start)..first_from(code.end)
    }

    fn successors(&self, entry: usize, continues: impl Fn(&IrInsn) -> bool) -> Vec<Vec<usize>> {
        let known = self.instructions.iter().map(|instruction| {
            let next = instruction.end();
            let successors = match instruction.flow {
                Flow::Jump(target) if continues(instruction) => [target, None],
                Flow::Branch(target) => [Some(target), Some(next)],
                Flow::Next => [Some(next), None],
                Flow::Call(_) if continues(instruction) => [Some(next), None],
                Flow::Call(_) | Flow::Jump(_) | Flow::Return | Flow::Stop => [None, None],
            };
            successors.into_iter().filter_map(|address| self.position(address?)).collect()
        });
        let mut successors: Vec<Vec<usize>> = known.collect();
        // A jump table may lead to any code that nothing else leads to, padding aside.
        let is_padding = |instruction: &IrInsn| instruction.operation == Operation::Padding;
        let mut led_to = BTreeSet::from([entry]);
        for (at, (instruction, next)) in self.instructions.iter().zip(&successors).enumerate() {
            if !is_padding(instruction) || led_to.contains(&at) {
                led_to.extend(next);
            }
        }
        let is_case = |at: &usize| !led_to.contains(at) && !is_padding(&self.instructions[*at]);
        let cases: Vec<usize> = (0..self.instructions.len()).filter(is_case).collect();
        let tables = self.instructions.iter().zip(&mut successors);
        let tables = tables.filter(|(jump, _)| {
            jump.flow == Flow::Jump(None) && jump.memory.and_then(|it| it.fixed_address()).is_none()
        });
        let max_tables = MAX_INSTRUCTIONS / (cases.len() + 1);
        tables.take(max_tables).for_each(|(_, next)| next.clone_from(&cases));
        successors
    }

    fn blocks(&self, entry: usize, successors: &[Vec<usize>]) -> Vec<Block> {
        let after = |at: usize| successors.get(at).map_or(&[][..], Vec::as_slice);
        let branches = |at: usize| after(at) != [at + 1];
        let targets = (0..successors.len()).filter(|&at| branches(at)).flat_map(after);
        let leaders: BTreeSet<usize> = targets.copied().chain([entry]).collect();
        let last_of = |first: usize| {
            (first..).find(|&at| branches(at) || leaders.contains(&(at + 1))).unwrap_or(first)
        };

        let (mut order, mut seen) = (Vec::new(), BTreeSet::from([entry]));
        let mut path = vec![(entry, after(last_of(entry)).iter())];
        while let Some((first, unvisited)) = path.last_mut() {
            match unvisited.find(|&&next| seen.insert(next)) {
                Some(&next) => path.push((next, after(last_of(next)).iter())),
                None => {
                    order.push(*first);
                    path.pop();
                }
            }
        }
        order.reverse();
        let rank: FxHashMap<usize, usize> = order.iter().copied().zip(0..).collect();
        let blocks = order.iter().map(|&first| {
            let last = last_of(first);
            let successors = after(last).iter().filter_map(|next| rank.get(next).copied());
            Block { instructions: first..last + 1, successors: successors.collect() }
        });
        blocks.collect()
    }
}
