//! The command line: one file for each subcommand.
#![deny(clippy::print_stderr, clippy::print_stdout, reason = "they panic on a closed pipe")]

#[macro_use]
mod terminal;

mod arrays;
mod device_flags;
mod devices;
mod emit;
#[cfg(test)]
mod fuzz;
mod interrupt;
mod layout;
mod matmul;
mod output_file;
mod precision;
mod precompile;
mod product_flags;
mod profile;
mod split;
mod tensors;
mod tune;
mod values;
mod verify;

use std::{io, process::ExitCode};

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

use device_flags::DeviceFlags;

/// Fast matrix multiplication on any GPU.
#[derive(Parser)]
#[command(name = "warptile", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    device: DeviceFlags,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    /// List each backend's devices and kernel families, or why it has none
    Devices(devices::Args),
    /// Print the WGSL or CUDA of an operator's kernels, also for a card that is not here
    Emit(emit::Args),
    /// Draw a kernel's copies, fragments or shared tile as SVG; needs no GPU
    Layout(layout::Args),
    /// Multiply arrays from .npy, safetensors or GGUF files
    Matmul(matmul::Args),
    /// Compile CUDA kernels into a folder, for machines that have a driver but no NVRTC
    Precompile(precompile::Args),
    /// Check and time products and the other operators, beside cuBLAS where there is one
    Profile(profile::Args),
    /// List the tensors of a model, with their types and shapes
    Tensors(tensors::Args),
    /// Find the fastest kernel for each problem, and keep it in the --tuning-file
    Tune(tune::Args),
    /// Check every kernel of a device against a reference on the host
    Verify(verify::Args),
}

fn grammar() -> clap::Command {
    // CUTLASS's profiler joins words with both, and nobody remembers which for which.
    let both_spellings = |arg: Arg| {
        let names = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
        let others = names.flat_map(|name| {
            let others = [name.replace('-', "_"), name.replace('_', "-")];
            others.into_iter().filter(move |other| other != name)
        });
        let others: Vec<String> = others.collect();
        arg.aliases(others)
    };
    Cli::command()
        .mut_args(both_spellings)
        .mut_subcommands(|command| command.mut_args(both_spellings))
        .mut_subcommand("profile", profile::with_brief_help)
}

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().filter_or("WARPTILE_LOG", "warptile=warn"));
    let parsed = Cli::from_arg_matches(&grammar().get_matches());
    let Cli { command, device } = parsed.unwrap_or_else(|why| why.exit());
    let outcome = match command {
        Command::Devices(args) => devices::run(&args, &device),
        Command::Emit(args) => emit::run(&args, &device),
        Command::Layout(args) => layout::run(&args, &device),
        Command::Matmul(args) => matmul::run(&args, &device),
        Command::Precompile(args) => precompile::run(&args, &device),
        Command::Profile(args) => profile::run(&args, &device),
        Command::Tensors(args) => tensors::run(&args, &device),
        Command::Tune(args) => tune::run(&args, &device),
        Command::Verify(args) => verify::run(&args, &device),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A reader such as `head` has seen enough, and needs no message.
    if error.downcast_ref::<io::Error>().is_none_or(|e| e.kind() != io::ErrorKind::BrokenPipe) {
        say!("error: {error:#}");
    }
    ExitCode::FAILURE
}
