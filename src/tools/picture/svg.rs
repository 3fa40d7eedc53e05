//! Grids of labelled, coloured cells on a page, as compact SVG. No text here comes from a user.

use std::{collections::BTreeMap, fmt};

/// Lengths are in pixels. A label's font is monospaced, and this is a generous character of it.
const CHARACTER: usize = 6;
const ROW: usize = 18;
const MARGIN: usize = 16;
/// The room for the page's title and caption.
const TOP: usize = 56;
/// The room to the left of a grid's cells and above them, for its heading and axes.
const GUTTER: [usize; 2] = [48, 44];
/// A flow of grids wraps before it gets wider than this.
const WRAP: usize = 1680;

/// Neighbours differ in lightness as well as in hue.
const HUES: [[u32; 3]; 8] = [
    [0x4e, 0x9b, 0xe6],
    [0xf5, 0x9b, 0x2d],
    [0x45, 0xb8, 0x6b],
    [0xee, 0x66, 0x66],
    [0xa5, 0x84, 0xe8],
    [0xe0, 0xcf, 0x2a],
    [0x2f, 0xc2, 0xc9],
    [0xec, 0x7c, 0xc4],
];

/// There are eight hues in four shades. Both numbers wrap around.
#[derive(Clone, Copy)]
pub(super) struct Colour {
    pub hue: u32,
    pub shade: u32,
}

#[derive(Clone)]
pub(super) struct Cell {
    label: String,
    rgb: u32,
}

/// An axis's name, and the number at each row or column.
#[derive(Clone)]
pub(super) struct Ticks {
    pub name: &'static str,
    pub labels: Vec<u32>,
}

pub(super) struct Grid {
    heading: String,
    rows: Ticks,
    columns: Ticks,
    /// Row by row.
    cells: Vec<Option<Cell>>,
    cell_width: usize,
}

pub(super) struct Page {
    title: String,
    caption: String,
    /// Each with its top left corner.
    grids: Vec<([usize; 2], Grid)>,
}

impl Cell {
    pub fn new(label: String, Colour { hue, shade }: Colour) -> Self {
        // Mixed with white, so that black text is legible on the darkest.
        let percent = [25, 45, 65, 85][shade as usize % 4];
        let channels = HUES[hue as usize % 8].map(|full| 255 - (255 - full) * percent / 100);
        Self { label, rgb: channels.into_iter().fold(0, |rgb, channel| rgb << 8 | channel) }
    }
}

impl Grid {
    pub fn new(heading: &str, rows: Ticks, columns: Ticks) -> Self {
        let cells = vec![None; rows.labels.len() * columns.labels.len()];
        Self { heading: heading.into(), rows, columns, cells, cell_width: 6 * CHARACTER }
    }

    pub fn set(&mut self, [row, column]: [u32; 2], cell: Cell) {
        self.cell_width = self.cell_width.max((cell.label.len() + 1) * CHARACTER);
        self.cells[row as usize * self.columns.labels.len() + column as usize] = Some(cell);
    }

    /// Cuts a tall grid into pieces of at most `rows` rows. The first keeps the heading.
    pub fn strips(mut self, rows: usize) -> Vec<Self> {
        let cells = self.cells.chunks(rows * self.columns.labels.len());
        let strip = |(labels, cells): (&[u32], &[Option<Cell>])| Self {
            heading: std::mem::take(&mut self.heading),
            rows: Ticks { name: self.rows.name, labels: labels.into() },
            columns: self.columns.clone(),
            cells: cells.into(),
            cell_width: self.cell_width,
        };
        self.rows.labels.chunks(rows).zip(cells).map(strip).collect()
    }

    /// The width and height of the cells.
    fn inner(&self) -> [usize; 2] {
        [self.columns.labels.len() * self.cell_width, self.rows.labels.len() * ROW]
    }

    /// The room that it takes on a page.
    fn size(&self) -> [usize; 2] {
        let [width, height] = self.inner();
        let width = width.max(self.heading.len() * 7);
        [GUTTER[0] + width + MARGIN, GUTTER[1] + height + MARGIN]
    }
}

impl Page {
    pub fn new(title: String, caption: String) -> Self {
        Self { title, caption, grids: vec![] }
    }

    /// Adds grids from left to right, as words are set in lines.
    pub fn flow(&mut self, grids: Vec<Grid>) {
        for grid in grids {
            let beside = self.grids.last().map(|([x, y], last)| [x + last.size()[0], *y]);
            let fits = beside.filter(|[x, _]| x + grid.size()[0] <= WRAP);
            self.grids.push((fits.unwrap_or([MARGIN, self.extent()[1]]), grid));
        }
    }

