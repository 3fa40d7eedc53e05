//! A CSV file of shapes, as an editor or a spreadsheet saves it.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};

pub struct Shape {
    pub class: String,
    /// `[batch, m, n, k]`.
    pub extents: [usize; 4],
    /// For A and B, where the file says.
    pub column_major: [Option<bool>; 2],
}

pub fn extent(text: &str) -> Result<usize> {
    // pandas writes whole numbers so in a column that has a gap.
    match text.strip_suffix(".0").unwrap_or(text).parse::<i32>() {
        Ok(extent @ 1..) => Ok(extent as usize),
        _ => bail!("{text:?} is not a size: write 1 to {} in plain digits", i32::MAX),
    }
}

/// CUTLASS's `n` and `t` are BLAS's, to which column-major is the normal order.
pub fn is_column_major(layout: &str) -> Result<bool> {
    match layout.to_ascii_lowercase().as_str() {
        "row" | "t" => Ok(false),
        "column" | "col" | "n" => Ok(true),
        _ => bail!("{layout:?} is not a layout: write row or column"),
    }
}

pub fn read(path: &Path) -> Result<Vec<Shape>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    // This follows a byte-order mark, to UTF-16 too.
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    parse(&text).with_context(|| path.display().to_string())
}

fn parse(text: &str) -> Result<Vec<Shape>> {
    for delimiter in *b",;\t|" {
        let mut reader = ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
        let records: Vec<_> =
            reader.from_reader(text.as_bytes()).records().collect::<Result<_, _>>()?;
        let mut records =
            records.iter().filter(|record| record.iter().any(|cell| !cell.is_empty()));
        // Whatever comes before the header is a title.
        let is_header =
            |row: &&StringRecord| ["m", "n", "k"].iter().all(|x| column(row, x).is_some());
        let Some(header) = records.find(is_header) else { continue };

        let at_line = |record: &StringRecord| {
            // The reader's position is where it began to look, before any blank lines.
            let start = record.position().map_or(0, |position| position.byte() as usize);
            let blank = text[start..].bytes().take_while(|&byte| byte == b'\n').count();
            format!("line {}", text[..start].matches('\n').count() + blank + 1)
        };
        for name in ["class", "m", "n", "k", "batch", "a", "b"] {
            let count = header.iter().filter(|cell| names(cell, name)).count();
            ensure!(count < 2, "{}: {count} columns are called {name}", at_line(header));
        }
        let shapes = records.map(|row| shape(header, row).with_context(|| at_line(row)));
        let shapes: Vec<Shape> = shapes.collect::<Result<_>>()?;
        ensure!(!shapes.is_empty(), "no shape follows the header on {}", at_line(header));
        return Ok(shapes);
    }
    bail!("no line names the columns: start with `m,n,k` or `class,m,n,k,batch,a,b`")
}

fn names(cell: &str, name: &str) -> bool {
    cell.eq_ignore_ascii_case(name) || (name == "batch" && names(cell, "batch_count"))
}

fn column(header: &StringRecord, name: &str) -> Option<usize> {
    header.iter().position(|cell| names(cell, name))
}

fn shape(header: &StringRecord, row: &StringRecord) -> Result<Shape> {
    // Most likely a comma within a number, which has moved the cells after it.
    ensure!(
        row.iter().skip(header.len()).all(str::is_empty),
        "it has {} cells, but the header has {}",
        row.len(),
        header.len()
    );
    let cell = |name| row.get(column(header, name)?).filter(|cell| !cell.is_empty());
    let size = |name| cell(name).map(extent).transpose().with_context(|| format!("column {name}"));
    let needed = |name| size(name)?.ok_or_else(|| anyhow!("column {name} is empty"));
    let order = |name| {
        cell(name).map(is_column_major).transpose().with_context(|| format!("column {name}"))
    };
    Ok(Shape {
        class: cell("class").unwrap_or_default().into(),
        extents: [size("batch")?.unwrap_or(1), needed("m")?, needed("n")?, needed("k")?],
        column_major: [order("a")?, order("b")?],
    })
}
