//! Results as text, tables, charts and pages.

pub(crate) mod charts;
pub(crate) mod comparison;
pub(crate) mod csv;
pub(crate) mod document;
pub(crate) mod run;
pub(crate) mod sweep;
pub(crate) mod text;
pub(crate) mod trace;
