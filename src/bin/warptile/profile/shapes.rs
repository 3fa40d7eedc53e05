//! A file of shapes.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{
    sheet::{self, Row, Sheet},
    values::{extent, is_column_major},
};

pub struct Shape {
    pub class: String,
    /// `[batch, m, n, k]`.
    pub extents: [usize; 4],
    /// For A and B, where the file says.
    pub column_major: [Option<bool>; 2],
}

pub fn read(path: &Path) -> Result<Vec<Shape>> {
    parse(&sheet::read_text(path)?).with_context(|| path.display().to_string())
}

fn parse(text: &str) -> Result<Vec<Shape>> {
    let sheet = Sheet::parse(text, &["m", "n", "k"])?;
    let line = sheet.header.number;
    let names: Vec<String> = (sheet.header.cells.iter())
        .map(|cell| cell.to_ascii_lowercase().replace("batch_count", "batch"))
        .collect();
    for name in ["class", "m", "n", "k", "batch", "a", "b"] {
        let count = names.iter().filter(|&found| found == name).count();
        ensure!(count < 2, "line {line}: {count} columns are called {name}");
    }
    let mut shapes = vec![];
    for row in sheet.rows() {
        if is_total(row) {
            note!("line {} is a total, and not a shape", row.line.number);
        } else {
            shapes.push(row.read(shape)?);
        }
    }
    ensure!(!shapes.is_empty(), "no shape follows the header on line {line}");
    Ok(shapes)
}

/// A spreadsheet's row of sums would otherwise pass for one enormous shape.
fn is_total(row: Row<'_>) -> bool {
    let first_text = row.line.cells.iter().find(|cell| cell.contains(char::is_alphabetic));
    [first_text.unwrap_or_default(), row.cell("class")].iter().any(|cell| {
        let label = cell.split([':', '(']).next().unwrap_or_default().trim().to_ascii_lowercase();
        matches!(&*label, "total" | "totals" | "subtotal" | "sum") || label.ends_with(" total")
    })
}

fn shape(row: Row<'_>) -> Result<Shape> {
    let batch = row.optional("batch", extent)?.or(row.optional("batch_count", extent)?);
    let [m, n, k] = ["m", "n", "k"].map(|name| row.needed(name, extent));
    let [a, b] = ["a", "b"].map(|name| row.optional(name, is_column_major));
    Ok(Shape {
        class: sheet::printable(row.cell("class")),
        extents: [batch.unwrap_or(1), m?, n?, k?],
        column_major: [a?, b?],
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;
    use crate::fuzz::{damaged_text, seeded};

    proptest! {
        #![proptest_config(seeded(1500))]

        #[test]
        fn a_damaged_file_gives_sound_shapes_or_names_a_line(
            text in damaged_text(
                &["class,m,n,k,a\nx,1,2,3,row\n\n\"é,\",4,5,6,\n", "Title\nK;N;M;batch\n1;2;3;4"],
                &["\"", ",", ";", "\n", "\u{feff}", "\u{1b}", "total", "m"],
            ),
        ) {
            match parse(&text) {
                Ok(shapes) => for Shape { class, extents, .. } in shapes {
                    prop_assert!(extents.iter().all(|x| (1..=i32::MAX as usize).contains(x)));
                    prop_assert!(!class.contains(char::is_control));
                },
                Err(why) => prop_assert!(format!("{why:#}").contains("line "), "{why:#}"),
            }
        }

        #[test]
        fn columns_come_in_any_order_with_any_separator(
            rows in vec([1..=i32::MAX as usize, 1..=99, 1..=9999, 1..=99], 1..5),
            order in Just([0, 1, 2, 3]).prop_shuffle(),
            separator in select(&[",", ", ", ";", "\t", " | "][..]),
            end in select(&["\n", "\n\n", " \n"][..]),
        ) {
            let line = |cells: [String; 4]| order.map(|i| &*cells[i]).join(separator) + end;
            let header = line(["Batch", "m", "N", "k"].map(String::from));

            let body: String = rows.iter().map(|row| line(row.map(|x| x.to_string()))).collect();
            let shapes = parse(&format!("Shapes, by layer{end}{header}{body}"));
            let shapes = shapes.map_err(|why| TestCaseError::fail(format!("{why:#}")))?;
            prop_assert_eq!(shapes.iter().map(|shape| shape.extents).collect::<Vec<_>>(), rows);
        }
    }
}
