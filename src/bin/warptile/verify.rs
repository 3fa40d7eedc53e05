//! `warptile verify`: the conformance suite.

use std::{io::Write, path::PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use warptile::{BackendKind, ElementType, verify::Suite};

use crate::{DeviceFlags, terminal::Stdout, values::arch};

#[derive(clap::Args)]
pub struct Args {
    /// Check each type, tile shape and epilogue once, instead of every kernel in every layout
    #[arg(long)]
    quick: bool,
    /// Check products that outgrow a grid, a binding or 32-bit offsets (up to 8 GiB an operand) instead
    #[arg(long)]
    large: bool,
    /// Check that N runs of a ragged, fused product give the same bits instead
    #[arg(long, value_name = "N")]
    repeats: Option<usize>,
    /// Run only part I of N, counting from 1
    #[arg(long, value_name = "I/N", value_parser = parse_shard, default_value = "1/1")]
    shard: (usize, usize),
    /// Run only kernels whose names contain this
    #[arg(long, value_name = "SUBSTRING")]
    kernels: Option<String>,
    /// Run only cases that multiply or copy these types
    #[arg(long = "type", value_name = "LIST", value_delimiter = ',')]
    types: Vec<ElementType>,
    /// Check nothing, but write the CUDA kernels here as PTX, for --precompiled; needs no GPU
    #[arg(long, value_name = "DIR", requires = "arch", conflicts_with = "precompiled")]
    emit_ptx: Option<PathBuf>,
    /// The architecture that --emit-ptx compiles for, such as sm_70
    #[arg(long, value_name = "sm_NN", requires = "emit_ptx", value_parser = arch)]
    arch: Option<u32>,
}

fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(i, n)| Some((i.parse().ok()?, n.parse().ok()?)));
    numbers
        .filter(|&(i, n)| (1..=n).contains(&i))
        .ok_or("expected I/N with I from 1 to N, as in 2/4")
}

pub fn run(args: &Args, flags: &DeviceFlags) -> anyhow::Result<()> {
    let asked = [
        args.quick.then(|| ("quick", Suite::quick())),
        args.repeats.map(|count| ("repeats", Suite::repeats(count))),
        args.large.then(|| ("large", Suite::large())),
    ];
    let mut suites: Vec<_> = asked.into_iter().flatten().collect();
    if suites.is_empty() {
        suites.push(("full", Suite::full()));
    }

    let device = match args.arch.zip(args.emit_ptx.as_ref()) {
        Some((arch, folder)) => {
            flags.note_idle_on_stand_in(BackendKind::Cuda);
            flags.options().compile_only(arch, folder).open()?
        }
        None => flags.open()?,
    };
    let mut out = Stdout { has_files: args.emit_ptx.is_some() };
    writeln!(out, "{}", device.info())?;
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len} kernels, {elapsed}")?;
    let mut passed = true;
    for (name, suite) in suites {
        let suite = suite.shard(args.shard.0, args.shard.1).types(&args.types);
        let suite = args.kernels.iter().fold(suite, |suite, text| suite.kernels(text));
        let bar = ProgressBar::no_length().with_style(style.clone()).with_prefix(name);
        let progress = |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        };
        if let Some(folder) = &args.emit_ptx {
            let compiled = suite.compile(&device, progress);
            bar.finish_and_clear();
            compiled?;
            let folder = folder.display();
            writeln!(
                out,
                "{name} suite NOT RUN, only compiled: run it with --precompiled {folder}"
            )?;
            continue;
        }
        let report = suite.run(&device, progress);
        bar.finish_and_clear();
        let (report, seconds) = (report?, bar.elapsed().as_secs_f64());
        let verdict = if report.passed() { "passed" } else { "FAILED" };
        writeln!(out, "\n{report}\n{name} suite {verdict} in {seconds:.1} s")?;
        passed &= report.passed();
    }
    anyhow::ensure!(passed, "the device did not pass");
    Ok(())
}
