//! Answers the BPF program's requests for recipes.

use anyhow::Result;
use aya::maps::{HashMap, MapData};
use c2c_ebpf::recipe::{OperandInfo, Recipe, UnknownCode};
use rustc_hash::FxHashMap;

use super::batched::BatchedMap;
use super::bpf::{Bpf, Capacity, Plain};
use super::decode;

/// The map of requests for recipes, the map of answers, and a note of which answers it holds.
pub struct RecipeMaps {
    unknown: BatchedMap<u64, UnknownCode>,
    recipes: HashMap<MapData, u64, Plain<Recipe>>,
    known: FxHashMap<u64, OperandInfo>,
    capacity: usize,
}

impl RecipeMaps {
    pub fn new(bpf: &mut Bpf, capacity: Capacity) -> Result<Self> {
        Ok(Self {
            unknown: BatchedMap::new(bpf, "UNKNOWN")?,
            recipes: bpf.map("RECIPES")?.try_into()?,
            known: FxHashMap::default(),
            capacity: capacity.recipes as usize,
        })
    }

    /// Makes recipes for all the code that the programs have asked about. Returns how many requests
    /// were new.
    pub fn learn(&mut self) -> Result<usize> {
        let mut requests = Vec::new();
        self.unknown.drain(|key, code| requests.push((key, code)))?;
        requests.retain(|(key, _)| !self.known.contains_key(key));
        let mut answers = Vec::new();
        for (key, code) in &requests {
            // The first recipe announces the others, so it goes in last.
            let recipes = decode::recipes(c2c_isa::NATIVE, code).into_iter().enumerate().rev();
            answers.extend(recipes.map(|(choice, it)| (key.wrapping_add(choice as u64), it)));
        }
        if self.known.len() + answers.len() > self.capacity {
            // Those that still matter are asked for again at once.
            for (key, _) in self.known.drain() {
                self.recipes.remove(&key)?;
            }
        }
        for (key, recipe) in answers.into_iter().take(self.capacity) {
            self.recipes.insert(key, Plain(recipe), 0)?;
            self.known.insert(key, recipe.operand);
        }
        Ok(requests.len())
    }

    /// Returns what the instruction of an early sample turned out to be, given its recipe's key.
    pub fn operand(&self, key: u64) -> Option<OperandInfo> {
        self.known.get(&key).copied()
    }
}
