//! Every operator, with its operands.

use std::{fmt::Display, sync::Arc};

use warptile::{
    Combine, Expr, Gather, KernelSource, Launch, Map, Norm, Plan, Quantize, Quantized, Reduce,
    Result, Rounding, Route, Scatter, Softmax, Tensor, TopK,
};

use crate::{
    Array, Attend, Convolve, Expression, Factor, Matmul, Pooled, array::Written, error, named,
};

/// An operator with all but its first output. The fields are as in the Rust type of the same name.
#[derive(Clone)]
#[expect(missing_docs, reason = "those types document them")]
pub enum Operator {
    Matmul(Box<Matmul>),
    /// A list of products, and the outputs of all but the first.
    Matmuls(Vec<Matmul>, Vec<Array>),
    Attention(Box<Attend>),
    Conv(Box<Convolve>),
    Pool(Box<Pooled>),
    Map(Expression),
    Softmax {
        input: Expression,
        epilogue: Expression,
    },
    Norm {
        /// Whether it is a layer norm, and not an RMS norm.
        centers: bool,
        input: Expression,
        epsilon: f64,
        weight: Option<Array>,
        bias: Option<Array>,
        residual: Option<Array>,
        epilogue: Expression,
    },
    Reduce {
        /// That of a constructor of [`Reduce`].
        name: String,
        input: Expression,
        epilogue: Expression,
    },
    TopK {
        input: Expression,
        k: usize,
        largest: bool,
        indices: Array,
    },
    Gather {
        table: Factor,
        indices: Array,
        epilogue: Expression,
    },
    Scatter {
        rows: Array,
        indices: Array,
        epilogue: Expression,
    },
    /// Its first output is the tokens.
    Route {
        choices: Array,
        ends: Array,
        rows: Array,
    },
    Combine {
        table: Array,
        indices: Array,
        weights: Array,
        epilogue: Expression,
    },
    Copy(Array, Rounding),
    Quantize {
        input: Array,
        scales: Array,
    },
    Dequantize(Arc<Quantized>),
}

/// What a [`Plan`] tells.
pub struct Planned {
    /// What it chose, and why.
    pub description: String,
    /// The name of a product's kernel.
    pub kernel: Option<String>,
    /// [`Plan::workspace_bytes`].
    pub workspace_bytes: usize,
    /// [`Plan::source`].
    pub source: Result<Vec<KernelSource>>,
}

impl Planned {
    fn of<Choice>(plan: &Plan<Choice>, kernel: Option<String>) -> Self
    where
        Plan<Choice>: Display,
    {
        let (description, workspace_bytes) = (plan.to_string(), plan.workspace_bytes());
        Self { description, kernel, workspace_bytes, source: plan.source() }
    }
}

/// Gives a workspace of at least so many bytes.
type Allocate<'a> = &'a mut dyn FnMut(usize) -> Result<Tensor<u8>>;

enum Verb<'a> {
    Bind(Option<Allocate<'a>>),
    Plan,
    Tune,
}

enum Made {
    Launch(Launch),
    Plan(Planned),
}

impl Operator {
    /// Whether it uses what its output held before.
    pub fn reads_output(&self) -> bool {
        match self {
            Self::Scatter { .. } => true,
            Self::Matmul(matmul) => matmul.reads_output(),
            Self::Matmuls(list, _) => list.first().is_some_and(Matmul::reads_output),
            _ => self.expressions().into_iter().flatten().any(Expression::reads_output),
        }
    }

    /// Binds it to `output`. Any workspace is from `allocate`, or without that the device's.
    pub fn bind(self, output: Array, allocate: Option<Allocate<'_>>) -> Result<Launch> {
        match self.apply(output, Verb::Bind(allocate))? {
            Made::Launch(launch) => Ok(launch),
            Made::Plan(_) => unreachable!("it was to bind"),
        }
    }

    /// Compiles it for an output like `output`. A product, attention or a convolution can be tuned first.
    pub fn plan(self, output: Array, tune: bool) -> Result<Planned> {
        match self.apply(output, if tune { Verb::Tune } else { Verb::Plan })? {
            Made::Plan(plan) => Ok(plan),
            Made::Launch(_) => unreachable!("it was to plan"),
        }
    }

    /// Its input and its epilogue.
    fn expressions(&self) -> [Option<&Expression>; 2] {
        match self {
            Self::Matmul(matmul) => [None, Some(&matmul.epilogue)],
            Self::Attention(own) => [Some(&own.mask), Some(&own.epilogue)],
            Self::Conv(own) => [None, Some(&own.epilogue)],
            Self::Pool(own) => [None, Some(&own.epilogue)],
            Self::Map(input) | Self::TopK { input, .. } => [Some(input), None],
            Self::Softmax { input, epilogue }
            | Self::Norm { input, epilogue, .. }
            | Self::Reduce { input, epilogue, .. } => [Some(input), Some(epilogue)],
            Self::Gather { epilogue, .. }
            | Self::Scatter { epilogue, .. }
            | Self::Combine { epilogue, .. } => [None, Some(epilogue)],
            Self::Matmuls(..)
            | Self::Route { .. }
            | Self::Copy(..)
            | Self::Quantize { .. }
            | Self::Dequantize(_) => [None; 2],
        }
    }

    /// What it writes beside its first output and what its expressions save.
    fn second_output(&self) -> Option<&Array> {
        match self {
            Self::Matmul(matmul) => matmul.indices.as_ref(),
            Self::Attention(own) => own.log_sum_exp.as_ref(),
            Self::Norm { residual, .. } => residual.as_ref(),
            Self::TopK { indices, .. } => Some(indices),
            Self::Quantize { scales, .. } => Some(scales),
            Self::Route { rows, .. } => Some(rows),
            _ => None,
        }
    }

