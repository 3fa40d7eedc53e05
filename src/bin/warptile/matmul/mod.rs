//! `warptile matmul`: multiplies arrays from files, as `numpy.matmul` would.

mod array;
mod device;
mod output;
mod range;
mod read;
mod shapes;
mod types;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use warptile::{Activation, Complex, Dynamic, ElementType, Gemm, Plan, Tensor};

use crate::{DeviceFlags, product_flags::ProductFlags, split::SplitMode, values::complex};
use array::Array;
use output::Output;
use range::Range;
use shapes::{Batches, Tuple};

#[derive(clap::Args)]
#[command(after_help = "D = activation(alpha·A·B + beta·C + bias). An operand is FILE.npy or \
    FILE.safetensors:TENSOR. Shapes follow numpy.matmul, and C and the bias broadcast to D.")]
pub struct Args {
    /// The left factor
    a: PathBuf,
    /// The right factor
    b: PathBuf,
    /// Where to write D
    #[arg(long, short, value_name = "D.npy")]
    output: PathBuf,
    /// Swap A's last two axes
    #[arg(long)]
    trans_a: bool,
    /// Swap B's last two axes
    #[arg(long)]
    trans_b: bool,
    /// Add beta times this
    #[arg(long, value_name = "FILE")]
    c: Option<PathBuf>,
    /// Scale the product, by a number like 0.5 or 1-2j
    #[arg(long, value_name = "X", default_value = "1", allow_hyphen_values = true)]
    #[arg(value_parser = complex)]
    alpha: Complex<f64>,
    /// Scale C [default: 1]
    #[arg(long, value_name = "X", requires = "c", allow_hyphen_values = true)]
    #[arg(value_parser = complex)]
    beta: Option<Complex<f64>>,
    /// Add this
    #[arg(long, value_name = "FILE")]
    bias: Option<PathBuf>,
    /// Convert A and B to f16, bf16, f32, f64, e4m3, e5m2, cf32, cf64, i8, u8, i4, u4 or b1; a pair
    /// such as u8,i8 gives each its own
    #[arg(long = "type", value_name = "T", value_delimiter = ',')]
    types: Vec<ElementType>,
    /// D's type [default: the factors', but i32 for integers and bf16 for FP8]
    #[arg(long, value_name = "T")]
    out_type: Option<ElementType>,
    #[command(flatten)]
    product: ProductFlags,
}

pub fn run(args: &Args, flags: &DeviceFlags) -> Result<()> {
    let output = Output::check(&args.output)?;
    let a = read::array("A", &args.a)?.transposed_if(args.trans_a);
    let b = read::array("B", &args.b)?.transposed_if(args.trans_b);
    let [c, bias] = [("C", &args.c), ("the bias", &args.bias)]
        .map(|(name, path)| path.as_deref().map(|path| read::array(name, path)).transpose());
    let terms = [c?, bias?];
    let batches = Batches::new(&a, &b, &terms)?;

    ensure!(args.types.len() <= 2, "--type takes one type, or one for A and one for B");
    let factor_types = match args.types[..] {
        [] => types::common(&a, &b)?,
        [first, ..] => [first, args.types[args.types.len() - 1]],
    };
    let is_complex = factor_types[0].is_complex() || args.adds_imaginary_parts(&terms);
    let out_type = args.out_type.unwrap_or(types::output(factor_types[0], is_complex));
    ensure!(out_type.is_complex() || !is_complex, "D is complex, so --out-type is cf32 or cf64");
    let activates = args.product.activation.is_some();
    ensure!(
        !(out_type.is_complex() && activates),
        "--activation is for real numbers, and D is complex"
    );
    if args.types.is_empty() {
        terms.iter().flatten().try_for_each(types::check_survives)?;
    }
    let factors = [(&a, factor_types[0]), (&b, factor_types[1])];
    let range = Range::new(factors, batches.depth(), args.scales().map(Complex::norm), &terms);
    let out_type = range.output(out_type, args.out_type.is_some());
    if args.out_type.is_none() && !out_type.is_float() && args.makes_fractions(&terms) {
        eprintln!("note: D is rounded to {out_type}: --out-type f32 would keep its fractions");
    }

    let device = device::open(&flags.for_kernel(args.product.kernel), factor_types, out_type)?;
    let factors = [a.upload(&device, factor_types[0])?, b.upload(&device, factor_types[1])?];
    let [c, bias] = terms.map(|term| {
        let upload = |term: Array| {
            let ty = types::of_term(&term, factor_types[0], out_type);
            term.upload(&device, ty)
        };
        term.map(upload).transpose()
    });
    let shape = Tuple(&batches.shape);
    let mut d = Tensor::zeros_of(&device, out_type, [batches.len()])
        .with_context(|| format!("no room for D, of shape {shape}"))?;
    let plan = multiply(args, &batches, &factors, &[c?, bias?], &mut d).map_err(|why| {
        if args.product.kernel.is_some() { why.into() } else { device::with_advice(why, &device) }
    })?;

    output.write(&d, &batches.shape)?;
    let by = plan.map(|plan| {
        let split = Some(plan.split_k()).filter(|split| split.slices() > 1);
        let split = split.map(|split| format!(" (split-K {})", SplitMode::describe(split)));
        format!(", by {}{} on {}", plan.kernel(), split.unwrap_or_default(), device.info().name)
    });
    eprintln!("{}: {shape} {out_type}{}", args.output.display(), by.unwrap_or_default());
    Ok(())
}

impl Args {
    fn scales(&self) -> [Complex<f64>; 2] {
        [self.alpha, self.beta.unwrap_or(1.0.into())]
    }

    fn adds_imaginary_parts(&self, terms: &[Option<Array>; 2]) -> bool {
        self.scales().iter().any(|scale| scale.im != 0.0)
            || terms.iter().flatten().any(|term| term.stored.is_complex())
    }

    fn makes_fractions(&self, terms: &[Option<Array>; 2]) -> bool {
        self.scales().iter().any(|scale| scale.re.fract() != 0.0)
            || self.product.activation.is_some_and(|activation| activation != Activation::Relu)
            || terms.iter().flatten().any(|term| term.stored.is_float())
    }
}

/// Enqueues every product, and gives the first one's plan.
fn multiply(
    args: &Args,
    batches: &Batches,
    [a, b]: &[Tensor<Dynamic>; 2],
    [c, bias]: &[Option<Tensor<Dynamic>>; 2],
    d: &mut Tensor<Dynamic>,
) -> warptile::Result<Option<Plan>> {
    let ([alpha, beta], mut plan) = (args.scales(), None);
    for [in_a, in_b, in_c, in_bias, in_d] in batches.layouts() {
        let mut gemm =
            args.product.apply(Gemm::new(a.view_as(in_a)?, b.view_as(in_b)?).alpha(alpha));
        if let Some(c) = c {
            gemm = gemm.c(c.view_as(in_c)?).beta(beta);
        }
        if let Some(bias) = bias {
            gemm = gemm.bias(bias.view_as(in_bias)?);
        }
        if plan.is_none() {
            plan = Some(gemm.plan(d.view_as(in_d)?)?);
        }
        gemm.run(d.view_mut_as(in_d)?)?;
    }
    Ok(plan)
}
