//! `warptile precompile`: a folder of CUDA kernels, for machines that have only the driver.

use std::{io::Write, path::PathBuf, sync::OnceLock};

use anyhow::{Result, ensure};
use warptile::{
    __cli::{Weighting, cores, in_parallel},
    BackendKind, Complex, Device, ElementType, Gemm, Layout, Plan, Tensor,
};

use crate::{
    DeviceFlags,
    product_flags::ProductFlags,
    profile::{
        console,
        shapes::{self, Shape},
    },
    terminal::Stdout,
    values::{arch, complex},
};

#[derive(clap::Args)]
#[command(after_help = "Needs NVRTC but no GPU. Use the folder with --precompiled, or \
    DeviceOptions::precompiled. Run this again with the same folder to add types and epilogues.")]
pub struct Args {
    /// The architectures to compile for, such as sm_70,sm_75,sm_90a
    #[arg(long, required = true, value_name = "sm_NN", value_delimiter = ',', value_parser = arch)]
    arch: Vec<u32>,
    /// The sizes to have the best kernels for, as for `profile`; any other still runs
    /// [default: 4096x4096x4096]
    #[arg(long, value_name = "FILE")]
    shapes: Option<PathBuf>,
    /// The folder to make, or to add to
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// The type of A and B; a pair such as u8,i8 gives each its own
    #[arg(long = "type", value_name = "T", value_delimiter = ',', default_value = "f16")]
    types: Vec<ElementType>,
    /// In place of B, quantised weights in a format of `profile`'s, such as q4_k or gptq-g128
    #[arg(long, value_name = "FORMAT")]
    weights: Option<Weighting>,
    /// D's type [default: the factors', but i32 for integers and bf16 for FP8]
    #[arg(long, value_name = "T")]
    out_type: Option<ElementType>,
    /// A is column-major, where the file of shapes does not say
    #[arg(long)]
    trans_a: bool,
    /// B is column-major, where the file of shapes does not say
    #[arg(long)]
    trans_b: bool,
    /// Add beta times a C of this type [default: D's]
    #[arg(long, value_name = "T", num_args = 0..=1)]
    c: Option<Option<ElementType>>,
    /// Accepted as by `matmul`, but one kernel serves every alpha
    #[arg(long, value_name = "X", allow_hyphen_values = true, value_parser = complex)]
    alpha: Option<Complex<f64>>,
    /// Without --c, add beta times D's old value; one kernel serves every beta
    #[arg(long, value_name = "X", allow_hyphen_values = true, value_parser = complex)]
    beta: Option<Complex<f64>>,
    /// Add a bias of this type to every row [default: D's]
    #[arg(long, value_name = "T", num_args = 0..=1)]
    bias: Option<Option<ElementType>>,
    #[command(flatten)]
    product: ProductFlags,
}

pub fn run(args: &Args, flags: &DeviceFlags) -> Result<()> {
    ensure!(args.types.len() <= 2, "--type takes one type, or one for A and one for B");
    let shapes = match &args.shapes {
        Some(path) => shapes::read(path)?.iter().map(|shape| args.form(shape)).collect(),
        None => vec![([1, 4096, 4096, 4096], [args.trans_a, args.trans_b])],
    };
    flags.note_idle_on_stand_in(BackendKind::Cuda);
    // A product that no card could take is refused before the folder is made.
    let options = flags.for_kernel(args.product.kernel).options();
    for arch in &args.arch {
        args.plan(&options.clone().stand_in(&format!("sm_{arch}")).open()?, shapes[0])?;
    }
    let open = |&arch| options.clone().compile_only(arch, &args.output).open();
    let devices = args.arch.iter().map(open).collect::<warptile::Result<Vec<_>>>()?;

    let bar = console::progress(devices.len() * shapes.len())?;
    let jobs = shapes.iter().flat_map(|&shape| devices.iter().map(move |device| (device, shape)));
    let failure = OnceLock::new();
    let compile = |(device, shape @ ([batch, m, n, k], _)): (&Device, Form)| {
        if failure.get().is_none()
            && let Err(why) = args.plan(device, shape)
        {
            let name = &device.info().name;
            _ = failure.set(why.context(format!("batch {batch}, M {m}, N {n}, K {k} for {name}")));
        }
    };
    in_parallel(Vec::from_iter(jobs), cores(), compile, |done, _| bar.set_position(done as u64));
    drop(bar);
    failure.into_inner().map_or(Ok(()), Err)?;

    for (arch, device) in args.arch.iter().zip(&devices) {
        let folder = args.output.join(format!("sm_{arch}"));
        let is_ptx = |path: PathBuf| path.extension().is_some_and(|end| end == "ptx");
        let kernels = folder.read_dir()?.flatten().filter(|file| is_ptx(file.path())).count();
        let compiler = &device.info().driver;
        writeln!(
            Stdout { has_files: true },
            "{}: {kernels} kernels, by {compiler}",
            folder.display()
        )?;
    }
    Ok(())
}

/// `[batch, m, n, k]`, and whether A and B are column-major.
type Form = ([usize; 4], [bool; 2]);

impl Args {
    fn form(&self, &Shape { extents, column_major: [a, b], .. }: &Shape) -> Form {
        (extents, [a.unwrap_or(self.trans_a), b.unwrap_or(self.trans_b)])
    }

    fn plan(&self, device: &Device, ([batch, m, n, k], column_major): Form) -> Result<Plan> {
        let types = [self.types[0], self.types[self.types.len() - 1]];
        let out_type = self.out_type.unwrap_or(types[0].default_output());
        let shapes = [[batch, m, k], [batch, k, n]];
        let [a, b] = [0, 1].map(|x| Tensor::zeros_of(device, types[x], shapes[x]));
        let [in_a, in_b] = [0, 1].map(|x| match column_major[x] {
            true => Layout::column_major(shapes[x]),
            false => Layout::row_major(shapes[x]),
        });
        let [c, bias] = [(self.c, [batch, m, n]), (self.bias, [1, 1, n])].map(|(flag, shape)| {
            flag.map(|ty| Tensor::zeros_of(device, ty.unwrap_or(out_type), shape)).transpose()
        });
        let (a, b, c, bias) = (a?, b?, c?, bias?);
        let weights = self.weights.as_ref().map(|format| format.blank(&a, n)).transpose()?;
        let (a, b) = (a.view_as(in_a)?, b.view_as(in_b)?);
        let gemm = self.product.apply(weights.as_ref().map_or(Gemm::new(a, b), |w| w.gemm(a)));
        let gemm = self.alpha.into_iter().fold(gemm, Gemm::alpha);
        let gemm = self.beta.into_iter().fold(gemm, Gemm::beta);
        let gemm = bias.iter().fold(c.iter().fold(gemm, Gemm::c), Gemm::bias);
        Ok(gemm.plan(&Tensor::zeros_of(device, out_type, [batch, m, n])?)?)
    }
}
