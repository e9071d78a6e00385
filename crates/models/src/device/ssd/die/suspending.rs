//! Interrupts programs and erases for the host's reads.

use rand::RngExt;
use stacksim_core::{Context, Time};

use super::Dies;

impl Dies {
    /// Interrupts a die's operation, if that is allowed and saves time.
    #[inline]
    pub(super) fn suspend(&mut self, ctx: &mut Context<'_>, index: usize) {
        let die = &mut self.dies[index];
        if die.suspends_left == 0 || !die.is_busy || die.suspended.is_some() {
            return;
        }
        let pulse_end = match self.pulse_time {
            Time::ZERO => ctx.now(),
            // Pulses and their verifying differ in length, as the cells near their levels.
            mean => {
                ctx.now().max(die.pulses_from) + Time::from_s_f64(-mean.s() * (1.0 - self.pulses.random::<f64>()).ln())
            }
        };
        let stopped_at = pulse_end + self.suspend_time;
        if stopped_at < die.busy_until {
            die.suspended = Some((die.busy_until - stopped_at, std::mem::take(&mut die.tasks)));
            (die.suspends_left, die.ready_at, die.is_busy) = (die.suspends_left - 1, stopped_at, false);
            self.idle_dies += 1;
            self.suspends += u64::from(ctx.is_measuring());
        }
    }

    /// Goes on with a die's interrupted operation, if it has one.
    #[inline]
    pub(super) fn resume(&mut self, ctx: &mut Context<'_>, index: usize, start: Time) -> bool {
        let die = &mut self.dies[index];
        let Some((rest, tasks)) = die.suspended.take() else { return false };
        (die.tasks, die.reads_in_a_row, die.pulses_from) = (tasks, 0, start);
        self.occupy(ctx, index, start + rest, Time::ZERO);
        true
    }
}
