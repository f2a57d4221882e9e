//! Finds neighbouring accesses in straight-line code that one wider access can replace.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::mapping::VECTOR_BYTES;
use crate::build::Builder;
use crate::ir::{BufferId, Level, Op, Place, Role, Space, Stmt, Type, Value};

/// Accesses that fill `bytes` bytes between them.
pub(super) struct Run {
    pub buffer: BufferId,
    /// The index from which `offset` counts bytes.
    pub base: Value,
    pub offset: i64,
    pub bytes: u32,
    /// Whether the address is a multiple of `bytes` whenever the buffer's is.
    pub follows_buffer: bool,
    /// Each access's position among the statements, and its offset in the run.
    pub members: Vec<(usize, u32)>,
    /// The scalar of the wide access.
    pub word: Type,
}

/// Loads, or stores, of one buffer at constant distances, with nothing between them that could interfere.
struct Family {
    buffer: BufferId,
    base: Value,
    by_offset: BTreeMap<i64, (usize, Type)>,
}

/// `guard_of` gives the parts of a guard that matter; only accesses that agree on them are merged.
pub(super) fn find(b: &Builder, stmts: &[Stmt], guard_of: impl Fn(Value) -> Vec<Value>) -> Vec<Run> {
    let mut families: Vec<Family> = Vec::new();
    let mut open = FxHashMap::<BufferId, FxHashMap<(Value, Vec<Value>, bool), usize>>::default();
    for (position, Stmt { op, .. }) in stmts.iter().enumerate() {
        let Some((Place { buffer, index, offset }, guard)) = op.access() else { continue };
        let open = open.entry(buffer).or_default();
        let (ty, stores) = match op {
            Op::Load { to, .. } if to.len() == 1 => (to[0].ty, false),
            Op::Store { values, .. } if values.len() == 1 => (values[0].ty(), true),
            _ => {
                open.clear();
                continue;
            }
        };
        let (base, elements) = b.split(index);
        let bytes = elements.checked_mul(b.kernel.buffer(buffer).layout.size.into());
        let Some(offset) =
            bytes.filter(|bytes| bytes.unsigned_abs() < 1 << 40).map(|bytes| bytes + i64::from(offset))
        else {
            open.clear();
            continue;
        };
        let key = (base, guard_of(guard), stores);
        let repeats = open.get(&key).is_some_and(|&at| families[at].by_offset.contains_key(&offset));
        if stores || open.keys().next().is_some_and(|other| other.2) {
            open.retain(|other, _| *other == key && !repeats);
        }
        let at = *open.entry(key).or_insert_with(|| {
            families.push(Family { buffer, base, by_offset: BTreeMap::new() });
            families.len() - 1
        });
        families[at].by_offset.entry(offset).or_insert((position, ty));
    }
    families.iter().flat_map(|family| family.runs(b)).collect()
}

impl Family {
    fn runs(&self, b: &Builder) -> Vec<Run> {
        let (mut runs, mut covered) = (Vec::new(), i64::MIN);
        for &offset in self.by_offset.keys() {
            let widths = [VECTOR_BYTES, 8, 4].into_iter().filter(|_| offset >= covered);
            if let Some(run) = widths.into_iter().find_map(|bytes| self.run(b, offset, bytes)) {
                covered = offset + i64::from(run.bytes);
                runs.push(run);
            }
        }
        runs
    }

    fn run(&self, b: &Builder, offset: i64, bytes: u32) -> Option<Run> {
        let buffer = b.kernel.buffer(self.buffer);
        let follows_buffer = b.bounds(self.base).zeros + buffer.layout.size.trailing_zeros() >= bytes.ilog2();
        let global = matches!(buffer.space, Space::Global(_));
        // An address that is aligned only by luck is worth a test for the widest access alone.
        let aligned =
            if follows_buffer { offset % i64::from(bytes) == 0 } else { global && bytes == VECTOR_BYTES };
        if !aligned || matches!(buffer.space, Space::Group { level: Level::Thread, .. }) {
            return None;
        }
        let (mut members, mut types, mut filled) = (Vec::new(), Vec::new(), 0);
        while filled < bytes {
            let &(position, ty) = self.by_offset.get(&(offset + i64::from(filled)))?;
            members.push((position, filled));
            types.push(ty);
            filled += ty.size();
        }
        let natural = members.iter().zip(&types).all(|(&(_, within), ty)| within % ty.size() == 0);
        let word = if types.iter().all(|&ty| ty == types[0]) && types[0].size() >= 4 {
            types[0]
        } else {
            // C++ lets the compiler reorder accesses of different types, so these must never meet narrow ones.
            let one_way = matches!(buffer.space, Space::Global(Role::Input(_) | Role::Output { .. }));
            let bytes_only = global && types.iter().all(|ty| ty.size() == 1);
            let wide = types.iter().any(|ty| ty.size() == 8);
            (one_way || bytes_only).then_some(if wide { Type::U64 } else { Type::U32 })?
        };
        let (buffer, base) = (self.buffer, self.base);
        (filled == bytes && natural && members.len() > 1).then_some(Run {
            buffer,
            base,
            offset,
            bytes,
            follows_buffer,
            members,
            word,
        })
    }
}
