//! The flags for how products are filled, checked and timed, and by whom.

use std::time::Duration;

use clap::ArgAction::Set;
use warptile::__cli::{Distribution, Method};

use super::values::{boolean, distribution};

#[derive(clap::Args)]
#[command(next_help_heading = "Method")]
pub struct MethodFlags {
    /// What to time [default: warptile, and cublas if it is there]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    pub providers: Vec<Provider>,
    /// uniform,min:X,max:X; gaussian,mean:X,stddev:X; sequential,start:X,delta:X; or identity.
    /// Add `integer` or scale:BITS to round [default: noise in every bit]
    #[arg(long, value_name = "KIND,..", value_parser = distribution)]
    dist: Option<Distribution>,
    /// The same seed gives the same operands
    #[arg(long, value_name = "N", default_value_t = Method::default().seed)]
    seed: u64,
    /// The least launches of warm-up [default: a quarter of those timed]
    #[arg(long, value_name = "N")]
    warmup_iterations: Option<u32>,
    /// About how long to time each kernel for
    #[arg(long, value_name = "MS", default_value_t = Method::default().budget.as_millis() as u32)]
    profiling_duration: u32,
    /// The least launches to time, instead
    #[arg(long, value_name = "N")]
    profiling_iterations: Option<u32>,
    /// A pause before each problem is timed
    #[arg(long, value_name = "MS", default_value_t = 0)]
    sleep_duration: u32,
    /// Whether to time
    #[arg(long, value_name = "BOOL", action = Set, value_parser = boolean, num_args = 0..=1)]
    #[arg(default_value = "true", default_missing_value = "true")]
    profiling_enabled: bool,
    /// Whether to check. Unchecked results get no ratio
    #[arg(long, value_name = "BOOL", action = Set, value_parser = boolean, num_args = 0..=1)]
    #[arg(default_value = "true", default_missing_value = "true")]
    verification_enabled: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Provider {
    #[value(alias = "cutlass")]
    Warptile,
    Cublas,
}

impl MethodFlags {
    pub fn method(&self) -> Method {
        Method {
            distribution: self.dist,
            seed: self.seed,
            checks: self.verification_enabled,
            times: self.profiling_enabled && self.profiling_iterations != Some(0),
            budget: Duration::from_millis(self.profiling_duration.into()),
            warm_up: self.warmup_iterations.map(|count| count as usize),
            launches: self.profiling_iterations.map(|count| count as usize),
            rest: Duration::from_millis(self.sleep_duration.into()),
            ..Method::default()
        }
    }

    pub fn runs_warptile(&self) -> bool {
        self.providers.is_empty() || self.providers.contains(&Provider::Warptile)
    }
}
