//! The kernel's contracts, checked with toy models.

use serde_json::json;
use stacksim_core::{config::*, *};

#[derive(Clone, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct Device {
    service: Time,
    completions: Option<u32>,
    capacity: Option<Bytes>,
    never_settles: bool,
    #[serde(skip)]
    free_at: Time,
}

impl Model for Device {
    const TAKES: &'static [Interface] = &[Interface::Block];

    fn gives(_: Interface) -> Option<Interface> {
        None
    }

    fn priced_bytes(&self) -> Option<u64> {
        self.capacity.map(|bytes| bytes.0)
    }

    fn build(&self, _: &mut Site<'_>) -> Result<Built, ConfigError> {
        Ok(Built::new(self.clone(), Shape { lanes: 1, ..Shape::default() }))
    }
}

impl Layer for Device {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        self.free_at = self.free_at.max(ctx.now()) + self.service;
        ctx.record_media(request.op, &[(request.chain, request.length)]);
        ctx.record_busy(self.service);
        (0..self.completions.unwrap_or(1)).for_each(|_| ctx.complete_at(id, self.free_at));
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, _: Control) {
        if self.never_settles { self.on_timer(ctx, 0) } else { ctx.complete_at(id, ctx.now() + self.service) }
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, _: u64) {
        ctx.set_timer(ctx.now() + Time::from_ms(1), 0);
    }
}

/// Writes to its log, then to every copy. A control takes it 1 ms.
#[derive(Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct Mirror {
    copies: u32,
    log: OneOrMany,
    fails_first_copy: bool,
}

struct MirrorLayer {
    copies: Vec<Port>,
    log: Option<Port>,
    causes: [Cause; 2],
    logging: Vec<(RequestId, Request)>,
    fails_first_copy: bool,
}

impl Model for Mirror {
    const TAKES: &'static [Interface] = &[Interface::Block];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn fan_out(&self) -> u32 {
        self.copies
    }

    fn side_stacks(&self) -> Vec<SideStack> {
        Vec::from_iter((!self.log.0.is_empty()).then(|| SideStack { key: "log", layers: self.log.0.clone() }))
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let layer = MirrorLayer {
            copies: site.children().iter().map(|child| child.0).collect(),
            log: site.side("log").map(|side| side.0),
            causes: ["log", "mirror"].map(|name| site.cause(name)),
            logging: Vec::new(),
            fails_first_copy: self.fails_first_copy,
        };
        Ok(Built::new(layer, Shape::default()))
    }
}

impl MirrorLayer {
    fn copy(&self, ctx: &mut Context<'_>, id: RequestId, mut request: Request) {
        for &port in &self.copies {
            ctx.send(port, request, Reply::PartOf(id));
            request.chain = ctx.because(request.chain, self.causes[1]);
        }
        ctx.complete(id);
    }
}

impl Layer for MirrorLayer {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if self.fails_first_copy {
            ctx.fail(self.copies[0]);
        }
        let Some(log) = self.log else { return self.copy(ctx, id, request) };
        let chain = ctx.because(request.chain, self.causes[0]);
        ctx.send(log, Request::new(Op::Write, 0, 10, chain), Reply::Tag(self.logging.len() as u64));
        self.logging.push((id, request));
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        let (id, request) = self.logging[completion.tag as usize];
        self.copy(ctx, id, request);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, _: Control) {
        ctx.complete_at(id, ctx.now() + Time::from_ms(1));
    }
}

fn writes_at(times_ms: impl IntoIterator<Item = u64>) -> Vec<Arrival> {
    let request = Request::new(Op::Write, 0, 100, Chain::USER);
    times_ms.into_iter().map(|ms| Arrival { request, time: Time::from_ms(ms) }).collect()
}

fn simulate(
    tables: serde_json::Value,
    arrivals: Vec<Arrival>,
    pace: Pace,
    warm_up: WarmUp,
) -> Result<Outcome, RunError> {
    let mut registry = Registry::default();
    registry.add_model::<Device>("device");
    registry.add_model::<Mirror>("mirror");
    let tables = tables.as_object().unwrap();
    let stack: Vec<_> =
        ["mirror", "device"].into_iter().filter(|name| tables.contains_key(*name)).map(String::from).collect();
    let plan = StackPlan::new(&registry, &stack, tables, &Demand::new(Interface::Block)).unwrap();
    Simulation::new(&plan, 1)
        .unwrap()
        .run(&mut arrivals.into_iter(), pace, warm_up, &mut |_| std::ops::ControlFlow::Continue(()))
}

fn timed(tables: serde_json::Value, arrivals: Vec<Arrival>) -> Outcome {
    simulate(tables, arrivals, Pace::Timed, WarmUp::Requests(0)).unwrap()
}

fn logged_mirror(log_capacity: u64) -> serde_json::Value {
    json!({
        "mirror": { "copies": 3, "log": "journal" },
        "device": { "service": "5 ms", "price": 100 },
        "journal": { "model": "device", "service": "2 ms", "capacity": log_capacity, "price": 10 },
    })
}

#[test]
fn fan_out_and_a_side_stack_are_accounted_by_cause_and_by_layer() {
    let outcome = timed(logged_mirror(1), writes_at([0]));
    let rows: Vec<_> =
        outcome.media_writes.iter().map(|row| (row.causes.join(">"), row.device.as_str(), row.bytes)).collect();
    assert_eq!(rows, [("mirror".into(), "device", 200), (String::new(), "device", 100), ("log".into(), "journal", 10)]);
    assert_eq!(outcome.write_amplification, Some(3.1));
    assert_eq!(
        outcome.layers["mirror"].outgoing.traffic.write_bytes, 300,
        "a side stack's bytes are not the layer's out"
    );
    assert_eq!(outcome.workload.time_by_layer.all.values().copied().collect::<Vec<_>>(), [0.0, 0.005, 0.002]);
    assert_eq!((outcome.layers["device"].instances, outcome.cost_usd), (3, 310.0));
    assert_eq!(outcome.instances[2].path, "mirror[1]/device");
}

