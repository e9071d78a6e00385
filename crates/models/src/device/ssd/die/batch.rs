//! A die whose planes program several pages at once gathers them first.
//!
//! The map changes page by page as a batch is gathered, and the die spends the time once it is full. So speed does not
//! depend on the size of a block, which is small in a miniature.

use stacksim_core::{Context, Time};

use super::{Dies, Task, WriteBuffer};

/// The pages of a die's next program.
#[derive(Default)]
pub(super) struct Batch {
    pub pages: u64,
    /// Those that are the host's.
    tasks: Vec<Task>,
    /// Those that are moved and have yet to be read, and the flash pages in which they lie.
    unread_pages: u64,
    unsensed_flash_pages: u64,
    uses_slc: bool,
}

impl Dies {
    pub(super) fn start_batch(
        &mut self,
        ctx: &mut Context<'_>,
        buffer: &mut WriteBuffer,
        index: usize,
        start: Time,
    ) -> Option<Time> {
        self.gather(ctx, buffer, index);
        let planes = self.geometry.planes_per_die;
        if self.dies[index].owed_erases >= planes || self.dies[index].owed_erases > 0 && self.ftl.is_zoned {
            return Some(self.start_erases(index, start));
        } else if self.dies[index].batch.pages == 0 || self.room_pages(index) > 0 && !self.is_draining {
            return None;
        }
        let die = &mut self.dies[index];
        if die.batch.unread_pages > 0 {
            let pages = die.batch.unread_pages.div_ceil(die.batch.unsensed_flash_pages.div_ceil(planes).max(1));
            die.batch.unread_pages -= pages;
            die.batch.unsensed_flash_pages = die.batch.unsensed_flash_pages.saturating_sub(planes);
            die.tasks.push(Task::Upkeep { pages });
            return Some(start + self.read_time);
        }
        std::mem::swap(&mut die.tasks, &mut die.batch.tasks);
        let (pages, uses_slc) = (std::mem::take(&mut die.batch.pages), std::mem::take(&mut die.batch.uses_slc));
        self.gathered_pages -= pages;
        let fits_one_bit = self.geometry.cell_bits > 1 && pages <= planes * self.geometry.pages_per_sense;
        Some(self.start_program(index, start, pages, uses_slc || fits_one_bit))
    }

    fn room_pages(&self, index: usize) -> u64 {
        let batch = &self.dies[index].batch;
        let plane_pages =
            if batch.uses_slc { self.geometry.pages_per_sense } else { self.geometry.pages_per_program() };
        (self.geometry.planes_per_die * plane_pages).saturating_sub(batch.pages)
    }

    fn gather(&mut self, ctx: &mut Context<'_>, buffer: &mut WriteBuffer, index: usize) {
        while let room_pages @ 1.. = self.room_pages(index) {
            let owed_erases = self.dies[index].owed_erases;
            self.free_victims(index);
            let (moves, senses) = self.pick_moves(ctx, index);
            let (pages, uses_slc) = self.fill_planes(ctx, buffer, index, room_pages);
            let die = &mut self.dies[index];
            die.batch.unread_pages += moves;
            die.batch.unsensed_flash_pages += senses;
            if pages > 0 {
                die.batch.uses_slc = uses_slc && (die.batch.pages == 0 || die.batch.uses_slc);
                die.batch.pages += pages;
                die.batch.tasks.append(&mut die.tasks);
                self.gathered_pages += pages;
            } else if die.owed_erases == owed_erases {
                break;
            }
        }
    }
}
