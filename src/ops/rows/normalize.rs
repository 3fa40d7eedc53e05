//! The steps of a softmax or a norm.

use super::{
    Normalization, Phase, RowKind,
    teams::{Teams, bands, parts},
};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::{COLUMN, Layout},
        operand::Operand,
    },
    codegen::{
        epilogue::{Epilogue, Term},
        interface::Named,
    },
    ops::Schedule,
    schedule::Tensors,
};

/// The columns that one segment's statistics take.
const STATISTICS: usize = 4;
/// Every segment merges all those of its row, up to this many. More are merged once, beforehand.
const MOST_MERGED: usize = 256;

/// `D = epilogue(normalized values)`.
#[derive(Clone)]
pub(crate) struct Normalizing {
    pub normalization: Normalization,
    /// It gives floats, as does `epsilon`.
    pub values: Epilogue,
    pub epsilon: Epilogue,
    pub epilogue: Epilogue,
    pub d: Operand,
}

impl Normalizing {
    fn window(&self, [origin, extents]: [[usize; 3]; 2]) -> Self {
        let [values, epilogue] = [&self.values, &self.epilogue].map(|x| x.window(origin, extents));
        Self { values, epilogue, d: self.d.window(origin, extents), ..self.clone() }
    }

    /// With `statistics` as its result.
    fn measuring(&self, statistics: Operand) -> Self {
        let (values, epilogue) = (self.values.without_saves(), Epilogue::identity(statistics.ty));
        Self { values, epilogue, d: statistics, ..self.clone() }
    }
}

impl Schedule {
    pub fn normalize(rows: &Normalizing, caps: &Caps) -> Result<Self> {
        let (mut schedule, whole) = (Self::default(), rows.d.layout.extents);
        if rows.d.layout.is_empty() {
            return Ok(schedule);
        }
        let ty = rows.values.result();
        let teams = Teams::new(ty, whole[COLUMN], 1, caps);
        let operands = rows.values.operands().chain(rows.epilogue.operands()).chain([rows.d]);
        let piece = teams.pieces(whole, operands, (ty, STATISTICS), caps)?;
        for band in bands(whole, piece) {
            schedule.normalize_band(rows, teams, parts(band, piece[COLUMN]).collect(), caps)?;
        }
        Ok(schedule)
    }

    /// Whole rows, which come in these `parts`.
    fn normalize_band(
        &mut self,
        rows: &Normalizing,
        teams: Teams,
        parts: Vec<[[usize; 3]; 2]>,
        caps: &Caps,
    ) -> Result<()> {
        let width = |&[_, [_, _, n]]: &[[usize; 3]; 2]| STATISTICS * teams.segments(n);
        let ([_, [batch, m, _]], total) = (parts[0], parts.iter().map(width).sum());
        let like = |columns| {
            let layout = Layout::row_major([batch, m, columns]);
            Operand { ty: rows.values.result(), layout, ..rows.d }
        };
        let mut stored = None;
        if total > STATISTICS {
            let (all, mut done) = (self.workspace(0, like(total)), 0);
            for part in &parts {
                let own = all.window([0, 0, done], [batch, m, width(part)]);
                self.phase(&rows.window(*part).measuring(own), teams, part[1], None, false, caps)?;
                done += width(part);
            }
            stored = Some(all);
        }
        if total > STATISTICS * MOST_MERGED {
            let one = self.workspace(1, like(STATISTICS));
            let merging = rows.window(parts[0]).measuring(one);
            self.phase(&merging, teams, [batch, m, 0], stored.replace(one), false, caps)?;
        }
        parts.iter().try_for_each(|&part| {
            self.phase(&rows.window(part), teams, part[1], stored, true, caps)
        })
    }

    /// One dispatch over rows of these extents, which merges what is `stored`, if anything is.
    fn phase(
        &mut self,
        rows: &Normalizing,
        teams: Teams,
        [batch, m, n]: [usize; 3],
        stored: Option<Operand>,
        applies: bool,
        caps: &Caps,
    ) -> Result<()> {
        let runs = Some(teams.block.run as usize);
        let mut tensors = Tensors::new(rows.d, caps);
        tensors.vectors = if applies { runs } else { Some(STATISTICS) };
        tensors.push_output(&rows.epilogue);
        tensors.vectors = Some(STATISTICS);
        // Where nothing is stored, any formula will do that reads no memory.
        let load = |stored: Operand| Epilogue::of_term(Term::Tensor(stored), stored.ty);
        tensors.push_source(Named::Stored, &stored.map_or(Ok(rows.epsilon.clone()), load)?);
        tensors.vectors = runs;
        tensors.push_source(Named::Values, &rows.values);
        tensors.push_source(Named::Epsilon, &rows.epsilon);

        let kind =
            RowKind::Normalize(rows.normalization, Phase { merges: stored.is_some(), applies });
        let merged = stored.map_or(0, |stored| stored.layout.extents[COLUMN] / STATISTICS);
        self.push_rows((kind, teams), [batch, m, n, merged], (tensors, &rows.epilogue), caps);
        Ok(())
    }
}
