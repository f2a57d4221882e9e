//! Defines which thread holds which elements of a tile.
//!
//! The warps form a grid, and each warp holds one rectangle of the tile. Within the rectangle, the elements
//! have the layout of `mma`'s accumulators: in each 8 by 8 square, lane `l` holds row `l / 4`, columns
//! `2 * (l % 4)` and `2 * (l % 4) + 1`. A thread's *slots* are its own elements in row-major order.
//!
//! A tile with one column is replicated: every thread that would hold part of a row holds that row's element.

use rustc_hash::FxHashMap;

use crate::builder::Builder;
use crate::ir::{self, Fault, Level, Location, Op, Stmt, TileKind, TileShape, Value, WARP};
use crate::passes::staging::{rank, team_size};

/// The arrangement of warps over a tile, as `down` rows by `across` columns of warps. All tiles with the same
/// level and number of rows share one, so that they can be combined slot by slot.
#[derive(Clone, Copy)]
pub(super) struct WarpGrid {
    level: Level,
    down: u32,
    pub across: u32,
}

/// The constraints that a set of tiles puts on the grid that they share.
struct Constraints {
    /// The line to report if no grid fits.
    at: Location,
    /// The number of columns of each tile that has more than one.
    widths: Vec<u32>,
    /// Whether some tile's rows are reduced, or it is used as a left factor. Either stays in registers only
    /// if each row lies within one warp.
    wants_whole_rows: bool,
}

/// The grid of warps for each level and number of rows.
pub(super) struct WarpGrids(FxHashMap<(Level, u32), WarpGrid>);

impl WarpGrids {
    /// Chooses the grids for all the tiles in `body`. Fails if the warps cannot share some tile evenly.
    pub fn choose(b: &Builder, body: &[Stmt]) -> Result<WarpGrids, Fault> {
        let mut all = std::collections::BTreeMap::<(Level, u32), Constraints>::new();
        ir::walk(body, &mut |Stmt { op, at }| {
            let Op::Tile(tile) = op else { return };
            let new = Constraints { at, widths: Vec::new(), wants_whole_rows: false };
            let constraints = all.entry((tile.shape.level, tile.shape.rows)).or_insert(new);
            constraints.widths.extend(Some(tile.shape.cols).filter(|&cols| cols > 1));
            constraints.wants_whole_rows |= tile.kind == TileKind::Pair || tile.tiles.len() > 1;
        });
        let grid = |(key @ (level, rows), constraints): ((Level, u32), Constraints)| {
            let widest = constraints.widths.iter().copied().max().unwrap_or(8);
            let grids = |warps: u32| {
                let widths = &constraints.widths;
                let all = (1..=warps)
                    .filter(move |&down| warps.is_multiple_of(down) && rows.is_multiple_of(16 * down));
                all.map(move |down| WarpGrid { level, down, across: warps / down })
                    .filter(move |grid| widths.iter().all(|cols| cols.is_multiple_of(8 * grid.across)))
            };
            // A squarer rectangle takes fewer loads from shared memory for each `mma`.
            let cost = |grid: &WarpGrid| match constraints.wants_whole_rows {
                true => grid.across,
                false => rows / grid.down + widest / grid.across,
            };
            let warps = team_size(b, level) / WARP;
            let best = grids(warps).min_by_key(cost).ok_or_else(|| {
                let fitting = (1..warps).rfind(|&fewer| grids(fewer).next().is_some()).unwrap_or(1);
                let narrowest = constraints.widths.iter().min().unwrap_or(&1);
                let message = format!(
                    "{warps} warps cannot share a tile of {rows} by {narrowest} evenly, since each takes a multiple of 16 rows \
                     by 8 columns; blocks of {} threads would fit, and so would {} rows",
                    fitting * WARP,
                    rows.next_multiple_of(16 * warps)
                );
                Fault { at: constraints.at, message }
            })?;
            Ok((key, best))
        };
        all.into_iter().map(grid).collect::<Result<_, _>>().map(WarpGrids)
    }

    pub fn of(&self, shape: TileShape) -> WarpGrid {
        self.0[&(shape.level, shape.rows)]
    }
}

impl WarpGrid {
    /// Returns the number of rows and of columns of a thread's slots, in a tile of this shape.
    pub fn slots(self, shape: TileShape) -> (usize, usize) {
        ((shape.rows / self.down / 8) as usize, (shape.cols / self.across / 4).max(1) as usize)
    }

    /// Emits `rank / unit % count`, where `rank` is the thread's index in its warp or block.
    pub fn digit(self, b: &mut Builder, unit: u32, count: u32) -> Value {
        let rank = rank(b, self.level);
        let units = b.div(rank, Value::u64(unit.into()));
        b.rem(units, Value::u64(count.into()))
    }

    /// Emits the first row and column of this warp's rectangle, in units of 8.
    pub fn corner(self, b: &mut Builder, shape: TileShape) -> (Value, Value) {
        let (down, across) = (self.digit(b, WARP * self.across, self.down), self.digit(b, WARP, self.across));
        let [rows, cols] =
            [shape.rows / self.down, shape.cols / self.across].map(|side| Value::u64((side / 8).into()));
        (b.mul(down, rows), b.mul(across, cols))
    }

    /// Emits the row and column, in the tile, of this thread's slot `(row, col)`.
    pub fn position(self, b: &mut Builder, shape: TileShape, (row, col): (usize, usize)) -> (Value, Value) {
        let ((top, left), quad, within) = (self.corner(b, shape), self.digit(b, 4, 8), self.digit(b, 1, 4));
        let within = b.mul(within, Value::u64(2));
        let mut sum = |eights: Value, own: Value, constant: usize| {
            let start = b.mul(eights, Value::u64(8));
            let first = b.add(start, own);
            b.add(first, Value::u64(constant as u64))
        };
        (
            sum(top, quad, 8 * row),
            if shape.cols == 1 { Value::u64(0) } else { sum(left, within, col / 2 * 8 + col % 2) },
        )
    }
}
