//! `warptile devices`: what this machine offers.

use std::io::{self, Write};

use serde_json::{Value, json};
use warptile::{BackendKind, Device, DeviceInfo, ElementType, Gemm, Result, Tensor};

use crate::{DeviceFlags, values};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List only the families that multiply this type, or this pair
    #[arg(long = "type", value_name = "T", value_parser = values::factors)]
    types: Option<[ElementType; 2]>,
}

struct Entry {
    info: DeviceInfo,
    /// A device may be listed and yet not open, as a card without NVRTC is.
    families: Result<Vec<String>>,
    /// Whether the other subcommands would use it, given the same flags.
    chosen: bool,
}

pub fn run(args: &Args, flags: &DeviceFlags) -> anyhow::Result<()> {
    flags.note_idle(|flag| flag == "--tuning-file", "nothing is planned");
    let chosen = (flags.options().open())
        .and_then(|device| families(&device, args.types).map(|_| device.info().clone()));
    let entry = |info: DeviceInfo| {
        let device = flags.options().backend(info.backend).index(info.index).open();
        let is_it = |other: &DeviceInfo| (other.backend, other.index) == (info.backend, info.index);
        Entry {
            chosen: chosen.as_ref().is_ok_and(is_it),
            // Flags such as `--threads` show only in a device that is open.
            info: device.as_ref().map_or(info, |device| device.info().clone()),
            families: device.and_then(|device| families(&device, args.types)),
        }
    };
    let wanted = |info: &DeviceInfo| flags.index.is_none_or(|index| index == info.index);
    let entries = |all: Vec<DeviceInfo>| all.into_iter().filter(wanted).map(entry).collect();
    let backends: Vec<(BackendKind, Result<Vec<Entry>>)> = (BackendKind::ALL.iter())
        .filter(|&&kind| flags.backend().is_none_or(|named| named == kind))
        .map(|&kind| (kind, Device::list(kind).map(entries)))
        .collect();

    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{:#}", backends.iter().map(to_json).collect::<Value>())?;
    } else {
        backends.iter().try_for_each(|backend| print(&mut out, backend))?;
    }
    // So that a script can ask whether a backend, device or family is usable.
    Ok(chosen.map(drop)?)
}

fn families(device: &Device, types: Option<[ElementType; 2]>) -> Result<Vec<String>> {
    let mut families = device.families();
    if let Some(types) = types {
        let [a, b, d] = [types[0], types[1], types[0].default_output()]
            .map(|ty| Tensor::zeros_of(device, ty, [0, 0]));
        let (a, b) = (a?, b?);
        let gemm = Gemm::new(&a, &b);
        let kernels = gemm.plan(&d?).and_then(|_| gemm.candidates())?;
        families.retain(|&family| kernels.iter().any(|kernel| kernel.family() == family));
    }
    Ok(families.iter().map(ToString::to_string).collect())
}

fn print(out: &mut impl Write, backend: &(BackendKind, Result<Vec<Entry>>)) -> io::Result<()> {
    let entries = match backend {
        (kind, Err(why)) => return writeln!(out, "{kind}: unavailable: {why}"),
        (_, Ok(entries)) => entries,
    };
    for Entry { info, families, chosen } in entries {
        let mark = match (chosen, info.software) {
            (true, _) => " [chosen]",
            (false, true) => " [software: used only with --backend wgpu]",
            (false, false) => "",
        };
        writeln!(out, "{info}{mark}")?;
        match families {
            Ok(names) => writeln!(out, "    families: {}", names.join(", "))?,
            Err(why) => writeln!(out, "    unavailable: {why}")?,
        }
    }
    Ok(())
}

fn to_json((kind, entries): &(BackendKind, Result<Vec<Entry>>)) -> Value {
    let device = |Entry { info, families, chosen }: &Entry| {
        json!({
            "index": info.index,
            "name": info.name,
            "driver": info.driver,
            "pci_address": info.pci_address,
            "software": info.software,
            "chosen": chosen,
            "families": families.as_deref().unwrap_or_default(),
            "unavailable": families.as_ref().err().map(ToString::to_string),
        })
    };
    json!({
        "backend": kind.to_string(),
        "devices": entries.iter().flatten().map(device).collect::<Value>(),
        "unavailable": entries.as_ref().err().map(ToString::to_string),
    })
}
