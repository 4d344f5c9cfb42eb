//! Order statistics.

use std::fmt;

use serde::Serialize;

/// The median, minimum and maximum of a set of samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Spread {
    pub(crate) median: f64,
    pub(crate) min: f64,
    pub(crate) max: f64,
}

impl Spread {
    pub(crate) fn from_samples(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        let samples = sort_samples(samples);
        let (&min, &max) = (samples.first()?, samples.last()?);
        let median = f64::midpoint(samples[(samples.len() - 1) / 2], samples[samples.len() / 2]);
        Some(Self { median, min, max })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, min, max } = *self;
        let decimals =
            [100.0, 10.0, 0.1].into_iter().filter(|&step| max > 0.0 && median < step).count();
        write!(formatter, "{median:.decimals$}")?;
        if min < max {
            write!(formatter, " ({min:.decimals$}–{max:.decimals$})")?;
        }
        Ok(())
    }
}

pub(crate) fn format_cell(spread: Option<Spread>) -> String {
    spread.map_or_else(|| "–".into(), |spread| spread.to_string())
}

pub(crate) fn sort_samples(samples: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_unstable_by(f64::total_cmp);
    samples
}

/// Returns the smallest sample that at least `percent` percent of the samples do not exceed.
pub(crate) fn compute_percentile(sorted: &[f64], percent: usize) -> Option<f64> {
    sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summarises_odd_even_and_empty_sets() {
        assert_eq!(
            Spread::from_samples([900.0, 100.0, 200.0]).unwrap().to_string(),
            "200 (100–900)"
        );
        assert_eq!(Spread::from_samples([0.04, 0.01]).unwrap().to_string(), "0.025 (0.010–0.040)");
        assert_eq!(Spread::from_samples([0.0]).unwrap().to_string(), "0");
        assert_eq!(Spread::from_samples([]), None);
    }

    #[test]
    fn percentiles_use_the_nearest_rank() {
        let samples = sort_samples((1..=200).rev().map(f64::from));
        assert_eq!(
            [50, 99].map(|percent| compute_percentile(&samples, percent)),
            [Some(100.0), Some(198.0)]
        );
        assert_eq!(compute_percentile(&[], 99), None);
    }
}
