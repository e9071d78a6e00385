//! Results as text and tables.

mod csv;
mod terminal;
pub(crate) mod text;

pub(crate) use csv::{instances_csv, requests_csv, timeline_csv};
pub(crate) use terminal::{terminal, trace_info};
