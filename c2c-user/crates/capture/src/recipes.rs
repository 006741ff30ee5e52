//! Answers the BPF program's requests for recipes.

use anyhow::Result;
use aya::maps::{HashMap, MapData};
use c2c_ebpf::recipe::{Arrival, OperandInfo, Recipe, UnknownCode};
use rustc_hash::FxHashMap;

use super::batched::BatchedMap;
use super::bpf::{Bpf, Capacity, Plain};
use super::decode;

pub struct Recipes {
    unknown: BatchedMap<u64, UnknownCode>,
    recipes: HashMap<MapData, u64, Plain<Recipe>>,
    known: FxHashMap<u64, OperandInfo>,
    capacity: usize,
}

impl Recipes {
    pub fn new(bpf: &mut Bpf, capacity: Capacity) -> Result<Self> {
        Ok(Self {
            unknown: bpf.batched("UNKNOWN")?,
            recipes: bpf.map("RECIPES")?.try_into()?,
            known: FxHashMap::default(),
            capacity: capacity.recipes as usize,
        })
    }

    /// Returns how many were new.
    pub fn learn(&mut self) -> Result<usize> {
        let mut requests = Vec::new();
        self.unknown.drain(|key, code| requests.push((key, code)))?;
        requests.retain(|(key, _)| !self.known.contains_key(key));
        if self.known.len() + requests.len() > self.capacity {
            // Those that still matter are asked for again at once.
            for (key, _) in self.known.drain() {
                self.recipes.remove(&key)?;
            }
        }
        for (key, code) in &requests {
            let arrival = if code.arrival == Arrival::Trap as u32 {
                Arrival::Trap
            } else {
                Arrival::Interrupt
            };
            let recipe = decode::recipe(
                c2c_isa::NATIVE,
                bytemuck::bytes_of(&code.chunks),
                code.position as usize,
                arrival,
            );
            self.recipes.insert(key, Plain(recipe), 0)?;
            self.known.insert(*key, recipe.operand);
        }
        Ok(requests.len())
    }

    /// What an early sample's instruction turned out to be.
    pub fn operand(&self, key: u64) -> Option<OperandInfo> {
        self.known.get(&key).copied()
    }
}
