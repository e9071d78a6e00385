//! The event loop, and the requests in flight between layers.

mod backlog;
mod build;
mod context;
mod engine;
mod events;
mod flights;
mod simulation;
mod source;

pub use context::{Context, Port, Reply};
pub use flights::RequestId;
pub use simulation::{RunError, Simulation};
