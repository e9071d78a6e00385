//! The state of a run that layers act on: its events, and the requests in flight between layers.

mod context;
mod engine;
mod events;
mod flights;
mod hardware;
mod layer;
mod machines;

pub use context::{Abort, Context, Port, Reply};
pub(crate) use engine::{Engine, Message, Wiring};
pub(crate) use events::{Action, Events};
pub use flights::RequestId;
pub(crate) use flights::{Flights, Listener, Stage};
pub(crate) use hardware::{Hardware, Place};
pub use layer::{Completion, Layer, PREFETCH_AHEAD_REQUESTS};
