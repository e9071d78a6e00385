//! Nothing is rewritten: the oldest file is dropped when all together are too large.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::Bytes;

use super::{Action, Pick, RocksDb, Style, Tree};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FifoOptions {
    pub max_table_files_size: Bytes,
}

impl Default for FifoOptions {
    fn default() -> Self {
        Self { max_table_files_size: Bytes::gib(1) }
    }
}

impl Style for FifoOptions {
    fn pick(&self, _: &RocksDb, tree: &Tree) -> Option<Pick> {
        (tree.bytes() > self.max_table_files_size.0).then(|| Pick::of_level(0, [0], Action::Drop))
    }

    fn pick_aged(&self, _: &RocksDb, _: &Tree, (level, index): (usize, usize), _: bool) -> Option<Pick> {
        Some(Pick::of_level(level, [index], Action::Drop))
    }

    fn stalling_files(&self, _: &Tree) -> usize {
        0
    }
}
