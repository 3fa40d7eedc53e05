// Where a tiled kernel's runs go: into D.

fn begin_row() {}

fn take_run(slice: u32, span: Span, run: vec4<Sum>) {
    store_sums(slice, span.row, span.column, span.count, run);
}

fn end_row(t: u32, work: Work, row: u32) {}
