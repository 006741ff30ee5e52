//! Predicts where an instruction will be next, if it leaves each line before a window can open on
//! it.

use std::time::Duration;

use c2c_model::{Address, LineSize, RecentSample};

use super::recent::RecentSamples;

/// So many samples in a row, each further on than the last, show a steady advance.
const MIN_SAMPLES: usize = 5;
/// How far ahead to predict. It is long enough to open a window, and for the pace to vary.
const LEAD: Duration = Duration::from_millis(6);

pub fn predict(sample: &RecentSample, recent: &RecentSamples, size: LineSize) -> Option<Address> {
    let own = recent.samples.iter().filter(|it| (it.tid, it.code) == (sample.tid, sample.code));
    let mut path: Vec<_> = own.filter_map(|it| Some((it.time, it.address?))).collect();
    path.sort_unstable();
    let ((start, first), (end, last)) = (*path.first()?, *path.get(MIN_SAMPLES - 1..)?.last()?);
    let moved = |from: Address, to: Address| to.0.wrapping_sub(from.0).cast_signed();
    let mut steps = path.array_windows().map(|[(_, from), (_, to)]| moved(*from, *to));
    let total = moved(first, last);
    let stride = steps.try_fold(0, |stride, step| {
        let goes_on = step.signum() == total.signum() && step.unsigned_abs() >= size.bytes();
        goes_on.then(|| greatest_common_divisor(stride, step.unsigned_abs()))
    })?;
    let further = (recent.now.since(end) + LEAD).div_duration_f64(end.since(start));
    let strides = (total as f64 * further / stride as f64).round() as i64;
    Some(last.plus(strides.cast_unsigned().wrapping_mul(stride)))
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::recent;

    /// Returns the prediction from samples that are a millisecond apart, at the time of the last.
    fn after(addresses: &[u64]) -> Option<u64> {
        let sample = |(address, index): (&u64, u64)| recent(*address, "Ar0", index * 1_000_000);
        let samples: Vec<_> = addresses.iter().zip(0..).map(sample).collect();
        let (last, size) = (*samples.last()?, LineSize::default());
        predict(&last, &RecentSamples::new(samples, size, last.time), size).map(|address| address.0)
    }

    #[test]
    fn a_steady_advance_leads_to_a_later_element() {
        assert_eq!(after(&[8, 392, 904, 1288, 1672]), Some(8 + 33 * 128));
        assert_eq!(after(&[9000, 8900, 8800, 8700, 8600]), Some(8000));
    }

    #[test]
    fn few_samples_one_line_and_random_addresses_lead_nowhere() {
        let paths =
            [&[0, 128, 256, 384][..], &[0, 8, 16, 24, 32], &[0, 640, 128, 768, 1024], &[7; 6]];
        assert_eq!(paths.map(after), [None; 4]);
    }
}
