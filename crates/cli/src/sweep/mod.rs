//! Sweeps: the points of a scenario's axes, running and keeping them, and what their results say.

pub(crate) mod analysis;
pub(crate) mod axes;
pub(crate) mod condition;
pub(crate) mod estimate;
pub(crate) mod fields;
pub(crate) mod folder;
mod memory;
mod notes;
pub(crate) mod points;
pub(crate) mod quantity;
pub(crate) mod runner;
mod search;
pub(crate) mod sensitivity;
pub(crate) mod study;
