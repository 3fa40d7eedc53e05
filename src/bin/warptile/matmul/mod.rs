//! `warptile matmul`: multiplies arrays from files, as `numpy.matmul` would.

mod device;
mod output;
mod range;
mod shapes;
mod types;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use warptile::{
    Activation, Complex, Dynamic,
    ElementType::{self, BF16, F16, F32},
    Gemm, Plan, Quantized, Tensor,
};

use crate::{
    DeviceFlags,
    arrays::{self, Array, Reading, Tuple},
    product_flags::ProductFlags,
    split::SplitMode,
    values::complex,
};
use output::Output;
use range::Range;
use shapes::Batches;

#[derive(clap::Args)]
#[command(after_help = "D = activation(alpha·A·B + beta·C + bias). An operand is FILE.npy, \
    FILE.gguf:TENSOR, FILE.safetensors:TENSOR or FILE.safetensors.index.json:TENSOR. A layer's name \
    stands for its N x K weight, even of GPTQ, AWQ or FP8. Shapes follow numpy.matmul, and C and the \
    bias broadcast to D.")]
pub struct Args {
    /// The left factor
    a: PathBuf,
    /// The right factor
    b: PathBuf,
    /// Where to write D, or - for standard output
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
    /// Multiply an 8-bit factor by the scale that its model stores beside it
    #[arg(long, alias = "dequantise")]
    dequantize: bool,
    #[command(flatten)]
    product: ProductFlags,
}

/// B on the device.
enum Factor {
    Dense(Tensor<Dynamic>),
    Quantized(Box<Quantized>),
}

pub fn run(args: &Args, flags: &DeviceFlags) -> Result<()> {
    flags.check_output(&args.output)?;
    let output = Output::check(&args.output)?;
    ensure!(args.types.len() <= 2, "--type takes one type, or one for A and one for B");
    let named = args.types.first().zip(args.types.last()).map(|(&a, &b)| [a, b]);
    let checked = |types| device::check_factors(types, &args.product).map(|()| types);
    let named = named.map(checked).transpose()?;

    let ([a, b], scale) = args.read_factors(named)?;
    let scales = [args.alpha * scale, args.beta.unwrap_or(1.0.into())];
    let terms = args.read_terms()?;
    let batches = Batches::new(&a, &b, &terms)?;
    let own = a.stored.element().filter(|_| b.weights.is_some()).map(|ty| [ty; 2]);
    let common = || own.map_or_else(|| types::common(&a, &b), Ok).and_then(checked);
    let factor_types = named.map_or_else(common, Ok)?;
    let wider = factor_types[usize::from(factor_types[1].bits() > factor_types[0].bits())];
    let is_complex = wider.is_complex() || adds_imaginary_parts(scales, &terms);
    let usual = match types::output(wider, is_complex) {
        ElementType::I32 if scale != 1.0 => F32,
        usual => usual,
    };
    let out_type = args.out_type.unwrap_or(usual);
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
    let range = Range::new(factors, batches.depth(), scales.map(Complex::norm), &terms);
    let out_type = range.output(out_type, args.out_type.is_some());
    if args.out_type.is_none() && !out_type.is_float() && args.makes_fractions(scales, &terms) {
        note!("D is rounded to {out_type}: --out-type f32 would keep its fractions");
    }

    let term_types =
        terms.each_ref().map(|x| x.as_ref().map(|x| types::of_term(x, wider, out_type)));
    let types = device::Types { factors: factor_types, terms: term_types, output: out_type };
    let device = device::open(&flags.for_kernel(args.product.kernel), types)?;
    let b = match &b.weights {
        Some(weights) => {
            let weights = weights.load(&device, [b.shape[1], b.shape[0]]);
            Factor::Quantized(weights.context("cannot put B on the device")?.into())
        }
        None => Factor::Dense(b.upload(&device, factor_types[1])?),
    };
    let factors = (a.upload(&device, factor_types[0])?, b);
    let upload =
        |term: Option<Array>, ty| term.zip(ty).map(|(x, ty)| x.upload(&device, ty)).transpose();
    let [c, bias] = terms;
    let terms = [upload(c, term_types[0])?, upload(bias, term_types[1])?];
    let shape = Tuple(&batches.shape);
    let mut d = Tensor::zeros_of(&device, out_type, [batches.len()])
        .with_context(|| format!("no room for D, of shape {shape}"))?;
    let plan = multiply(&args.product, scales, &batches, &factors, &terms, &mut d)?;

    output.write(&d, &batches.shape)?;
    let by = plan.map(|plan| {
        let split = Some(plan.split_k()).filter(|split| split.slices() > 1);
        let split = split.map(|split| format!(" (split-K {})", SplitMode::describe(split)));
        format!(", by {}{} on {}", plan.kernel(), split.unwrap_or_default(), device.info().name)
    });
    say!("{}: {shape} {out_type}{}", args.output.display(), by.unwrap_or_default());
    Ok(())
}

