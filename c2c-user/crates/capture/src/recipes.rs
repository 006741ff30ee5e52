//! Answers the BPF program's requests for recipes.

use anyhow::Result;
use aya::maps::{HashMap, MapData};
use c2c_ebpf::recipe::{OperandInfo, Recipe, UnknownCode};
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
        let mut answers = Vec::new();
        for (key, code) in &requests {
            // The first tells of the others, so it goes in last.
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

    /// What an early sample's instruction turned out to be.
    pub fn operand(&self, key: u64) -> Option<OperandInfo> {
        self.known.get(&key).copied()
    }
}
