//! The geometric means that end a run.

use std::io::{Result, Write};

use warptile::__cli::Rate;

use super::scores::{Score, geometric_mean, group};

/// cuBLAS is slow on unaligned sizes, so this class flatters any mean that it is part of.
const FLATTERING: &str = "ragged";

/// Unless it is to be `whole`, this leaves out series of one shape or with no times.
pub fn print(out: &mut impl Write, scores: &[Score], whole: bool) -> Result<()> {
    for (series, scores) in group(scores, |score| &*score.series) {
        let classes = group(scores.iter().copied(), |score| &*score.class);
        let is_lone = scores.len() == 1 && scores[0].class.is_empty();
        if !whole && (is_lone || scores.iter().all(|score| score.rate.is_none())) {
            continue;
        }
        writeln!(out, "\ngeometric means for {series}")?;
        for (class, scores) in &classes {
            let unnamed = if classes.len() > 1 { "no class" } else { "all" };
            line(out, if class.is_empty() { unnamed } else { class }, scores)?;
        }
        if classes.len() > 1 {
            line(out, "all", &scores)?;
            let mut fair = scores.clone();
            fair.retain(|score| !score.class.eq_ignore_ascii_case(FLATTERING));
            if (1..scores.len()).contains(&fair.len()) {
                line(out, &format!("all but {FLATTERING}"), &fair)?;
            }
        }
    }
    Ok(())
}

fn line(out: &mut impl Write, name: &str, scores: &[&Score]) -> Result<()> {
    let ratios: Vec<f64> = scores.iter().filter_map(|score| score.ratio).collect();
    let rates: Vec<f64> = scores.iter().filter_map(|score| score.rate).collect();
    let (mean, count) = match [&ratios, &rates].map(|values| geometric_mean(values.clone())) {
        [Some(ratio), _] => (format!("{ratio:.3}x cuBLAS"), ratios.len()),
        [None, Some(rate)] => (Rate(rate * 1e12, "OP").to_string(), rates.len()),
        [None, None] => ("no time".into(), 0),
    };
    writeln!(out, "  {name:<32} {mean}, from {count} of {} shapes", scores.len())
}
