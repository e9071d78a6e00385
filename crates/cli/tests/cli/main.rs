//! The program, driven as a user drives it.

mod commands;
mod docs;
mod program;
mod refusals;
