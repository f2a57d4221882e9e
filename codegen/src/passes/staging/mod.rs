//! The copying of a tile from global to shared memory, which the `pipeline` and `tiles` passes share.
//!
//! [`copies`] recognises the loops that load a tile, and emits them with vector accesses or asynchronous
//! copies. [`swizzle`] lays out the factors of tensor-core products so that they have no bank conflicts.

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

/// The policy of one version of a kernel for the width and layout of its tile loads.
pub(super) struct Staging {
    /// The layout of each buffer that tensor cores read.
    pub swizzles: FxHashMap<BufferId, Swizzle>,
    /// See [`Context`] for this field and the next two.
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

    /// Returns the address of the element that is logically at `place`, after any swizzle of its buffer.
    pub fn laid_out(&self, b: &mut Builder, place: Place) -> Place {
        self.swizzles
            .get(&place.buffer)
            .map_or(place, |swizzle| Place { index: swizzle.index(b, place.index), ..place })
    }

    /// Returns whether this is the aligned version, which may require any alignment that helps.
    pub fn is_aligned_version(&self) -> bool {
        self.specialises && self.effort == Effort::Blocked
    }

    /// Chooses the width of a tile load's accesses, and adds any alignment that this needs to the version's
    /// assumptions.
    pub fn width(&self, b: &mut Builder, load: &TileLoad<'_>) -> Width {
        let is_factor = load.targets().all(|buffer| self.swizzles.contains_key(&buffer));
        let Some(needs) = load.needs(b) else { return Width::Narrow };
        if self.is_aligned_version() || self.aligns_factors && is_factor {
            return if require(b, &needs) { Width::Wide } else { Width::Narrow };
        }
        if self.effort == Effort::Blocked { Width::Tested(needs) } else { Width::Narrow }
    }
}

/// Adds `needs` to the version's assumptions. Returns `false` if no launch can satisfy them.
pub(super) fn require(b: &mut Builder, needs: &Needs) -> bool {
    needs.addresses.iter().for_each(|&(buffer, zeros)| b.require_aligned(buffer, zeros));
    needs.multiples.iter().all(|&(value, zeros)| {
        b.require_multiple(value, zeros);
        b.bounds(value).zeros >= zeros
    })
}

/// Returns the number of threads in a warp or a block.
pub(super) fn team_size(b: &Builder, level: Level) -> u32 {
    if level == Level::Warp { WARP } else { b.kernel.threads }
}

/// Emits the thread's index within its warp or block, as a `U64`.
pub(super) fn rank(b: &mut Builder, level: Level) -> Value {
    let thread = b.expr(Expr::ThreadIndex);
    let thread = b.cast(thread, Type::U64);
    b.rem(thread, Value::u64(team_size(b, level).into()))
}

/// Emits `body` inside a `Lanes`, so that each thread of the warp or block runs it for itself.
pub(super) fn in_each_thread(b: &mut Builder, body: Block) {
    let index = b.temp(Type::U64);
    b.push(Op::Lanes { index, body });
}
