//! The controller's own time: for each command, and for saving the map.

use stacksim_core::{Op, Time};

use super::Ssd;

/// The least time between two commands' ends. Reads and writes share the controller, each at its own cost.
pub(super) struct CommandLimit {
    read_gap: Time,
    write_gap: Time,
    other_gap: Time,
    last_end: Time,
}

impl CommandLimit {
    pub fn new(config: &Ssd) -> Self {
        let gap = |own: Option<f64>| own.or(config.max_iops).map_or(Time::ZERO, |iops| Time::from_s_f64(1.0 / iops));
        let (read_gap, write_gap) = (gap(config.max_read_iops), gap(config.max_write_iops));
        Self { read_gap, write_gap, other_gap: gap(None), last_end: Time::ZERO }
    }

    /// When a command can end that would otherwise end at `earliest`.
    #[inline]
    pub fn end_of(&mut self, op: Op, earliest: Time) -> Time {
        let gap = match op {
            Op::Read => self.read_gap,
            Op::Write => self.write_gap,
            _ => self.other_gap,
        };
        self.last_end = (self.last_end + gap).max(earliest);
        self.last_end
    }
}

/// Data in flash is safe only once the map says where it is. One save runs at a time, and serves all that wait for it.
pub(super) struct MapSaves {
    pub has_changes: bool,
    save_time: Time,
    last_start: Option<Time>,
}

impl MapSaves {
    pub fn new(config: &Ssd) -> Self {
        let save_time = if config.power_loss_protection { Time::ZERO } else { config.flush_time };
        Self { has_changes: false, save_time, last_start: None }
    }

    /// When all changes so far will be safe.
    pub fn saved_at(&mut self, now: Time) -> Time {
        if std::mem::take(&mut self.has_changes) && self.last_start.is_none_or(|start| start < now) {
            self.last_start = Some(self.last_end().max(now));
        }
        self.last_end().max(now)
    }

    fn last_end(&self) -> Time {
        self.last_start.map_or(Time::ZERO, |start| start + self.save_time)
    }
}