#[test]
fn a_side_stack_without_capacity_is_absent() {
    let outcome = timed(logged_mirror(0), writes_at([0]));
    assert_eq!((outcome.layers["journal"].instances, outcome.cost_usd, outcome.elapsed_s), (0, 300.0, 0.005));
}

#[test]
fn a_control_reaches_each_layer_after_the_one_above_has_finished() {
    assert_eq!(timed(logged_mirror(1), writes_at([0])).settle_s, 0.006);
}

#[test]
fn a_failed_instance_fails_the_requests_that_need_it() {
    let outcome = timed(json!({ "mirror": { "copies": 2, "fails_first_copy": true }, "device": {} }), writes_at([0]));
    assert_eq!((outcome.workload.failed[&Status::IoError], outcome.media_write_bytes), (1, 100));
}

#[test]
fn a_model_that_only_sets_timers_ends_the_run() {
    let tables = json!({ "device": { "never_settles": true } });
    let message = simulate(tables, writes_at([0]), Pace::Timed, WarmUp::Requests(0)).unwrap_err().to_string();
    assert!(message.contains("device") && message.contains("never completed"), "{message}");
}

#[test]
fn a_request_that_completes_never_or_twice_is_an_error_that_names_the_layer() {
    for (completions, fault) in [(0, "never completed"), (2, "twice")] {
        let tables = json!({ "mirror": { "copies": 2 }, "device": { "service": "1 ms", "completions": completions } });
        let message = simulate(tables, writes_at([0]), Pace::Timed, WarmUp::Requests(0)).unwrap_err().to_string();
        assert!(message.contains("mirror[0]/device") && message.contains(fault), "{message}");
    }
}

#[test]
fn each_pace_issues_requests_by_its_own_rule() {
    for (pace, elapsed_s, mean_s, lag_s) in [
        // They complete at 10, 20 and 110 ms.
        (Pace::Timed, 0.110, 0.013, 0.0),
        // The second waits 9 ms for the first, and the third slides with it.
        (Pace::Paced { depth: 1 }, 0.119, 0.010, 0.009),
        // The pauses of 0 and 1 ms count; the last does not.
        (Pace::Think { depth: 1 }, 0.031, 0.010, 0.0),
        (Pace::Closed { depth: 3 }, 0.030, 0.020, 0.0),
    ] {
        let outcome =
            simulate(json!({ "device": { "service": "10 ms" } }), writes_at([0, 1, 100]), pace, WarmUp::Requests(0))
                .unwrap();
        assert_eq!(
            (outcome.elapsed_s, outcome.workload.latency.all.mean_s, outcome.max_lag_s),
            (elapsed_s, Some(mean_s), lag_s),
            "{pace:?}"
        );
    }
}

#[test]
fn the_warm_up_is_in_no_figure_even_while_it_is_still_in_flight() {
    for warm_up in [WarmUp::Requests(2), WarmUp::Until(Time::from_ms(2))] {
        let outcome = simulate(logged_mirror(1), writes_at([0, 1, 2]), Pace::Timed, warm_up).unwrap();
        assert_eq!((outcome.workload.requests, outcome.media_write_bytes, outcome.elapsed_s), (1, 310, 0.015));
        assert_eq!(outcome.layers["device"].latency.all.count, 3);
    }
    let all_warm_up = simulate(logged_mirror(1), writes_at([0]), Pace::Timed, WarmUp::Until(Time::DAY));
    assert!(matches!(all_warm_up, Err(RunError::NothingMeasured { requests: 1, .. })));
}

#[test]
fn an_overload_is_charged_to_the_saturated_layer_and_timed_from_arrival() {
    // The last of 200,000 arrives after 200 s and completes after 2,000 s, long after the source had to stop reading.
    let outcome = timed(json!({ "mirror": { "copies": 1 }, "device": { "service": "10 ms" } }), writes_at(0..200_000));
    assert_eq!(outcome.saturated.as_deref(), Some("device"));
    assert_eq!(outcome.workload.latency.all.max_s, Some(1800.001));
    assert!((outcome.max_lag_s - 1800.0).abs() < 1.0);
    assert!((outcome.workload.time_by_layer.all["device"] - 900.0).abs() < 0.01);
    assert!((outcome.workload.time_by_layer.slowest["device"] / 1791.0 - 1.0).abs() < 0.01);
    assert_eq!(outcome.layers["device"].utilisation, Some(1.0));
}

#[test]
fn the_timeline_stays_small_and_adds_up() {
    let outcome = timed(logged_mirror(1), writes_at([0, 10, 31_536_000_000]));
    let total = |name: &str| {
        let column = outcome.timeline.columns.iter().position(|column| column == name).unwrap();
        outcome.timeline.rows.iter().map(|row| row[column].unwrap()).sum::<f64>()
    };
    assert!((512..=1024).contains(&outcome.timeline.rows.len()));
    assert_eq!((total("workload.requests"), total("layers.device.out.write_bytes")), (3.0, 900.0));
    assert!((total("interval_s") - outcome.elapsed_s - outcome.settle_s).abs() < 1e-3);
    assert_eq!(outcome.saturated, None);
}
