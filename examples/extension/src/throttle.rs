//! A layer that limits the rate of requests, as a cloud volume does.

use std::collections::VecDeque;

use stacksim_core::{
    Context, Control, Demand, Findings, Interface, Layer, Op, Port, Request, RequestId, Shape, Time,
    config::{Built, ConfigError, Model, Site, require_within},
};

/// Lets requests through at a limited rate.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Throttle {
    /// Requests a second. The default is an estimate.
    iops: u32,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { iops: 3000 }
    }
}

impl Model for Throttle {
    const TAKES: &'static [Interface] = &[Interface::Block];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("iops", self.iops, 1..=100_000_000)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let ((below, shape), gap) = (site.children()[0], Time::from_s_f64(1.0 / f64::from(self.iops)));
        let gate = Gate { below, gap, next_turn: Time::ZERO, waiting: VecDeque::new(), delayed: 0 };
        Ok(Built::new(gate, Shape { lanes: 1, ..shape }))
    }
}

struct Gate {
    below: Port,
    gap: Time,
    next_turn: Time,
    waiting: VecDeque<(RequestId, Request)>,
    delayed: u64,
}

impl Layer for Gate {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let turn = self.next_turn.max(ctx.now());
        self.next_turn = turn + self.gap;
        self.delayed += u64::from(turn > ctx.now() && ctx.counts(request.chain));
        self.waiting.push_back((id, request));
        ctx.set_timer(turn, 0);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, _: u64) {
        match self.waiting.pop_front() {
            Some((id, Request { op: Op::Control(_), .. })) => ctx.complete(id),
            Some((id, request)) => {
                ctx.record_busy(self.gap);
                ctx.forward(self.below, id, request);
            }
            None => {}
        }
    }

    /// A sync must not overtake the writes that wait.
    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.waiting.push_back((id, Request::new(Op::Control(control), 0, 0, Default::default())));
        ctx.set_timer(self.next_turn - self.gap.min(self.next_turn), 0);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("delayed_requests", self.delayed);
    }
}
