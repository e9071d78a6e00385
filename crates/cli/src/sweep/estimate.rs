//! A design's figure over its runs, and how sure it is.

use statrs::distribution::{ContinuousCDF, StudentsT};

const CONFIDENCE: f64 = 0.95;

/// A mean, and how far its confidence interval reaches from it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Estimate {
    pub mean: f64,
    pub margin: Option<f64>,
    /// The interval, where long runs have given one. It need not be even about the mean.
    pub bounds: Option<[f64; 2]>,
}

impl Estimate {
    /// Nothing if a sample is missing.
    pub fn of(samples: impl Iterator<Item = Option<f64>>) -> Option<Self> {
        let samples: Vec<_> = samples.collect::<Option<_>>()?;
        let (first, count) = (*samples.first()?, samples.len() as f64);
        let mean =
            if samples.iter().all(|&sample| sample == first) { first } else { samples.iter().sum::<f64>() / count };
        let variance = samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let quantile = StudentsT::new(0.0, 1.0, count - 1.0).ok().map(|t| t.inverse_cdf(0.5 + CONFIDENCE / 2.0));
        Some(Self {
            mean,
            margin: quantile.map(|t| t * (variance / count).sqrt()).filter(|margin| margin.is_finite()),
            bounds: None,
        })
    }

    /// It is wear that adds up, so the mean is of that. A mean of lifetimes would follow the run that wears least.
    pub fn of_lifetimes(samples: impl Iterator<Item = Option<f64>> + Clone) -> Option<Self> {
        let plain = Self::of(samples.clone())?;
        if samples.clone().all(|years| years == Some(plain.mean)) {
            return Some(plain);
        }
        let wear = Self::of(samples.map(|years| years.map(f64::recip)))?;
        Some(Self {
            mean: wear.mean.recip(),
            margin: wear.margin.map(|margin| margin / wear.mean.powi(2)),
            bounds: None,
        })
    }

    /// Takes in the runs' own intervals, if all have one. Their errors of scaling are alike, and do not average out.
    pub fn within(self, intervals: impl Iterator<Item = Option<[f64; 2]>>) -> Self {
        let Some(intervals) = intervals.collect::<Option<Vec<_>>>() else { return self };
        let [low, high] = [0, 1].map(|end| intervals.iter().map(|own| own[end] / intervals.len() as f64).sum::<f64>());
        let margin = self.margin.unwrap_or(0.0);
        let [low, high] = [low.min(self.mean - margin).max(0.0), high.max(self.mean + margin)];
        Self { margin: Some((self.mean - low).max(high - self.mean)), bounds: Some([low, high]), ..self }
    }

    pub fn interval(self) -> Option<[f64; 2]> {
        self.bounds.or(self.margin.map(|margin| [self.mean - margin, self.mean + margin]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lifetimes_are_averaged_by_their_wear() {
        let mean = |years: &[f64]| Estimate::of_lifetimes(years.iter().copied().map(Some)).unwrap().mean;
        assert_eq!(
            [mean(&[2.0, f64::INFINITY]), mean(&[1.0, 3.0]), mean(&[f64::INFINITY; 2])],
            [4.0, 1.5, f64::INFINITY]
        );
    }

    #[test]
    fn the_interval_holds_both_the_runs_own_and_their_spread() {
        let of = |values: &[f64]| {
            let estimate = Estimate::of(values.iter().copied().map(Some)).unwrap();
            estimate
                .within(values.iter().map(|value| Some([value - 1.0, value + 3.0])))
                .interval()
                .unwrap()
                .map(f64::round)
        };
        assert_eq!([of(&[5.0]), of(&[4.0, 5.0, 6.0])], [[4.0, 8.0], [3.0, 8.0]]);
    }

    #[test]
    fn the_interval_is_students() {
        // The deviation is 1, and t is 4.303 for two degrees of freedom.
        let estimate = Estimate::of([4.0, 5.0, 6.0].map(Some).into_iter()).unwrap();
        assert!(estimate.mean == 5.0 && (estimate.margin.unwrap() - 4.303 / 3f64.sqrt()).abs() < 1e-3);
        assert_eq!(Estimate::of([Some(1.0)].into_iter()).unwrap().margin, None);
    }
}
