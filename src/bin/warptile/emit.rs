//! `warptile emit`: the source of a product's kernels.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use warptile::{
    __cli::{AttentionCase, ConvolutionCase, Weighting},
    BackendKind, Device, ElementType, Gemm, KernelSource, Layout, Plan, SplitK, Tensor, acc, load,
};

use crate::{
    DeviceFlags,
    output_file::OutputFile,
    product_flags::ProductFlags,
    values::{self, Epilogue, extent},
};

#[derive(clap::Args)]
pub struct Args {
    /// Plan for this card, such as h100, sm_75, m2-metal or webgpu [default: the present device]
    #[arg(long, value_name = "NAME")]
    card: Option<String>,
    /// Rows of A and D
    #[arg(long, default_value = "4096", value_parser = extent)]
    m: usize,
    /// Columns of B and D
    #[arg(long, default_value = "4096", value_parser = extent)]
    n: usize,
    /// Columns of A and rows of B
    #[arg(long, default_value = "4096", value_parser = extent)]
    k: usize,
    /// Products in a batch
    #[arg(long = "batch_count", value_name = "N")]
    #[arg(default_value = "1", value_parser = extent)]
    batch_count: usize,
    /// Share the rows among so many groups, each with a B of its own
    #[arg(long, value_name = "N", value_parser = extent, conflicts_with_all = ["batch_count", "attention"])]
    groups: Option<usize>,
    /// The factors' type, where --A and --B name none; a pair such as u8,i8 gives each its own
    #[arg(long = "type", value_name = "T", value_parser = values::factors)]
    types: Option<[ElementType; 2]>,
    /// A's type and layout, as f32, f32:column or *:column [default: f16:row]
    #[arg(long = "A", value_name = "TYPE:LAYOUT")]
    a: Option<values::Tensor>,
    /// B's type and layout [default: A's type, column]
    #[arg(long = "B", value_name = "TYPE:LAYOUT")]
    b: Option<values::Tensor>,
    /// In place of B, quantised weights in a format of `profile`'s, such as q4_k or gptq-g128
    #[arg(long, value_name = "FORMAT", conflicts_with = "b")]
    weights: Option<Weighting>,
    /// In place of a product, causal attention of --m queries and --n keys, in 32 heads of this width
    /// that share 8 of keys
    #[arg(long, value_name = "WIDTH", value_parser = extent)]
    #[arg(conflicts_with_all = ["k", "a", "b", "c", "weights", "beta", "bias", "epilogue", "activation"])]
    attention: Option<usize>,
    /// In place of a product, a convolution by --n filters of this side, on images of 64x64 pixels
    /// with --k channels
    #[arg(long, value_name = "SIDE", value_parser = extent)]
    #[arg(conflicts_with_all = ["m", "a", "b", "c", "weights", "beta", "bias", "epilogue", "activation", "groups", "attention"])]
    convolution: Option<usize>,
    /// The type and layout of C, which the output replaces [default: A's usual output, row]
    #[arg(long = "C", value_name = "TYPE:LAYOUT")]
    c: Option<values::Tensor>,
    /// Add beta times C. Its value is a launch argument, so any gives the same text
    #[arg(long, value_name = "X", num_args = 0..=1, default_missing_value = "1")]
    #[arg(allow_negative_numbers = true)]
    beta: Option<f64>,
    /// Add a bias of the output's type to every row
    #[arg(long)]
    bias: bool,
    /// What follows those terms and the activation
    #[arg(long, default_value = "linear")]
    epilogue: Epilogue,
    /// Write a file for each kernel into this folder [default: print them all]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    product: ProductFlags,
}

