//! Each shape's best result, for the summary and the plot.
//!
//! They are always read from the table's text, so a saved run shows just what the live one did.

use std::{collections::HashMap, hash::Hash, path::PathBuf};

use anyhow::{Context, Result, ensure};
use warptile::ElementType;

use super::{
    sheet::{self, Row, Sheet, unguarded},
    table::HEADER,
    values::{extent, scalar},
};

const COLUMNS: [&str; 8] = ["Problem", "Provider", "Disposition", "m", "n", "k", "A", "Runtime"];

pub struct Score {
    /// The run and the types: all that is not the shape.
    pub series: String,
    pub class: String,
    /// The sizes, and the layouts in BLAS's letters.
    pub shape: String,
    /// Of warptile's fastest kernel, in 10¹² operations a second.
    pub rate: Option<f64>,
    /// cuBLAS's time divided by that kernel's.
    pub ratio: Option<f64>,
}

/// One row of the table.
struct Timed {
    number: String,
    is_peer: bool,
    checked: bool,
    /// With no ratio yet.
    score: Score,
}

/// The scores of saved runs. Each of several files names its own series.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Score>> {
    let mut scores = vec![];
    for path in paths {
        let run = sheet::printable(&path.with_extension("").to_string_lossy());
        let found = parse(&sheet::read_text(path)?, if paths.len() > 1 { &run } else { "" });
        let found = found.with_context(|| path.display().to_string())?;
        ensure!(!found.is_empty(), "{} has no results", path.display());
        scores.extend(found);
    }
    Ok(scores)
}

/// A shape that was measured twice in one series keeps its later score.
pub fn parse(text: &str, run: &str) -> Result<Vec<Score>> {
    let sheet = Sheet::parse(text, &COLUMNS)?;
    // Tags lead, but a spreadsheet may have moved our own columns among them.
    let leading = ["class", "Problem"].into_iter().filter_map(|x| sheet.header.column(x)).max();
    let is_ours = |name: &str| HEADER.split(',').any(|ours| ours.eq_ignore_ascii_case(name));
    let tags: Vec<_> =
        (0..leading.unwrap_or(0)).filter(|&at| !is_ours(&sheet.header.cells[at])).collect();
    let rows = sheet.rows().map(|row| row.read(|row| timed(row, run, &tags)));
    let rows: Vec<Timed> = rows.collect::<Result<_>>()?;
    // Times compare only within a problem, whose last row is the peer's.
    let same_problem = |x: &Timed, y: &Timed| {
        !x.is_peer && (&x.number, x.score.key()) == (&y.number, y.score.key())
    };
    let repeats = group(rows.chunk_by(same_problem), |rows| rows[0].score.key());
    Ok(repeats.into_iter().filter_map(|(_, problems)| problems.last().map(|x| best(x))).collect())
}

fn timed(row: Row<'_>, run: &str, tags: &[usize]) -> Result<Timed> {
    let [m, n, k] = ["m", "n", "k"].map(|name| row.needed(name, extent));
    let (batch, m, n, k) = (row.optional("batch_count", extent)?.unwrap_or(1), m?, n?, k?);
    let [(a, a_order), (b, b_order), (c, c_order)] = ["A", "B", "C"].map(|name| {
        let (ty, layout) = row.cell(name).split_once(':').unwrap_or((row.cell(name), ""));
        (ty, if layout == "column" { "n" } else { "t" })
    });
    let batches = if batch > 1 { format!("{batch} × ") } else { String::new() };
    // A row-major output goes without saying.
    let shape = format!("{batches}{m}×{n}×{k} {a_order}{b_order}{}", c_order.replace('t', ""));

    let mut words = vec![run.to_owned()];
    words.extend(tags.iter().filter_map(|&at| row.line.cells.get(at)).map(unguarded));
    words.push(if a == b { a.into() } else { format!("{a} by {b}") });
    words.extend((c != a).then(|| format!("into {c}")));
    words.extend(
        matches!(row.cell("accum"), "f16" | "tf32").then(|| format!("({})", row.cell("accum"))),
    );
    words.push(row.cell("epilogue").into());
    let settings =
        [("alpha", "1"), ("beta", "0"), ("split_k_slices", ""), ("split_k_mode", "parallel")];
    for (name, usual) in settings {
        let value = row.cell(name);
        words.extend((!value.is_empty() && value != usual).then(|| format!("{name}={value}")));
    }
    words.retain(|word| !word.is_empty());

    let per_term = if a.parse().is_ok_and(ElementType::is_complex) { 8 } else { 2 };
    let operations = [per_term, batch, m, n, k].map(|x| x as f64).iter().product::<f64>();
    let checked = row.cell("Disposition") == "passed";
    let counts = checked || row.cell("Disposition") == "not_verified";
    let milliseconds = row.optional("Runtime", scalar)?.filter(|&time| counts && time > 0.0);
    let score = Score {
        series: sheet::printable(&words.join(" ")),
        class: unguarded(row.cell("class")),
        shape,
        rate: milliseconds.map(|time| operations / time / 1e9).filter(|rate| rate.is_normal()),
        ratio: None,
    };
    let is_peer = row.cell("Provider").eq_ignore_ascii_case("cublas");
    Ok(Timed { number: row.cell("Problem").into(), is_peer, checked, score })
}

fn best(rows: &[Timed]) -> Score {
    let fastest = |wanted: fn(&Timed) -> bool| {
        rows.iter().filter(|row| wanted(row)).filter_map(|row| row.score.rate).reduce(f64::max)
    };
    let [own, peer] = [fastest(|x| x.checked && !x.is_peer), fastest(|x| x.checked && x.is_peer)];
    let [series, class, shape] = rows[0].score.key().map(String::from);
    let ratio = own.zip(peer).map(|(own, peer)| own / peer).filter(|ratio| ratio.is_normal());
    Score { series, class, shape, rate: fastest(|x| !x.is_peer), ratio }
}

impl Score {
    fn key(&self) -> [&str; 3] {
        [&self.series, &self.class, &self.shape]
    }
}

/// The items of each key, with keys in the order in which they first come.
pub fn group<T, K: Copy + Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut places) = (vec![], HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert_with_key(|&key| {
            groups.push((key, vec![]));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}

pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let logs: Vec<f64> = values.into_iter().map(f64::ln).collect();
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{damaged_text, seeded};

    const RESULTS: &str = "card,class,Problem,Provider,Disposition,m,n,k,A,B,C,Runtime\n\
        h,'=x,1,warptile,passed,1,2,3,f16:row,f16:column,f32:row,0.5\n\
        h,'=x,1,cuBLAS,passed,1,2,3,f16:row,f16:column,f32:row,1\n";

    #[test]
    fn a_ratio_is_the_peer_s_time_over_ours() {
        assert_eq!(parse(RESULTS, "").unwrap()[0].ratio, Some(2.0));
    }

    proptest! {
        #![proptest_config(seeded(1500))]

        #[test]
        fn damaged_results_give_numbers_that_can_be_plotted_or_name_a_line(
            text in damaged_text(&[RESULTS], &["\"", ",", ":", "\n", "\u{1b}", "1e-320", "inf"]),
        ) {
            match parse(&text, "") {
                Ok(scores) => for Score { series, class, shape, rate, ratio } in scores {
                    prop_assert!(![series, class, shape].concat().contains(char::is_control));
                    prop_assert!(rate.into_iter().chain(ratio).all(|x| x.is_normal() && x > 0.0));
                },
                Err(why) => prop_assert!(format!("{why:#}").contains("line "), "{why:#}"),
            }
        }
    }
}
