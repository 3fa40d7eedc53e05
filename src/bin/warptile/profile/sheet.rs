//! A CSV file as an editor or a spreadsheet saves it, and text that is safe to put in one.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};

/// A spreadsheet runs a cell that starts with one of these.
const FORMULA: [char; 4] = ['=', '+', '-', '@'];

/// The header and the rows after it, without blank ones.
pub struct Sheet {
    pub header: Line,
    lines: Vec<Line>,
}

pub struct Line {
    /// From 1, as an editor counts.
    pub number: usize,
    pub cells: StringRecord,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    header: &'a Line,
    pub line: &'a Line,
}

pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let mut file = BufReader::new(File::open(path)?);
        // Before the rest is read, as a workbook or a model given by mistake may be huge.
        let start = encoding_rs::UTF_8.decode(file.fill_buf()?).0;
        ensure!(!start.contains('\0'), "it is not text: save a workbook as CSV");
        let mut bytes = vec![];
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().with_context(|| format!("cannot read {}", path.display()))?;
    // This follows a byte-order mark, to UTF-16 too.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A case for each row of a file that has at least one, and these columns.
pub fn read_cases<T>(
    path: &Path,
    needed: &[&str],
    case: impl Fn(Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let parse = |text: &str| {
        let sheet = Sheet::parse(text, needed)?;
        let cases = sheet.rows().map(|row| row.read(&case)).collect::<Result<Vec<_>>>()?;
        ensure!(!cases.is_empty(), "no shape follows the header on line {}", sheet.header.number);
        Ok(cases)
    };
    parse(&read_text(path)?).with_context(|| path.display().to_string())
}

impl Sheet {
    /// The header is the first row with all the `needed` columns. What comes before it is a title.
    pub fn parse(text: &str, needed: &[&str]) -> Result<Self> {
        for delimiter in *b",;\t|" {
            let mut lines = lines(text, delimiter)?.into_iter();
            let is_header = |line: &Line| needed.iter().all(|name| line.column(name).is_some());
            if let Some(header) = lines.find(is_header) {
                return Ok(Self { header, lines: lines.collect() });
            }
        }
        bail!("no line names the columns: there must be at least `{}`", needed.join(","))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.lines.iter().map(|line| Row { header: &self.header, line })
    }
}

impl Line {
    pub fn column(&self, name: &str) -> Option<usize> {
        self.cells.iter().position(|cell| cell.eq_ignore_ascii_case(name))
    }
}

impl<'a> Row<'a> {
    /// It is empty if there is no such column.
    pub fn cell(self, name: &str) -> &'a str {
        self.header.column(name).and_then(|at| self.line.cells.get(at)).unwrap_or_default()
    }

    pub fn optional<T>(self, name: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        let cell = Some(self.cell(name)).filter(|cell| !cell.is_empty());
        cell.map(parse).transpose().with_context(|| format!("column {name}"))
    }

    pub fn needed<T>(self, name: &str, parse: fn(&str) -> Result<T>) -> Result<T> {
        self.optional(name, parse)?.ok_or_else(|| anyhow!("column {name} is empty"))
    }

    /// Makes something of this row, or says which line is at fault.
    pub fn read<T>(self, make: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let (cells, columns) = (&self.line.cells, self.header.cells.len());
        let checked = || {
            // Most likely a comma within a number, which has moved the cells after it.
            let fits = cells.iter().skip(columns).all(str::is_empty);
            ensure!(fits, "it has {} cells, but the header has {columns}", cells.len());
            make(self)
        };
        checked().with_context(|| format!("line {}", self.line.number))
    }
}

fn lines(text: &str, delimiter: u8) -> Result<Vec<Line>> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    let mut lines = vec![];
    for cells in reader.from_reader(text.as_bytes()).records() {
        let cells = cells?;
        // The reader's position is where it began to look, before any blank lines.
        let (line, byte) = cells.position().map_or((1, 0), |at| (at.line(), at.byte()));
        let blank = text[byte as usize..].bytes().take_while(|&byte| byte == b'\n').count();
        if cells.iter().any(|cell| !cell.is_empty()) {
            lines.push(Line { number: line as usize + blank, cells });
        }
    }
    Ok(lines)
}

/// Without what would steer a terminal, or what XML forbids.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
        .trim()
        .into()
}

/// A user's text as a cell that a spreadsheet will not run.
pub fn guarded(text: &str) -> String {
    let text = printable(text);
    if text.starts_with(FORMULA) { format!("'{text}") } else { text }
}

/// Undoes [`guarded`].
pub fn unguarded(cell: &str) -> String {
    printable(cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA)).unwrap_or(cell))
}
