//! What the planes of a die program, and what that does to the map.

use stacksim_core::{Chain, Context, Op, Time};

use super::{Content, Dies, ONE_PAGE_OF_UPKEEP, Suspend, Task, WriteBuffer};

impl Dies {
    /// Gives a page to each plane that can take one, up to `most_pages`. Returns how many, and whether they are in SLC.
    pub(super) fn fill_planes(
        &mut self,
        ctx: &mut Context<'_>,
        buffer: &mut WriteBuffer,
        index: usize,
        most_pages: u64,
    ) -> (u64, bool) {
        let (planes, first, mut pages) = (self.planes_of(index), self.dies[index].next_plane, 0);
        // The planes of a die program in one mode.
        let uses_slc = self.slc.has_room() && !self.to_program.is_empty() && self.map_programs.is_empty();
        for place in (first..planes.len()).chain(0..first) {
            let plane = planes.start + place;
            if pages == most_pages {
                break;
            } else if !uses_slc && (self.program_moved_page(ctx, plane) || self.program_map_page(ctx)) {
                pages += 1;
            } else if uses_slc && self.slc.has_room()
                || !uses_slc && self.has_pages_to_place() && self.ftl.planes[plane].takes_host_pages()
            {
                if let Some(entry) = self.to_program.pop_front() {
                    self.program_host_page(ctx, buffer, plane, entry, uses_slc);
                    self.dies[index].tasks.push(Task::Program(entry));
                } else if uses_slc || !self.program_folded_page(ctx, plane) {
                    continue;
                }
                self.dies[index].next_plane = (place + 1) % planes.len();
                pages += 1;
            }
        }
        (pages, uses_slc)
    }

    /// Sends `pages` to the die. Returns when they are in its cells.
    pub(super) fn start_program(&mut self, index: usize, start: Time, pages: u64, is_one_bit: bool) -> Time {
        let (die, channel) = (&mut self.dies[index], &mut self.channels[index % self.geometry.channels as usize]);
        die.suspends_left = if self.suspend == Suspend::ProgramAndErase { self.max_suspends } else { 0 };
        die.pulses_from = channel.carry(start, pages * self.geometry.page_bytes);
        die.pulses_from + if is_one_bit { self.slc_program_time } else { self.program_time }
    }

    #[inline]
    fn program_moved_page(&mut self, ctx: &mut Context<'_>, plane: usize) -> bool {
        let Some(content) = self.planes[plane].to_move.take() else { return false };
        if self.ftl.move_page(ctx, plane, content, ctx.counts(content.chain().in_phase(self.is_warm_up))) {
            let chain = self.record_move(ctx, Op::Write, plane, content.chain());
            self.look_up(ctx, content.page(), chain, true, ONE_PAGE_OF_UPKEEP);
        }
        true
    }

    #[inline]
    fn program_map_page(&mut self, ctx: &mut Context<'_>) -> bool {
        self.map_programs
            .pop_front()
            .map(|chain| ctx.record_media(Op::Write, &[(chain, self.geometry.page_bytes)]))
            .is_some()
    }

    fn program_folded_page(&mut self, ctx: &mut Context<'_>, plane: usize) -> bool {
        let Some(cached) = self.to_fold.pop_front() else { return false };
        if self.slc.end_folding(cached) {
            let chain = ctx.because(cached.content.chain(), self.fold_cause);
            ctx.record_media(Op::Write, &[(chain, self.geometry.page_bytes)]);
            self.place(ctx, plane, cached.content);
        }
        true
    }

    fn program_host_page(
        &mut self,
        ctx: &mut Context<'_>,
        buffer: &mut WriteBuffer,
        plane: usize,
        entry: usize,
        uses_slc: bool,
    ) {
        let (page, page_bytes) = (&mut buffer.pages[entry], self.geometry.page_bytes);
        page.is_programming = true;
        if page.is_discarded {
            return;
        }
        let content = Content::new(page.page, page.chain);
        if uses_slc {
            self.slc.add(content, plane);
        } else {
            self.slc.forget(page.page);
            self.place(ctx, plane, content);
        }
        self.slc_pages += u64::from(uses_slc && ctx.counts(page.chain));
        if page.written == u64::MAX {
            return ctx.record_media(Op::Write, &[(page.chain, page_bytes)]);
        }
        let host_bytes = u64::from(page.written.count_ones()) * page_bytes / 64;
        let rest = ctx.because(page.chain, self.partial_page_cause);
        ctx.record_media(Op::Write, &[(page.chain, host_bytes), (rest, page_bytes - host_bytes)]);
    }

    /// Puts a page of the host's in the main flash.
    #[inline]
    fn place(&mut self, ctx: &mut Context<'_>, plane: usize, content: Content) {
        self.is_warm_up = content.chain().is_warm_up();
        if ctx.counts(content.chain()) {
            self.host_pages.all += 1;
            self.host_pages.before_collection +=
                u64::from(!self.ftl.is_zoned && self.ftl.planes[plane].has_initial_spare());
        }
        self.ftl.write(ctx, plane, content);
        self.look_up(ctx, content.page(), content.chain(), true, ONE_PAGE_OF_UPKEEP);
    }

    /// Returns the chain that it was counted under.
    #[inline]
    pub(super) fn record_move(&self, ctx: &mut Context<'_>, op: Op, plane: usize, chain: Chain) -> Chain {
        let is_for_wear = self.ftl.planes[plane].victim.is_some_and(|victim| victim.is_for_wear);
        let chain =
            ctx.because(chain.in_phase(self.is_warm_up), if is_for_wear { self.wear_cause } else { self.gc_cause });
        ctx.record_media(op, &[(chain, self.geometry.page_bytes)]);
        chain
    }
}