    fn apply(mut self, mut output: Array, verb: Verb<'_>) -> Result<Made> {
        match &mut self {
            Self::Matmul(matmul) => matmul.make_matrices(&mut output)?,
            Self::Matmuls(list, later) if matches!(verb, Verb::Bind(_)) => {
                later.insert(0, output);
                return Matmul::bind_list(list, later).map(Made::Launch);
            }
            _ => {}
        }
        let (mut first, mut second) =
            (output.to_write(), self.second_output().map(Array::to_write));
        let (mut d, second) = (first.view_mut(), second.as_mut().map(Written::view_mut));

        let [input, epilogue] = self.expressions().map(|x| x.filter(|x| !x.0.is_empty()));
        let [mut early, mut late] =
            [input, epilogue].map(|x| x.map_or(vec![], Expression::written));
        let given = input.map(|x| x.build(&mut early)).transpose()?;
        let input = || given.clone().ok_or_else(|| error!(InvalidProblem, "the input is missing"));
        let epilogue = epilogue.map(|x| x.build(&mut late)).transpose()?;

        macro_rules! ended {
            ($operator:expr) => {
                epilogue.into_iter().fold($operator, |operator, then| operator.epilogue(then))
            };
        }
        macro_rules! made {
            ($operator:expr, $($to:ident),+ $(; $kernel:expr)?) => {
                match ($operator, verb) {
                    (x, Verb::Bind(None)) => x.bind($($to),+).map(Made::Launch),
                    (x, Verb::Bind(Some(f))) => x.bind_allocating($($to),+, f).map(Made::Launch),
                    (x, _) => x.plan($(&$to),+).map(|plan| {
                        Made::Plan(Planned::of(&plan, None$(.or($kernel(&plan)))?))
                    }),
                }
            };
        }
        match &self {
            Self::Matmul(matmul) => {
                let gemm = ended!(matmul.gemm(second)?);
                if matches!(verb, Verb::Tune) {
                    gemm.tune(&d)?;
                }
                made!(gemm, d; |plan: &Plan| Some(plan.kernel().to_string()))
            }
            Self::Matmuls(..) => Err(error!(InvalidProblem, "a list of products has no plan")),
            Self::Attention(own) => {
                let attention = ended!(own.attention(given, second));
                if matches!(verb, Verb::Tune) {
                    attention.tune(&d)?;
                }
                made!(attention, d)
            }
            Self::Conv(own) => {
                let conv = ended!(own.conv());
                if matches!(verb, Verb::Tune) {
                    conv.tune(&d)?;
                }
                made!(conv, d)
            }
            Self::Pool(own) => made!(ended!(own.pool()?), d),
            Self::Map(_) => made!(Map::new(input()?), d),
            Self::Softmax { .. } => made!(ended!(Softmax::new(input()?)), d),
            Self::Norm { centers, epsilon, weight, bias, .. } => {
                let norm = if *centers { Norm::layer(input()?) } else { Norm::rms(input()?) };
                let norm = weight.iter().fold(norm, |norm, weight| norm.weight(weight.view()));
                let norm = bias.iter().fold(norm, |norm, bias| norm.bias(bias.view()));
                made!(ended!(second.into_iter().fold(norm, Norm::residual).epsilon(*epsilon)), d)
            }
            Self::Reduce { name, .. } => made!(ended!(reduce(name, input()?)?), d),
            Self::TopK { k, largest, .. } => {
                let (top, indices) = (TopK::new(input()?, *k), second.expect("it has indices"));
                made!(if *largest { top } else { top.smallest() }, d, indices)
            }
            Self::Gather { table, indices, .. } => {
                let gather = match table {
                    Factor::Dense(table) => Gather::new(table.view(), indices.view()),
                    Factor::Quantized(table) => Gather::quantized(table, indices.view()),
                };
                made!(ended!(gather), d)
            }
            Self::Quantize { input, .. } => {
                let scales = second.expect("it has scales");
                made!(Quantize::new(input.view()), d, scales)
            }
            Self::Dequantize(weights) => made!(weights.dequantize(), d),
            Self::Scatter { rows, indices, .. } => {
                made!(ended!(Scatter::new(rows.view(), indices.view())), d)
            }
            Self::Route { choices, ends, .. } => {
                let (route, mut ends) = (Route::new(choices.view()), ends.to_write());
                let (ends, rows) = (ends.view_mut(), second.expect("it has rows"));
                made!(route, ends, d, rows)
            }
            Self::Combine { table, indices, weights, .. } => {
                made!(ended!(Combine::new(table.view(), indices.view(), weights.view())), d)
            }
            Self::Copy(source, rounding) => match verb {
                Verb::Bind(_) => d.bind_copy_rounded(source.view(), *rounding).map(Made::Launch),
                _ => Err(error!(InvalidProblem, "a copy has no plan")),
            },
        }
    }
}

fn reduce<'a>(name: &str, input: Expr<'a>) -> Result<Reduce<'a>> {
    let all = [
        ("sum", Reduce::sum as fn(Expr<'a>) -> _),
        ("mean", Reduce::mean),
        ("max", Reduce::max),
        ("min", Reduce::min),
        ("argmax", Reduce::argmax),
        ("argmin", Reduce::argmin),
    ];
    Ok(named("reduction", name, &all)?(input))
}
