// Each row of a copy comes from the row of a table that its index names if it GATHERS, and else goes
// there. The indices are not trusted. A dispatch has `own_rows` of the table, from `first_row` on.

// Like any negative index, it is past the end of every table.
const NOWHERE = 0xffffffffu;

fn named_row(row: u32) -> u32 {
    if row >= params.m {
        return NOWHERE;
    }
    return bitcast<u32>(indices_at(Span(row, 0u, 1u))[0]);
}

fn source_rows() -> u32 { return select(params.m, params.own_rows, GATHERS); }

fn source_row(row: u32) -> u32 { return select(row, named_row(row) - params.first_row, GATHERS); }

// A scatter's epilogue has the rows of its input.
fn put(span: Span, sums: Sums) {
    let index = named_row(span.row);
    let in_table = index - params.first_row;
    // The first part of the table answers for the indices that no part has.
    let is_own = in_table < params.own_rows || (index >= params.all_rows && params.first_row == 0u);
    if is_own {
        let results = epilogue(span, sums);
        // unroll
        for (var part = 0u; part < RESULT_PARTS; part++) {
            if GATHERS || in_table < params.own_rows {
                d_store(Span(select(in_table, span.row, GATHERS), span.column, span.count), part, results[part]);
            }
        }
    }
}
