//! Each model against formulae and hand-worked cases, and all of them under the kernel's invariants.

mod cache;
mod harness;
mod hdd;
mod ideal;
mod random_stacks;
mod ssd;
