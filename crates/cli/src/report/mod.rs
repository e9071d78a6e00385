//! Results as text, tables, charts and pages.

pub(crate) mod charts;
pub(crate) mod comparison;
pub(crate) mod csv;
pub(crate) mod document;
pub(crate) mod labels;
pub(crate) mod latencies;
pub(crate) mod notes;
mod recommendation;
pub(crate) mod run;
pub(crate) mod sweep;
pub(crate) mod text;
pub(crate) mod trace;

use stacksim_core::{LayerOutcome, Outcome};

/// Its layers, without those of absent side stacks.
fn present(outcome: &Outcome) -> impl Iterator<Item = (&String, &LayerOutcome)> {
    outcome.layers.iter().filter(|(_, layer)| layer.instances > 0)
}
