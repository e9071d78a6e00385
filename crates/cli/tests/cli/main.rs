//! The program, driven as a user drives it.

mod calibrate;
mod commands;
mod docs;
mod examples;
mod init;
mod program;
mod refusals;
mod sweeps;
