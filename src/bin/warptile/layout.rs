//! `warptile layout`: a picture of one of a kernel's index maps.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use warptile::{
    __cli::{Request, Subject},
    ElementType, Kernel,
};

use crate::{DeviceFlags, output_file::OutputFile, precision::PrecisionFlag};

#[derive(clap::Args)]
pub struct Args {
    /// What to draw
    picture: Picture,
    /// A name like sm80_128x256x32_64x64_3 [default: a shipped one, of --family if that is given]
    #[arg(long, value_name = "NAME")]
    kernel: Option<Kernel>,
    /// The factors' type
    #[arg(long = "type", value_name = "T", default_value = "f16")]
    ty: ElementType,
    /// The arithmetic that the kernel may use
    #[arg(long, value_enum, default_value_t)]
    precision: PrecisionFlag,
    /// The factor to draw
    #[arg(long, default_value = "a", ignore_case = true)]
    operand: Operand,
    /// How it lies in global memory [default: row for A, column for B]
    #[arg(long, ignore_case = true)]
    layout: Option<Order>,
    /// Where to write the picture [default: standard output]
    #[arg(long, short, value_name = "FILE.svg")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Picture {
    /// Which thread loads each part of a tile from global memory
    Copies,
    /// Which lane holds each element of the instruction's A, B and accumulators
    Fragments,
    /// Which banks each vector of the shared tile lies in, after its swizzle or padding
    #[value(alias = "swizzle")]
    Shared,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Operand {
    A,
    B,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Order {
    #[value(alias = "t")]
    Row,
    #[value(aliases = ["col", "n"])]
    Column,
}

pub fn run(args: &Args, flags: &DeviceFlags) -> Result<()> {
    let (&Args { kernel, ty, .. }, family) = (args, flags.family);
    flags.note_idle(|flag| flag != "--family", "a picture needs no device");
    if let Some((kernel, family)) = kernel.zip(family) {
        ensure!(kernel.family() == family, "{kernel} is not of the family {family}");
    }
    let (operand, mut column_major) = (args.operand as usize, [false, true]);
    if let Some(order) = args.layout {
        column_major[operand] = order == Order::Column;
    }
    let precision = args.precision.into();
    let subject = Subject::new(Request { kernel, family, ty, precision, column_major })?;
    let svg = match args.picture {
        Picture::Copies => subject.copies(operand),
        Picture::Fragments => subject.fragments(),
        Picture::Shared => subject.shared(operand),
    }?;
    match &args.output {
        Some(path) => OutputFile::check(path)?.write(&[svg.as_bytes()]),
        None => Ok(io::stdout().write_all(svg.as_bytes())?),
    }
}
