//! Everything that a layer can do.

use super::{
    engine::{Engine, Message},
    events::Action,
    flights::{Listener, RequestId},
};
use crate::{Cause, Chain, Chains, Interface, Layer, ObjectId, Objects, Op, Request, Status, Time, ledger::Ticket};

const USED_AFTER_END: &str =
    "it completed a request twice, or used one that had finished, which is a fault in the model";

/// A child instance or a side stack, to send requests to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Port(pub(crate) u32);

/// What happens when a request that a layer sends has finished.
#[derive(Debug, Clone, Copy)]
pub enum Reply {
    /// [`Layer::on_completion`](crate::Layer::on_completion) is called with this tag.
    Tag(u64),
    /// It is a part of this request, which does not finish before it and takes on its failure.
    PartOf(RequestId),
    /// It is a part of this request, but if it fails, [`Layer::on_completion`](crate::Layer::on_completion) is called
    /// with this tag first, and the whole does not take on the failure.
    Watched(RequestId, u64),
    /// Nothing.
    Ignore,
}

/// Why a layer cannot go on. Any text converts into one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Abort {
    pub(crate) reason: String,
    pub(crate) is_full: bool,
}

impl Abort {
    /// The layer has no room left. For a store that only grows, that is an answer and not an error.
    pub fn full(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_full: true }
    }
}

impl<T: Into<String>> From<T> for Abort {
    fn from(reason: T) -> Self {
        Self { reason: reason.into(), is_full: false }
    }
}

/// A layer instance's handle on the kernel. Its sends and completions are queued, so they run no other layer.
pub struct Context<'a> {
    pub(crate) engine: &'a mut Engine,
    pub(crate) instance: u32,
    /// The instances that were built before this one, among which are all those below it.
    pub(super) earlier: &'a mut [Box<dyn Layer>],
}

impl<'a> Context<'a> {
    /// An instance's layer, and the context to call it with.
    #[inline(always)]
    pub(crate) fn of(
        engine: &'a mut Engine,
        layers: &'a mut [Box<dyn Layer>],
        instance: u32,
    ) -> (&'a mut dyn Layer, Self) {
        engine.ledger.gauges.is_stale[instance as usize] = true;
        let (layer, earlier) = layers[..=instance as usize].split_last_mut().expect("the range is not empty");
        (layer.as_mut(), Self { engine, instance, earlier })
    }
}

