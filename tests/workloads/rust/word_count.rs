//! Threads count the words of one read-only text into maps of their own.

mod harness;

use std::collections::HashMap;

fn count_words(text: &str) -> u64 {
    harness::repeat(|| {
        let mut counts = HashMap::<&str, u32>::new();
        for word in text.split(' ') {
            *counts.entry(word).or_default() += 1;
        }
        std::hint::black_box(counts);
    })
}

fn main() {
    let word = |index| format!("{:x} ", harness::compute(index, 2) % 500);
    let text: String = (0..20_000).map(word).collect();
    harness::run(&[&|| count_words(&text), &|| count_words(&text)]);
}
