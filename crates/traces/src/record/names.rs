//! Numbers for the names of a trace's volumes, clients and activities.

use rustc_hash::FxHashMap;

use super::KeyTexts;
use crate::text::short_word;

/// Numbers the distinct values of one column. 0 is the empty one.
#[derive(Clone)]
pub(crate) struct NameTable {
    what: &'static str,
    limit: usize,
    numbers: FxHashMap<Box<[u8]>, u32>,
    names: Vec<String>,
    /// Names of up to seven bytes as words, with their numbers, where their hash puts them. It spares the map.
    recent: Box<[(u64, u32); RECENT_NAMES]>,
}

const RECENT_NAMES: usize = 1024;

/// A short name's word, which holds its length too, and its place among the recent ones.
#[inline(always)]
fn short_name(name: &[u8]) -> Option<(u64, usize)> {
    let word = (name.len() < 8).then(|| short_word(name) | (name.len() as u64) << 56)?;
    Some((word, (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize % RECENT_NAMES))
}

impl NameTable {
    fn new(what: &'static str, limit: usize) -> Self {
        let recent = Box::new([(u64::MAX, 0); RECENT_NAMES]);
        Self { what, limit, numbers: FxHashMap::default(), names: vec![String::new()], recent }
    }

    #[inline(always)]
    pub fn number(&mut self, name: &[u8]) -> Result<u32, String> {
        if name.is_empty() { Ok(0) } else { self.recent(name).map_or_else(|| self.look_up(name), Ok) }
    }

    /// The number of a name, if it is at hand.
    #[inline(always)]
    pub fn recent(&self, name: &[u8]) -> Option<u32> {
        let (word, place) = short_name(name)?;
        (self.recent[place].0 == word).then_some(self.recent[place].1)
    }

    #[inline(never)]
    fn look_up(&mut self, name: &[u8]) -> Result<u32, String> {
        let number = self.numbers.get(name).copied().map_or_else(|| self.add(name), Ok)?;
        if let Some((word, place)) = short_name(name) {
            self.recent[place] = (word, number);
        }
        Ok(number)
    }

    #[cold]
    fn add(&mut self, name: &[u8]) -> Result<u32, String> {
        if self.names.len() > self.limit {
            return Err(format!("the trace has more than {} {}", self.limit, self.what));
        }
        self.names.push(String::from_utf8_lossy(name).into());
        self.numbers.insert(name.into(), self.names.len() as u32 - 1);
        Ok(self.names.len() as u32 - 1)
    }

    /// By number.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

#[derive(Clone)]
pub(crate) struct Names {
    pub volumes: NameTable,
    pub clients: NameTable,
    pub activities: NameTable,
    pub keys: KeyTexts,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            volumes: NameTable::new("volumes", 1_000_000),
            clients: NameTable::new("clients", 65_535),
            activities: NameTable::new("activities", 256),
            keys: KeyTexts::default(),
        }
    }
}