impl Context<'_> {
    /// The simulated time.
    #[inline]
    pub fn now(&self) -> Time {
        self.engine.now
    }

    /// Sends a request to a child or a side stack.
    #[inline(always)]
    pub fn send(&mut self, port: Port, request: Request, reply: Reply) {
        let listener = self.listener(reply);
        self.engine.send(port.0, request, listener);
    }

    /// Begins a step of this layer's own work, which is the way to wait for several things and then go on.
    ///
    /// A step is treated as a request is: give it parts, holds, processor time and delays, and then
    /// [complete](Context::complete) it. Once all of those are over, `reply` says what happens. Its completion has the
    /// worst status of its parts, and `about` as its request, which must not be a control.
    #[inline]
    pub fn step(&mut self, about: Request, reply: Reply) -> RequestId {
        let (listener, layer) = (self.listener(reply), self.engine.wiring[self.instance as usize].layer);
        let slot =
            self.engine.flights.open(about, listener, [self.instance, layer], Ticket::UNCOUNTED, self.engine.now);
        self.engine.flights[slot].is_step = true;
        self.engine.flights.id(slot)
    }

    /// Sends requests as the parts of one [step](Context::step), which is about the first of them.
    #[inline]
    pub fn send_all(&mut self, requests: impl IntoIterator<Item = (Port, Request)>, reply: Reply) {
        let mut requests = requests.into_iter().peekable();
        let about = requests.peek().map_or(Request::new(Op::Stat, 0, 0, Chain::USER), |first| first.1);
        let step = self.step(about, reply);
        requests.for_each(|(port, request)| self.send(port, request, Reply::PartOf(step)));
        self.complete(step);
    }

    #[inline(always)]
    fn listener(&mut self, reply: Reply) -> Listener {
        let (whole, listener) = match reply {
            Reply::Tag(tag) => return Listener::Layer { instance: self.instance, tag },
            Reply::PartOf(whole) => (whole, Listener::Whole(whole.slot)),
            Reply::Watched(whole, tag) => (whole, Listener::Watched { whole: whole.slot, tag }),
            Reply::Ignore => return Listener::Nobody,
        };
        if !self.check_unfinished(whole) {
            return Listener::Nobody;
        }
        self.engine.flights[whole.slot].holds += 1;
        listener
    }

    /// Sends `request` as the last part of `id`, and completes `id`.
    #[inline]
    pub fn forward(&mut self, port: Port, id: RequestId, request: Request) {
        // The part takes over the hold that was the layer's own.
        if self.end_turn(id) {
            self.engine.send(port.0, request, Listener::Whole(id.slot));
        }
    }

    /// This layer is done with `id`. It finishes as soon as its parts and holds have.
    #[inline]
    pub fn complete(&mut self, id: RequestId) {
        self.complete_with(id, Status::Ok);
    }

    /// As [`Context::complete`], with a status.
    #[inline]
    pub fn complete_with(&mut self, id: RequestId, status: Status) {
        if self.end_turn(id) {
            self.engine.release(id.slot, status);
        }
    }

    #[inline(always)]
    fn end_turn(&mut self, id: RequestId) -> bool {
        let was_open = self.engine.flights.mark_completed(id);
        if was_open {
            self.engine.attribute_wait(id.slot);
        } else {
            self.abort(USED_AFTER_END);
        }
        was_open
    }

    /// As [`Context::complete`], but `id` finishes no earlier than `time`.
    #[inline]
    pub fn complete_at(&mut self, id: RequestId, time: Time) {
        self.hold_until(id, time);
        self.complete(id);
    }

    /// Keeps `id` from finishing until a matching [`Context::release`].
    #[inline]
    pub fn hold(&mut self, id: RequestId) {
        if self.check_unfinished(id) {
            self.engine.flights[id.slot].holds += 1;
        }
    }

    /// Keeps `id` from finishing before `time`.
    #[inline]
    pub fn hold_until(&mut self, id: RequestId, time: Time) {
        if time > self.engine.now && self.check_unfinished(id) {
            self.engine.attribute_wait(id.slot);
            let flight = &mut self.engine.flights[id.slot];
            flight.attributed_until = flight.attributed_until.max(time);
        }
    }

    /// Has `id` finish `span` later than it otherwise would, as for a trip over the network.
    #[inline]
    pub fn delay(&mut self, id: RequestId, span: Time) {
        if self.check_unfinished(id) {
            self.engine.flights[id.slot].delay += span;
        }
    }

    /// Has `id` take on a failure, as it would from one of its parts.
    #[inline]
    pub fn note_status(&mut self, id: RequestId, status: Status) {
        if self.check_unfinished(id) {
            let flight = &mut self.engine.flights[id.slot];
            flight.status = flight.status.max(status);
        }
    }

    /// Ends one [`Context::hold`].
    #[inline]
    pub fn release(&mut self, id: RequestId, status: Status) {
        if self.check_unfinished(id) {
            self.engine.release(id.slot, status);
        }
    }

    /// Says that `id` has been waiting for the completion now being handled, and goes on to its next step.
    ///
    /// That wait is then charged to the layers below. The last step needs no call.
    pub fn note_wait(&mut self, id: RequestId) {
        if self.check_unfinished(id) {
            self.engine.attribute_wait(id.slot);
        }
    }

    /// Has [`Layer::on_timer`](crate::Layer::on_timer) called at `time`. A timer cannot be cancelled, and does not
    /// keep a settled run alive.
    #[inline]
    pub fn set_timer(&mut self, time: Time, tag: u64) {
        self.engine.events.push(time.max(self.engine.now), Action::Timer { instance: self.instance, tag });
    }

    /// `chain` with `cause` added, in place of this layer's earlier one.
    #[inline]
    pub fn because(&mut self, chain: Chain, cause: Cause) -> Chain {
        self.engine.chains.extend(chain, cause)
    }

    /// The table of cause chains.
    pub fn chains(&self) -> &Chains {
        &self.engine.chains
    }

    /// Counts one read or write of a device's media, whose bytes are shared among `parts`.
    #[inline]
    pub fn record_media(&mut self, op: Op, parts: &[(Chain, u64)]) {
        self.engine.progress += 1;
        self.engine.ledger.count_media(self.instance, op, parts);
    }

    /// Counts `span` of work on one of the instance's [lanes](crate::Shape::lanes) towards its utilisation.
    #[inline]
    pub fn record_busy(&mut self, span: Time) {
        self.engine.ledger.count_busy(self.instance, span);
    }

    /// Counts the simulator's own effort where a layer does much without sending anything, in units of about a fifth of
    /// a microsecond. A long run chooses its scale by it.
    #[inline]
    pub fn record_effort(&mut self, units: u64) {
        self.engine.own_work += units;
    }

    /// Whether the warm-up is over.
    #[inline]
    pub fn is_measuring(&self) -> bool {
        self.engine.ledger.is_measuring()
    }

    /// The moment that a scenario's times, such as that of a failure, count from. In a long run that is the start of
    /// measuring, and until then there is none.
    #[inline]
    pub fn start(&self) -> Option<Time> {
        self.engine.ledger.start()
    }

    /// Whether the ledger counts work of this chain now. A model's own counts should do the same.
    #[inline]
    pub fn counts(&self, chain: Chain) -> bool {
        self.is_measuring() && !chain.is_warm_up()
    }

    /// The chain of work that no request has asked for, and that starts now.
    pub fn own_chain(&self) -> Chain {
        Chain::USER.in_phase(self.engine.ledger.marks_warm_up())
    }

    /// Says that no request from above will take on the `status` of one that this layer `sent`, and that it is not
    /// tried again. The run then warns of failed writes.
    #[inline]
    pub fn note_unreported(&mut self, sent: &Request, status: Status) {
        if status != Status::Ok && sent.op.is_write() {
            self.engine.ledger.count_lost_write(self.instance);
        }
    }

    /// Has a file from before the run take its room at `port`. See [`Layer::occupy`](crate::Layer::occupy).
    pub fn occupy(&mut self, port: Port, file: ObjectId, origin: u16) {
        self.engine.occupations.push_back((port.0, file, origin));
        self.engine.messages.push_back(Message::Occupy);
    }

    /// As [`Context::occupy`], at each child that takes files.
    pub fn occupy_below(&mut self, file: ObjectId, origin: u16) {
        for below in self.engine.wiring[self.instance as usize].below.clone() {
            if self.engine.wiring[below as usize].takes == Interface::File {
                self.occupy(Port(below), file, origin);
            }
        }
    }

    /// The table of files and directories.
    pub fn objects(&mut self) -> &mut Objects {
        &mut self.engine.objects
    }

    /// Fails an instance and all below it: from now on its requests end in an I/O error.
    pub fn fail(&mut self, port: Port) {
        self.engine.fail(port.0);
    }

    /// Fails one branch of the first layer at or below `port` that has several. See [`Shape::disks`](crate::Shape::disks).
    pub fn fail_disk(&mut self, port: Port, disk: u32) {
        let wiring = &self.engine.wiring;
        let children = |instance: u32| {
            wiring[instance as usize].below.iter().copied().filter(|&below| !wiring[below as usize].is_side_stack)
        };
        let fork = std::iter::successors(Some(port.0), |&above| children(above).next())
            .find(|&instance| children(instance).count() > 1);
        self.engine.fail(fork.and_then(|fork| children(fork).nth(disk as usize)).unwrap_or(port.0));
    }

    /// Whether an instance has failed.
    pub fn has_failed(&self, port: Port) -> bool {
        self.engine.wiring[port.0 as usize].has_failed
    }

    /// Whether the machine of an instance has stopped.
    pub fn has_stopped(&self, port: Port) -> bool {
        self.engine.wiring[port.0 as usize].has_stopped
    }

    /// Ends the run with an error that names this instance.
    #[cold]
    pub fn abort(&mut self, reason: impl Into<Abort>) {
        self.engine.abort.get_or_insert((self.instance, reason.into()));
    }

    #[inline(always)]
    pub(super) fn check_unfinished(&mut self, id: RequestId) -> bool {
        let is_unfinished = self.engine.flights.is_unfinished(id);
        if !is_unfinished {
            self.abort(USED_AFTER_END);
        }
        is_unfinished
    }
}
