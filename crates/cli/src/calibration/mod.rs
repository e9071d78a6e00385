//! Fits a device's keys to its datasheet, or to fio's measurements of it.

mod datasheet;
mod disk;
mod fio;
mod fit;
mod job;
mod ssd;

pub(crate) use datasheet::Datasheet;
pub(crate) use fio::FioJobs;
pub(crate) use fit::{Device, Fit};
pub(crate) use job::{Job, State};
