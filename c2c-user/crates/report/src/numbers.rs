//! How a report's figures are rounded, and which of them a snapshot leaves out.

/// Rounds to three decimals, as all shares and durations are.
pub fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}

pub fn to_the_microsecond(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

pub fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}
