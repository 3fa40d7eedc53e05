//! `warptile tensors`: what a model holds.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use warptile::ElementType;

use crate::{
    DeviceFlags,
    arrays::{self, Entry, Tuple},
};

#[derive(clap::Args)]
pub struct Args {
    /// A safetensors or GGUF file, the index of a sharded model, or a .npy file
    file: PathBuf,
    /// List only tensors whose names contain this
    text: Option<String>,
    /// List only tensors of these types
    #[arg(long = "type", value_name = "LIST", value_delimiter = ',')]
    types: Vec<ElementType>,
}

pub fn run(args: &Args, flags: &DeviceFlags) -> Result<()> {
    flags.note_idle(|_| true, "a listing needs no device");
    let mut entries = arrays::list(&args.file)?;
    let total = entries.len();
    entries.retain(|Entry { name, ty, .. }| {
        args.text.as_ref().is_none_or(|text| name.contains(text))
            && (args.types.is_empty() || ty.parse().is_ok_and(|ty| args.types.contains(&ty)))
    });
    ensure!(
        !entries.is_empty(),
        "none of the {total} tensors in {} is like that",
        args.file.display()
    );

    // A name may hold what would steer a terminal.
    entries.iter_mut().for_each(|entry| entry.name = entry.name.escape_debug().collect());
    let width = entries.iter().map(|entry| entry.name.chars().count()).max().unwrap_or(0).min(100);
    let types = entries.iter().map(|entry| entry.ty.len()).fold(4, usize::max);
    let mut out = BufWriter::new(io::stdout());
    for Entry { name, ty, shape } in entries {
        writeln!(out, "{name:<width$}  {ty:<types$}  {}", Tuple(&shape))?;
    }
    Ok(out.flush()?)
}