pub fn run(args: &Args, flags: &DeviceFlags) -> Result<()> {
    let flags = flags.for_kernel(args.product.kernel);
    let device = match &args.card {
        Some(card) => flags.options().stand_in(card).open()?,
        None => flags.open()?,
    };
    let backend = device.info().backend;
    if args.card.is_some() {
        flags.note_idle_on_stand_in(backend);
    }
    ensure!(backend != BackendKind::Cpu, "the CPU has no kernel source: name a GPU with --card");
    let other = args.attention.map(|width| args.attend(&device, width));
    let (plan, source) = match other.or(args.convolution.map(|side| args.convolve(&device, side))) {
        Some(plan) => plan.map(|plan| (plan.to_string(), plan.source())),
        None => args.plan(&device).map(|plan| (plan.to_string(), plan.source())),
    }?;
    say!("{}\n{plan}", device.info().name);

    let extension = if backend == BackendKind::Cuda { "cu" } else { "wgsl" };
    for (number, KernelSource { name, text, .. }) in (1..).zip(source?) {
        let name = format!("{number}-{name}.{extension}");
        let Some(folder) = args.output.as_ref().filter(|folder| folder.as_os_str() != "-") else {
            writeln!(io::stdout(), "// ==== {name} ====\n{text}")?;
            continue;
        };
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        OutputFile::check(&folder.join(&name))?.write(&[text.as_bytes()])?;
        say!("{}", folder.join(name).display());
    }
    Ok(())
}

impl Args {
    fn attend(&self, device: &Device, width: usize) -> Result<Plan<()>> {
        let case = AttentionCase {
            extents: [self.batch_count, 32, 8, self.m, self.n, width],
            causal: true,
            ty: self.types.map_or(ElementType::F16, |types| types[0]),
            slices: self.product.split_k,
        };
        Ok(case.plan(device, self.product.kernel)?)
    }

    fn convolve(&self, device: &Device, side: usize) -> Result<Plan<()>> {
        let ty = self.types.map_or(ElementType::F16, |types| types[0]);
        let case = ConvolutionCase::same([self.batch_count, 64, 64, self.k], [self.n, side], ty);
        let split = self.product.split_k.map(SplitK::Parallel);
        Ok(ConvolutionCase { split, ..case }.plan(device, self.product.kernel)?)
    }

    fn plan(&self, device: &Device) -> Result<Plan> {
        let &Self { m, n, k, batch_count, a, b, c, .. } = self;
        let named = [a, b].into_iter().find_map(|flag| flag?.ty);
        let [ty, b_ty] = self.types.unwrap_or([named.unwrap_or(ElementType::F16); 2]);
        let operand = |flag: Option<values::Tensor>, ty, column_major, shape: [usize; 3]| {
            let ty = flag.and_then(|x| x.ty).unwrap_or(ty);
            let layout = match flag.and_then(|x| x.column_major).unwrap_or(column_major) {
                true => Layout::column_major(shape),
                false => Layout::row_major(shape),
            };
            Tensor::zeros_of(device, ty, shape).map(|tensor| (tensor, layout))
        };
        let output = || operand(c, ty.default_output(), false, [batch_count, m, n]);
        let a = operand(a, ty, false, [batch_count, m, k])?;
        let (b, d) =
            (operand(b, b_ty, true, [self.groups.unwrap_or(batch_count), k, n])?, output()?);
        let ends = self.groups.map(|count| Tensor::<i32>::zeros(device, [count])).transpose()?;
        let bias = Tensor::zeros_of(device, d.0.element_type(), [n])?;
        let residual = (self.epilogue == Epilogue::BiasGeluResidual).then(output).transpose()?;

        let rows = n.saturating_mul(self.groups.unwrap_or(1));
        let weights = self.weights.as_ref().map(|format| format.blank(&a.0, rows)).transpose()?;
        let (a, b) = (a.0.view_as(a.1)?, b.0.view_as(b.1)?);
        let mut gemm = self.product.apply(weights.as_ref().map_or(Gemm::new(a, b), |w| w.gemm(a)));
        gemm = ends.iter().fold(gemm, Gemm::groups);
        gemm = self.beta.into_iter().fold(gemm, Gemm::beta);
        if self.bias {
            gemm = gemm.bias(&bias);
        }
        if let Some((residual, layout)) = &residual {
            let activated = (acc() + load(&bias)).gelu_tanh();
            gemm = gemm.epilogue(activated + load(residual.view_as(*layout)?));
        }
        Ok(gemm.plan(d.0.view_as(d.1)?)?)
    }
}