    /// Sets `left` and `above` so that their rows and columns run into those of `corner`.
    pub fn corner(&mut self, left: Grid, mut above: Grid, mut corner: Grid) {
        let width = above.cell_width.max(corner.cell_width);
        (above.cell_width, corner.cell_width) = (width, width);
        let [x, y] = [MARGIN + left.size()[0], TOP + above.size()[1]];
        self.grids.extend([([MARGIN, y], left), ([x, TOP], above), ([x, y], corner)]);
    }

    fn extent(&self) -> [usize; 2] {
        let text = 2 * MARGIN + (self.title.len() * 9).max(self.caption.len() * 13 / 2);
        self.grids.iter().fold([text, TOP], |extent, (at, grid)| {
            [0, 1].map(|axis| extent[axis].max(at[axis] + grid.size()[axis]))
        })
    }
}

/// With the first cell at the origin.
impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { heading, rows, columns, cells, cell_width } = self;
        let ([width, height], count) = (self.inner(), columns.labels.len());
        let middle = |column: usize| column * cell_width + cell_width / 2;

        // A cell is a thick stroke, so that all those of one colour make one short path.
        let mut strokes: BTreeMap<u32, String> = BTreeMap::new();
        for (at, cell) in cells.iter().enumerate() {
            let (x, y) = (at % count * cell_width, at / count * ROW + ROW / 2);
            let rgb = cell.as_ref().map_or(0xe4e4e4, |cell| cell.rgb);
            *strokes.entry(rgb).or_default() += &format!("M{x} {y}h{}", cell_width - 1);
        }
        for (rgb, path) in strokes {
            writeln!(f, r##"<path stroke="#{rgb:06x}" d="{path}"/>"##)?;
        }

        writeln!(f, r#"<text class="heading" y="-32">{heading}</text>"#)?;
        writeln!(f, r#"<text class="axis" x="{}" y="-18">{}</text>"#, width / 2, columns.name)?;
        // A word is turned, to fit beside the numbers.
        let turn = if rows.name.len() > 1 { " rotate(-90)" } else { "" };
        let place = format!("translate(-38 {}){turn}", height / 2 + 4);
        writeln!(f, r#"<text class="axis" transform="{place}">{}</text>"#, rows.name)?;
        write!(f, r#"<g class="tick" transform="translate(0 -5)">"#)?;
        for (column, label) in columns.labels.iter().enumerate() {
            write!(f, r#"<text x="{}">{label}</text>"#, middle(column))?;
        }
        writeln!(f, "</g>")?;
        for (row, (label, cells)) in rows.labels.iter().zip(cells.chunks(count)).enumerate() {
            write!(f, r#"<g transform="translate(0 {})">"#, row * ROW + 12)?;
            write!(f, r#"<text class="tick end" x="-4">{label}</text>"#)?;
            for (column, cell) in cells.iter().enumerate() {
                if let Some(Cell { label, .. }) = cell {
                    write!(f, r#"<text x="{}">{label}</text>"#, middle(column))?;
                }
            }
            writeln!(f, "</g>")?;
        }
        Ok(())
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { title, caption, grids }, [width, height]) = (self, self.extent());
        let stroke = ROW - 1;
        writeln!(
            f,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<title>{title}</title>
<style>
svg {{ font-family: "DejaVu Sans Mono", Menlo, Consolas, monospace; font-size: 10px; fill: #111; text-anchor: middle }}
path {{ stroke-width: {stroke} }}
.title, .caption, .heading, .axis {{ font-family: "DejaVu Sans", Helvetica, Arial, sans-serif; font-size: 12px }}
.title, .caption, .heading {{ text-anchor: start }}
.title {{ font-size: 15px }}
.title, .heading {{ font-weight: bold }}
.caption, .tick {{ fill: #555 }}
.axis {{ font-style: italic }}
.end {{ text-anchor: end }}
</style>
<rect width="100%" height="100%" fill="#fff"/>
<text class="title" x="{MARGIN}" y="26">{title}</text>
<text class="caption" x="{MARGIN}" y="44">{caption}</text>"##
        )?;
        for ([x, y], grid) in grids {
            let (x, y) = (x + GUTTER[0], y + GUTTER[1]);
            writeln!(f, "<g transform=\"translate({x} {y})\">\n{grid}</g>")?;
        }
        writeln!(f, "</svg>")
    }
}
