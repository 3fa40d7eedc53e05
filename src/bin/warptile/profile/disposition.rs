//! A result in a word of CUTLASS's.

use warptile::{
    __cli::{Check, Measurement, Timing},
    Error, ErrorKind,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Disposition {
    Passed,
    NotVerified,
    Incorrect,
    NotSupported,
    Failed,
}

impl Disposition {
    pub fn of(measurement: &Measurement) -> Self {
        Self::of_outcome(&measurement.outcome)
    }

    pub fn of_outcome(outcome: &Result<Timing, Error>) -> Self {
        match outcome {
            Ok(Timing { check: Check::Passed, .. }) => Self::Passed,
            Ok(Timing { check: Check::Skipped, .. }) => Self::NotVerified,
            Ok(Timing { check: Check::Wrong(_), .. }) => Self::Incorrect,
            Err(why) => Self::of_error(why),
        }
    }

    pub fn of_error(why: &Error) -> Self {
        if why.kind() == ErrorKind::NotSupported { Self::NotSupported } else { Self::Failed }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::NotVerified => "not_verified",
            Self::Incorrect => "incorrect",
            Self::NotSupported => "not_supported",
            Self::Failed => "failed",
        }
    }
}
