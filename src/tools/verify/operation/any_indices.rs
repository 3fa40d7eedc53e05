//! An operation whose indices, lengths and block tables hold anything.

use std::{collections::HashSet, fmt, iter};

use fastrand::Rng;

use super::{Contents, Given, Operation, whole};
use crate::{
    Device,
    ElementType::{self, F16, I32},
    Kernel, Result,
    tools::{
        reference::Range,
        verify::group::{Check, Running},
    },
};

/// Its result is not known, but nothing around its tensors may change, and none of the NaN there may
/// come into them. In half the cases indices repeat, and then racing stores can make any bits.
pub(in crate::tools::verify) struct AnyIndices(Operation);

fn any_index(random: &mut Rng) -> i32 {
    match random.u8(..8) {
        0 | 1 => random.i32(..),
        // Where a sum or a product with a stride wraps.
        2 => (1i32 << random.u8(16..32)).wrapping_add(random.i32(-2..=2)),
        3..6 => random.i32(-2..20),
        _ => random.i32(0..300),
    }
}

impl Operation {
    pub fn with_any_indices(mut self, random: &mut Rng) -> AnyIndices {
        let repeats = random.bool();
        for Given { ty, layout, contents } in &mut self.tensors {
            match contents {
                _ if *ty == I32 => {
                    let mut seen = HashSet::new();
                    let indices = iter::repeat_with(|| any_index(random))
                        .filter(|&index| repeats || seen.insert(index));
                    *contents =
                        Contents::Listed(indices.take(layout.len()).map(f64::from).collect());
                }
                Contents::Sentinels => *contents = Contents::Drawn(whole),
                Contents::Listed(values) => {
                    values
                        .iter_mut()
                        .filter(|x| x.is_nan() || **x == f64::INFINITY)
                        .for_each(|x| *x = 0.0);
                }
                Contents::Drawn(_) => {}
            }
        }
        let numbers = |Given { ty, layout, .. }: &Given| {
            let number = Range(f64::NEG_INFINITY, if *ty == F16 { 65504.0 } else { 1e30 });
            vec![if repeats { Range::ANY } else { number }; layout.len()]
        };
        let allowed: Vec<_> = self.tensors.iter().map(numbers).collect();
        AnyIndices(Self { expect: Box::new(move |_| allowed.clone()), ..self })
    }
}

impl Check for AnyIndices {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn types(&self) -> [ElementType; 2] {
        self.0.types()
    }

    fn compile(&self, device: &Device, kernel: Option<Kernel>) -> Result<()> {
        self.0.compile(device, kernel)
    }

    fn run<'a>(&'a self, device: &'a Device, kernel: Option<Kernel>) -> Running<'a> {
        Box::pin(self.0.check(device, kernel, 1))
    }
}

impl fmt::Display for AnyIndices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
