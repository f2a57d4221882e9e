//! Which thread holds which elements of a tile.
//!
//! The warps form a grid, and each holds one rectangle. Within that, the elements lie as `mma` wants its sums: in each square
//! of 8 by 8, lane `l` has row `l / 4`, and columns `2 * (l % 4)` and the next. A thread's *slots* go row by row through its
//! own elements. In a tile with one column, every thread that has some of a row has that row's element.

use rustc_hash::FxHashMap;

use crate::builder::Builder;
use crate::ir::{self, Fault, Level, Location, Op, Stmt, TileKind, TileShape, Value, WARP};
use crate::passes::staging::{rank, team_size};

/// The grid of warps. All tiles of one level with equal numbers of rows have the same, so that they can be combined.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    level: Level,
    down: u32,
    pub across: u32,
}

/// What the tiles that share a spread ask of it.
struct Demands {
    at: Location,
    widths: Vec<u32>,
    /// Whether rows are reduced or become a left factor, which stays in registers only if each is within one warp.
    wants_whole_rows: bool,
}

pub(super) struct Spreads(FxHashMap<(Level, u32), Spread>);

impl Spreads {
    pub fn choose(b: &Builder, body: &[Stmt]) -> Result<Spreads, Fault> {
        let mut all = std::collections::BTreeMap::<(Level, u32), Demands>::new();
        ir::walk(body, &mut |Stmt { op, at }| {
            let Op::Tile(tile) = op else { return };
            let new = Demands { at, widths: Vec::new(), wants_whole_rows: false };
            let demands = all.entry((tile.shape.level, tile.shape.rows)).or_insert(new);
            demands.widths.extend(Some(tile.shape.cols).filter(|&cols| cols > 1));
            demands.wants_whole_rows |= tile.kind == TileKind::Pair || tile.tiles.len() > 1;
        });
        let spread = |(key @ (level, rows), demands): ((Level, u32), Demands)| {
            let widest = demands.widths.iter().copied().max().unwrap_or(8);
            let grids = |warps: u32| {
                let widths = &demands.widths;
                let all = (1..=warps)
                    .filter(move |&down| warps.is_multiple_of(down) && rows.is_multiple_of(16 * down));
                all.map(move |down| Spread { level, down, across: warps / down })
                    .filter(move |spread| widths.iter().all(|cols| cols.is_multiple_of(8 * spread.across)))
            };
            // A squarer rectangle takes fewer loads from shared memory for each `mma`.
            let cost = |spread: &Spread| match demands.wants_whole_rows {
                true => spread.across,
                false => rows / spread.down + widest / spread.across,
            };
            let warps = team_size(b, level) / WARP;
            let best = grids(warps).min_by_key(cost).ok_or_else(|| {
                let fitting = (1..warps).rfind(|&fewer| grids(fewer).next().is_some()).unwrap_or(1);
                let narrowest = demands.widths.iter().min().unwrap_or(&1);
                let message = format!(
                    "{warps} warps cannot share a tile of {rows} by {narrowest} evenly, since each takes a multiple of 16 rows \
                     by 8 columns; blocks of {} threads would fit, and so would {} rows",
                    fitting * WARP,
                    rows.next_multiple_of(16 * warps)
                );
                Fault { at: demands.at, message }
            })?;
            Ok((key, best))
        };
        all.into_iter().map(spread).collect::<Result<_, _>>().map(Spreads)
    }

    pub fn of(&self, shape: TileShape) -> Spread {
        self.0[&(shape.level, shape.rows)]
    }
}

impl Spread {
    /// How many rows and columns each thread has a part in.
    pub fn slots(self, shape: TileShape) -> (usize, usize) {
        ((shape.rows / self.down / 8) as usize, (shape.cols / self.across / 4).max(1) as usize)
    }

    /// `rank / unit % count`.
    pub fn digit(self, b: &mut Builder, unit: u32, count: u32) -> Value {
        let rank = rank(b, self.level);
        let units = b.div(rank, Value::u64(unit.into()));
        b.rem(units, Value::u64(count.into()))
    }

    /// The first row and column of the warp's rectangle, in units of 8.
    pub fn corner(self, b: &mut Builder, shape: TileShape) -> (Value, Value) {
        let (down, across) = (self.digit(b, WARP * self.across, self.down), self.digit(b, WARP, self.across));
        let [rows, cols] =
            [shape.rows / self.down, shape.cols / self.across].map(|side| Value::u64((side / 8).into()));
        (b.mul(down, rows), b.mul(across, cols))
    }

    /// The row and the column of one of the thread's elements.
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
