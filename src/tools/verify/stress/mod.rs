//! Seeded property tests of whole products.

mod extremes;
mod products;

use proptest::test_runner::{Config, RngSeed, TestRunner};

fn runner(seed: u64, cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(seed);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}
