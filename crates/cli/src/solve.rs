//! Finds the setting at which a simulation gives a wanted figure, in few runs.

/// A setting between two bounds above zero. The figure is lowest at the first, which may be the larger number.
#[derive(Clone, Copy)]
pub(crate) struct Search {
    pub bounds: [f64; 2],
    pub start: f64,
    /// The share by which the figure may miss.
    pub tolerance: f64,
    pub most_runs: usize,
}

impl Search {
    /// The same for a formula, which is cheap and cannot fail.
    pub fn of_formula(bounds: [f64; 2], ratio_at: impl Fn(f64) -> f64) -> f64 {
        let search = Self { bounds, start: (bounds[0] * bounds[1]).sqrt(), tolerance: 1e-4, most_runs: 40 };
        let Ok(setting) = search.run(|setting| Ok::<_, std::convert::Infallible>(ratio_at(setting)));
        setting
    }

    /// `ratio_at` gives the figure as a multiple of the wanted one. Returns the best setting that was tried.
    ///
    /// Most figures are nearly a power of their setting, so it takes secants of logarithms. Where chance makes one
    /// point the wrong way, it halves the range that is left.
    pub fn run<E>(self, mut ratio_at: impl FnMut(f64) -> Result<f64, E>) -> Result<f64, E> {
        let [first, last] = self.bounds.map(f64::ln);
        let setting = |place: f64| (first + place * (last - first)).exp();
        let mut place = ((self.start.ln() - first) / (last - first)).clamp(0.0, 1.0);
        let (mut below, mut above, mut tried) = (None, None, Vec::<(f64, f64)>::new());
        while tried.len() < self.most_runs && tried.iter().all(|other| (other.0 - place).abs() > 1e-4) {
            let error = ratio_at(setting(place))?.clamp(1e-9, 1e9).ln();
            let slope = tried.last().map_or((last - first).abs(), |other| (error - other.1) / (place - other.0));
            tried.push((place, error));
            if error.abs() <= self.tolerance {
                break;
            }
            *(if error < 0.0 { &mut below } else { &mut above }) = Some(place);
            let secant = place - error / slope.max(1e-9);
            place = match below.zip(above) {
                Some((below, above)) if !(below < secant && secant < above) => f64::midpoint(below, above),
                _ => secant.clamp(0.0, 1.0),
            };
        }
        // A setting that does little stays as near to its start as will do.
        let least = tried.iter().map(|own| own.1.abs()).fold(f64::INFINITY, f64::min);
        let best = tried.iter().find(|own| own.1.abs() <= least + self.tolerance / 2.0);
        Ok(best.map_or(self.start, |best| setting(best.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn solve(bounds: [f64; 2], ratio: fn(f64) -> f64) -> f64 {
        Search { bounds, start: 10.0, tolerance: 1e-4, most_runs: 10 }.run(|at| Ok::<_, ()>(ratio(at))).unwrap()
    }

    #[test]
    fn it_finds_a_root_from_either_end() {
        assert!((solve([1.0, 1000.0], |at| (at + 50.0) / 250.0) - 200.0).abs() < 0.1);
        assert!((solve([1000.0, 1.0], |at| 9.0 / (at * at)) - 3.0).abs() < 0.01);
    }

    #[test]
    fn a_figure_out_of_reach_gives_the_bound_and_a_fixed_one_the_start() {
        assert!((solve([1.0, 100.0], |at| at / 500.0) - 100.0).abs() < 1e-6);
        assert!((solve([1.0, 100.0], |_| 0.5) - 10.0).abs() < 1e-6);
    }
}
