//! The kernel of stacksim: time, requests, layers and the ledger. It knows no model, file format or terminal.
//!
//! # A model in one page
//!
//! A [`Model`](config::Model) is a struct of scenario keys, and builds a [`Layer`]. The kernel counts what crosses each
//! boundary, so amplification, latency and time by layer need no code in the model.
//!
//! ```
//! use stacksim_core::{config::*, *};
//!
//! /// A device that serves one request at a time.
//! #[derive(Clone, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! struct Slow {
//!     /// How long each request takes.
//!     service: Time,
//!     #[serde(skip)]
//!     free_at: Time,
//! }
//!
//! impl Model for Slow {
//!     const TAKES: &'static [Interface] = &[Interface::Block];
//!
//!     fn gives(_: Interface) -> Option<Interface> {
//!         None
//!     }
//!
//!     fn build(&self, _: &mut Site<'_>) -> Result<Built, ConfigError> {
//!         Ok(Built::new(self.clone(), Shape::default()))
//!     }
//! }
//!
//! impl Layer for Slow {
//!     fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
//!         self.free_at = self.free_at.max(ctx.now()) + self.service;
//!         ctx.record_media(request.op, &[(request.chain, request.length)]);
//!         ctx.complete_at(id, self.free_at);
//!     }
//! }
//!
//! let mut registry = Registry::default();
//! registry.add_model::<Slow>("slow");
//! let tables = serde_json::from_str(r#"{ "slow": { "service": "2 ms" } }"#)?;
//! let plan = StackPlan::new(&registry, &["slow".into()], &tables, &Demand::new(Interface::Block))?;
//!
//! let write = Arrival { request: Request::new(Op::Write, 0, 4096, Chain::USER), time: Time::ZERO };
//! let mut workload = vec![write; 3].into_iter();
//! let go_on = &mut |_| std::ops::ControlFlow::Continue(());
//! let outcome = Simulation::new(&plan, 1)?.run(&mut workload, Pace::Timed, WarmUp::Requests(0), go_on)?;
//! assert_eq!(outcome.workload.latency.all.mean_s, Some(0.004));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The order of things
//!
//! - Events happen in order of time, then of insertion. The workload's next request comes after every event of its
//!   instant.
//! - Sends and completions go on one first-in, first-out queue, which is drained before the next event. A layer is
//!   never called while another call is running, unless it offers [`Layer::serve_at_once`].
//! - Every request finishes exactly once. A second completion, or a run that ends with one outstanding, is an error
//!   that names the layer.
//! - A layer hears of a request's end at the time of that end. A request that only waits for its parts needs no event:
//!   it takes on the time at which they will end.
//! - Nothing depends on the wall clock or on hash order, so a scenario and a seed fix every byte of the result.

mod chain;
pub mod config;
mod findings;
mod kernel;
mod ledger;
mod link;
pub mod long_run;
mod machine;
mod miniature;
mod objects;
mod outcome;
mod plan;
pub mod random;
mod request;
mod shape;
mod simulation;
mod tags;
pub mod units;
mod workload;

pub use chain::{Cause, Chain, Chains};
pub use findings::{Findings, Scale};
pub use kernel::{Abort, Completion, Context, Layer, PREFETCH_AHEAD_REQUESTS, Port, Reply, RequestId};
pub use ledger::{LatencyLog, LatencySink};
pub use link::Link;
pub use machine::{CpuCost, Machine, Nodes, Peer};
pub use miniature::{AlikeNodes, CacheSize, Miniature, Shrinking};
pub use objects::{Class, Object, ObjectId, Objects};
pub use outcome::*;
pub use plan::StackPlan;
pub use request::{Argument, Control, Flags, Interface, Op, RecordedNodes, Request, Status};
pub use shape::Shape;
pub use simulation::{RunError, Simulation};
pub use units::{Bandwidth, Bytes, Share, SizeMix, Time, Watts};
pub use workload::{Arrival, Demand, Family, Pace, Preload, WarmUp, Workload, spread_key};

/// The entry at `index` of a table that grows on demand.
#[inline(always)]
fn grow_to<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    #[cold]
    fn grow<T: Default>(table: &mut Vec<T>, length: usize) {
        table.resize_with(length, T::default);
    }
    if index >= table.len() {
        grow(table, index + 1);
    }
    &mut table[index]
}
