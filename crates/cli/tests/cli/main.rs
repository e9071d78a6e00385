//! The program, driven as a user drives it.

mod commands;
mod docs;
mod init;
mod program;
mod refusals;
mod sweeps;