impl Args {
    /// A and B, and what their product is yet to be multiplied by.
    fn read_factors(&self, types: Option<[ElementType; 2]>) -> Result<([Array; 2], f64)> {
        let read = |x: usize, name, path| {
            let types = types.as_ref().map_or(&[][..], |types| &types[x..=x]);
            arrays::read(
                path,
                Reading { name, types, dequantize: self.dequantize, has_alpha: true },
            )
        };
        let ((a, of_a), (b, of_b)) = (read(0, "A", &self.a)?, read(1, "B", &self.b)?);
        if self.dequantize && of_a.or(of_b).is_none() {
            note!(
                "--dequantize has no effect on A and B: neither has 8 bits and a scale beside it"
            );
        }
        // Kernels decode only a layer's weight, by which activations are multiplied.
        let a = a.dequantized()?;
        let [of_left, of_right] = types.map_or([a.stored.element(); 2], |types| types.map(Some));
        let is_layer = self.trans_b && b.shape.len() == 2 && of_left == of_right;
        let decodes = is_layer && matches!(of_left, Some(F16 | BF16 | F32));
        let b = if decodes { b } else { b.dequantized()? };
        let factors = [a.transposed_if(self.trans_a), b.transposed_if(self.trans_b)];
        Ok((factors, of_a.into_iter().chain(of_b).product()))
    }

    /// C and the bias.
    fn read_terms(&self) -> Result<[Option<Array>; 2]> {
        let types: Vec<_> = self.types.iter().copied().chain(self.out_type).collect();
        let read = |name, path: &Option<PathBuf>| {
            let how =
                Reading { name, types: &types, dequantize: self.dequantize, has_alpha: false };
            path.as_ref().map(|path| arrays::read(path, how)?.0.dequantized()).transpose()
        };
        Ok([read("C", &self.c)?, read("the bias", &self.bias)?])
    }

    fn makes_fractions(&self, scales: [Complex<f64>; 2], terms: &[Option<Array>; 2]) -> bool {
        scales.iter().any(|scale| scale.re.fract() != 0.0)
            || self.product.activation.is_some_and(|activation| activation != Activation::Relu)
            || terms.iter().flatten().any(|term| term.stored.is_float())
    }
}

fn adds_imaginary_parts(scales: [Complex<f64>; 2], terms: &[Option<Array>; 2]) -> bool {
    scales.iter().any(|scale| scale.im != 0.0)
        || terms.iter().flatten().any(|term| term.stored.is_complex())
}

/// Enqueues every product, and gives the first one's plan.
fn multiply(
    flags: &ProductFlags,
    [alpha, beta]: [Complex<f64>; 2],
    batches: &Batches,
    (a, b): &(Tensor<Dynamic>, Factor),
    [c, bias]: &[Option<Tensor<Dynamic>>; 2],
    d: &mut Tensor<Dynamic>,
) -> warptile::Result<Option<Plan>> {
    let mut plan = None;
    for [in_a, in_b, in_c, in_bias, in_d] in batches.layouts() {
        let gemm = match b {
            Factor::Dense(b) => Gemm::new(a.view_as(in_a)?, b.view_as(in_b)?),
            Factor::Quantized(w) => Gemm::quantized(a.view_as(in_a)?, w),
        };
        let mut gemm = flags.apply(gemm.alpha(alpha));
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
