//! The activation functions, as the host evaluates them.

use std::{f64::consts, fmt, str::FromStr};

use crate::base::error::{Error, Result, error};

/// A function applied to each element of the result. It prints and parses as `relu`, `gelu`,
/// `gelu-tanh`, `silu`, `sigmoid` or `tanh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`, keeping NaN.
    Relu,
    /// `x·Φ(x)`, through the error function.
    Gelu,
    /// GELU's tanh approximation, as in GPT-2.
    GeluTanh,
    /// `x·sigmoid(x)`.
    Silu,
    /// `1 / (1 + exp(−x))`.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
}

impl Activation {
    pub(crate) const ALL: [Self; 6] =
        [Self::Relu, Self::Gelu, Self::GeluTanh, Self::Silu, Self::Sigmoid, Self::Tanh];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Relu => "relu",
            Self::Gelu => "gelu",
            Self::GeluTanh => "gelu-tanh",
            Self::Silu => "silu",
            Self::Sigmoid => "sigmoid",
            Self::Tanh => "tanh",
        }
    }

    pub(crate) fn eval(self, x: f64) -> f64 {
        let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
        // A closed gate gives zero even for an infinite x.
        let gated = |gate: f64| if gate == 0.0 { 0.0 } else { x * gate };
        match self {
            Self::Relu if x < 0.0 => 0.0,
            Self::Relu => x,
            Self::Gelu => gated(0.5 * libm::erfc(-x * consts::FRAC_1_SQRT_2)),
            Self::GeluTanh => {
                let scale = consts::FRAC_2_SQRT_PI * consts::SQRT_2;
                gated(sigmoid(scale * (x + 0.044715 * x * x * x)))
            }
            Self::Silu => gated(sigmoid(x)),
            Self::Sigmoid => sigmoid(x),
            Self::Tanh => x.tanh(),
        }
    }
}

impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Activation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|activation| activation.name() == text).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            error!(InvalidProblem, "unknown activation {text:?}: the activations are {names}")
        })
    }
}
