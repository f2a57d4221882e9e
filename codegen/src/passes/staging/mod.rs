//! How a tile gets from global to shared memory. The passes `pipeline` and `tiles` share this.

mod copies;
mod swizzle;

pub(super) use copies::{TileLoad, Width};
use rustc_hash::FxHashMap;
pub(super) use swizzle::{CHUNK_BYTES, Swizzle};

use super::Context;
use crate::analysis::mapping::Effort;
use crate::analysis::sectors::Needs;
use crate::builder::Builder;
use crate::ir::{self, Block, BufferId, Expr, Level, Op, Place, Stmt, TileKind, Type, Value, WARP};

/// What one version of a kernel does about the alignment of its tiles.
pub(super) struct Staging {
    /// The layout of each buffer that tensor cores read.
    pub swizzles: FxHashMap<BufferId, Swizzle>,
    effort: Effort,
    specialises: bool,
    aligns_factors: bool,
}

impl Staging {
    pub fn new(cx: &Context, body: &[Stmt]) -> Staging {
        let mut swizzles = FxHashMap::default();
        ir::walk(body, &mut |stmt| match &stmt.op {
            Op::Tile(tile) if tile.kind != TileKind::Collect => {
                swizzles.extend(
                    tile.staged.iter().map(|staged| (staged.place.buffer, Swizzle::of(&cx.b, staged))),
                );
            }
            _ => {}
        });
        Staging {
            swizzles,
            effort: cx.effort,
            specialises: cx.specialises,
            aligns_factors: cx.aligns_factors,
        }
    }

    /// Where an element lies that the kernel stores at `place`.
    pub fn laid_out(&self, b: &mut Builder, place: Place) -> Place {
        self.swizzles
            .get(&place.buffer)
            .map_or(place, |swizzle| Place { index: swizzle.index(b, place.index), ..place })
    }

    /// Whether this is the version that may require whatever alignment helps.
    pub fn is_aligned_version(&self) -> bool {
        self.specialises && self.effort == Effort::Blocked
    }

    /// Decides how wide the accesses of a load are, and requires of the launch what that takes.
    pub fn width(&self, b: &mut Builder, load: &TileLoad<'_>) -> Width {
        let is_factor = load.targets().all(|buffer| self.swizzles.contains_key(&buffer));
        let Some(needs) = load.needs(b) else { return Width::Narrow };
        if self.is_aligned_version() || self.aligns_factors && is_factor {
            return if require(b, &needs) { Width::Wide } else { Width::Narrow };
        }
        if self.effort == Effort::Blocked { Width::Tested(needs) } else { Width::Narrow }
    }
}

/// Makes the version depend on `needs`, and says whether a launch can satisfy them.
pub(super) fn require(b: &mut Builder, needs: &Needs) -> bool {
    needs.addresses.iter().for_each(|&(buffer, zeros)| b.require_aligned(buffer, zeros));
    needs.multiples.iter().all(|&(value, zeros)| {
        b.require_multiple(value, zeros);
        b.bounds(value).zeros >= zeros
    })
}

/// How many threads a warp or a block has.
pub(super) fn team_size(b: &Builder, level: Level) -> u32 {
    if level == Level::Warp { WARP } else { b.kernel.threads }
}

/// The thread's `U64` rank in its warp or block.
pub(super) fn rank(b: &mut Builder, level: Level) -> Value {
    let thread = b.expr(Expr::ThreadIndex);
    let thread = b.cast(thread, Type::U64);
    b.rem(thread, Value::u64(team_size(b, level).into()))
}

/// Emits code that each thread of the warp or block runs for itself.
pub(super) fn in_each_thread(b: &mut Builder, body: Block) {
    let index = b.temp(Type::U64);
    b.push(Op::Lanes { index, body });
}
