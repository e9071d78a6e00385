//! Sweeps: the points of a scenario's axes, running and keeping them, and what their results say.

pub(crate) mod analysis;
mod axes;
mod condition;
pub(crate) mod estimate;
pub(crate) mod fields;
pub(crate) mod folder;
mod memory;
pub(crate) mod points;
pub(crate) mod quantity;
pub(crate) mod runner;
pub(crate) mod study;
