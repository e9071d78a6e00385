//! Fits a device's keys to fio's measurements of it.

mod fio;
mod fit;

pub(crate) use fio::{Measurement, read_measurements, span_of};
pub(crate) use fit::{Device, Fit};
