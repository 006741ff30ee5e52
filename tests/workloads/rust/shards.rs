//! A rate limiter with a shard for each thread. No mutex is ever contended, but they share a line.

mod harness;

use std::sync::Mutex;

#[derive(Default)]
struct Bucket {
    tokens: u64,
    refused: u64,
}

#[derive(Default)]
#[cfg_attr(padded, repr(align(128)))]
struct Shard(Mutex<Bucket>);

fn admit_requests(shard: &Shard) -> u64 {
    let mut request = 0;
    harness::repeat(|| {
        request = harness::compute(request, 8);
        let mut bucket = shard.0.lock().unwrap();
        match bucket.tokens.checked_sub(request & 3) {
            Some(left) => bucket.tokens = left,
            None => *bucket = Bucket { tokens: 1000, refused: bucket.refused + 1 },
        }
    })
}

fn main() {
    let shards = Box::new(harness::Aligned(<[Shard; 2]>::default()));
    harness::run(&[&|| admit_requests(&shards.0[0]), &|| admit_requests(&shards.0[1])]);
}
