//! The program, driven as a user drives it.

mod calibrate;
mod commands;
mod decisions;
mod defaults;
mod docs;
mod examples;
mod init;
mod long_run;
mod long_run_accuracy;
mod production;
mod program;
mod readers;
mod refusals;
mod research;
mod sweeps;
mod twins;
mod varying_loads;
