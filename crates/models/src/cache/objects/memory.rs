//! The objects in memory.

use rustc_hash::FxHashMap;
use slab::Slab;
use stacksim_core::{Chain, Time};

use crate::cache::{ObjectEviction, Pages};

#[derive(Clone, Copy)]
pub(super) struct Object {
    pub key: u64,
    pub bytes: u64,
    pub expires_at: Time,
    pub hits: u32,
    /// That of the request that brought it in.
    pub chain: Chain,
}

pub(super) struct Memory {
    policy: Box<dyn ObjectEviction>,
    overhead_bytes: u64,
    slots: FxHashMap<u64, u32>,
    /// Each with the policy's word.
    objects: Slab<(Object, u32)>,
    victims: Vec<Pages>,
    pub held_bytes: u64,
    pub evicted_bytes: u64,
}

impl Memory {
    pub fn new(policy: Box<dyn ObjectEviction>, overhead_bytes: u64) -> Self {
        let (slots, objects, victims) = Default::default();
        Self { policy, overhead_bytes, slots, objects, victims, held_bytes: 0, evicted_bytes: 0 }
    }

    #[inline]
    pub fn find(&mut self, key: u64) -> Option<(u32, &mut Object)> {
        let slot = *self.slots.get(&key)?;
        Some((slot, &mut self.objects[slot as usize].0))
    }

    #[inline]
    pub fn touch(&mut self, slot: u32) {
        self.policy.touch(self.objects[slot as usize].1, &|slot| self.objects[slot as usize].0.key);
    }

    pub fn remove(&mut self, key: u64) {
        if let Some(&slot) = self.slots.get(&key) {
            self.policy.remove(self.objects[slot as usize].1);
            self.release(slot as usize);
        }
    }

    pub fn keys(&self) -> Vec<u64> {
        self.objects.iter().map(|(_, (object, _))| object.key).collect()
    }

    fn release(&mut self, slot: usize) -> Object {
        let (object, _) = self.objects.remove(slot);
        self.slots.remove(&object.key);
        self.held_bytes -= object.bytes;
        object
    }

    /// Takes in an object that is not there. Adds those that go to `evicted`, and that one too if it finds no room.
    pub fn insert(&mut self, object: Object, evicted: &mut Vec<Object>) {
        let slot = self.objects.insert((object, 0));
        self.slots.insert(object.key, slot as u32);
        self.held_bytes += object.bytes;
        let key_of = &|slot: u32| self.objects[slot as usize].0.key;
        match self.policy.insert(slot as u32, object.bytes + self.overhead_bytes, key_of, &mut self.victims) {
            Some(word) => self.objects[slot].1 = word,
            None => evicted.push(self.release(slot)),
        }
        for index in 0..self.victims.len() {
            let victim = self.release(self.victims[index].chunk as usize);
            self.evicted_bytes += victim.bytes + self.overhead_bytes;
            evicted.push(victim);
        }
        self.victims.clear();
    }
}
