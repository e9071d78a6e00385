//! Refuses a stack that would not fit in this machine's memory.

use stacksim_core::{
    Bytes,
    config::{ConfigError, require},
};

/// Any machine has room for this, so the system is not asked.
const SMALL_BYTES: u64 = 256 << 20;

pub(crate) fn check_room(needed_bytes: u64) -> Result<(), ConfigError> {
    if needed_bytes < SMALL_BYTES {
        return Ok(());
    }
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let limits = [system.cgroup_limits().map(|group| group.total_memory), address_space_bytes()];
    let [needed, room] = [needed_bytes, limits.into_iter().flatten().fold(system.total_memory(), u64::min)].map(Bytes);
    let message = format!(
        "its instances would take about {needed} of memory before the first request, and there are {room}. \
         Simulate fewer nodes or disks, with their share of the load"
    );
    require(needed <= room, "stack", message)
}

#[cfg(unix)]
fn address_space_bytes() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::As).current
}

#[cfg(not(unix))]
fn address_space_bytes() -> Option<u64> {
    None
}
