//! The chart of a miss-ratio curve.

use stacksim_traces::{CurvePoint, MissRatioCurve};

use super::{
    Chart, Look,
    plot::{Plot, Series},
    scale::Scale,
};
use crate::sweep::quantity::Unit;

pub(crate) fn of_curve(curve: &MissRatioCurve) -> Chart {
    let series = |name: &str, colour, ratio: fn(&CurvePoint) -> Option<f64>| {
        let points = curve
            .points
            .iter()
            .filter_map(|point| Some((point.size_bytes as f64, 100.0 * ratio(point)?, None)))
            .collect();
        Series { name: name.into(), colour, look: Look::Line, points }
    };
    let series = vec![
        series("reads and writes", 0, |point| Some(point.miss_ratio)),
        series("reads", 1, |point| point.read_miss_ratio),
    ];
    let x =
        Scale::of("Cache size", Unit::Bytes, curve.points.iter().map(|point| point.size_bytes as f64), [true, true]);
    let y = Scale::of("Page accesses that miss (%)", Unit::None, [100.0].into_iter(), [true, false]);
    Plot { title: "Miss ratio of an LRU cache".into(), x, y, legend: String::new(), series, marks: Default::default() }
        .draw("mrc")
}
