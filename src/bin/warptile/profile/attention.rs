//! `--operation=attention`: its file of shapes, and a line for each kernel of each.

use std::{io::Write, path::Path};

use anyhow::Result;
use warptile::{
    __cli::{AttentionCase, Bench, Check},
    Device, ElementType,
};

use super::{
    Args, Disposition, judge,
    sheet::{self, Row},
    values::{boolean, extent},
};

/// Each row's case, in `f16`.
pub fn read(path: &Path) -> Result<Vec<AttentionCase>> {
    sheet::read_cases(path, &["heads", "queries", "keys", "width"], case)
}

fn case(row: Row<'_>) -> Result<AttentionCase> {
    let [heads, queries, keys, width] =
        ["heads", "queries", "keys", "width"].map(|name| row.needed(name, extent));
    let (heads, batch) = (heads?, row.optional("batch", extent)?.unwrap_or(1));
    let key_heads = row.optional("kv_heads", extent)?.unwrap_or(heads);
    Ok(AttentionCase {
        extents: [batch, heads, key_heads, queries?, keys?, width?],
        causal: row.optional("causal", boolean)?.unwrap_or(false),
        ty: ElementType::F16,
        slices: None,
    })
}

pub fn run(out: &mut impl Write, args: &Args, device: &Device) -> Result<()> {
    args.check_only_printed("results of attention")?;
    let cases = args.sweep.attention(device)?;
    let (bench, mut dispositions) = (Bench::new(device, args.method()), vec![]);
    writeln!(out, "{}", device.info())?;
    for case in cases {
        writeln!(out, "\n{case}")?;
        let results = bench.attention(&case, |kernel| args.kernels.names(kernel));
        for (name, outcome) in results.unwrap_or_else(|why| vec![(String::new(), Err(why))]) {
            let disposition = Disposition::of_outcome(&outcome);
            let text = match outcome.map(|timing| (timing.check, timing.time)) {
                Ok((Check::Wrong(mismatch), _)) => mismatch,
                Ok((_, time)) => time.map(|time| case.rates(time)).unwrap_or_default(),
                Err(why) => why.to_string(),
            };
            writeln!(out, "  {:<9} {text}  {name}", disposition.name())?;
            dispositions.push(disposition);
        }
    }
    judge(&dispositions)
}
