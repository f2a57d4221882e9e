//! Evaluates an index in every thread of a block, to find which elements each thread can access. The
//! `registers`, `pad` and `synchronise` passes all depend on it.
//!
//! The size of a block is known at capture, so a value that depends only on `thread_index` can simply be
//! computed for each thread. That is exact even for swizzles and butterflies, which no affine form describes.
//! An index that also depends on a loop or on data is described by its residue in each thread. In a block of
//! 64 threads:
//!
//! ```text
//! %1: u32 = thread_index
//! %t: u64 = cast %1
//! %2: u64 = xor %t, 1          values: 1, 0, 3, 2, ..
//! %3: u64 = mul %k, 64
//! %4: u64 = add %3, %t         no values, as `%k` is unknown; residues 0, 1, 2, .. modulo 64
//! ```
//!
//! If the buffer is seen as rows of 64 elements, `%4` keeps each thread in its own *column*, so no two
//! threads access the same element.
//!
//! # Soundness
//!
//! Values come from the evaluator that defines the IR's operations. For residues, the index's polynomial is
//! split into the terms that can be evaluated and the rest, and the modulus divides every term of the rest.
//! The mode [`Threads::guessing`] is not sound, and serves only estimates.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::affine::{Poly, term_zeros};
use crate::builder::Builder;
use crate::ir::{Expr, Op, Scalar, Stmt, Temp, Value};

/// The bits of a value in each thread, indexed by thread.
pub(crate) type PerThread = Rc<[u64]>;

/// Whether each thread may be executing, indexed by thread.
pub(crate) type Active = Rc<[bool]>;

/// A description of an index: in thread `t` it is `residues[t]` plus some multiple of `modulus`.
pub(crate) struct Columns {
    pub residues: Vec<u64>,
    pub modulus: u64,
}

pub(super) fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// An evaluator for all the threads of a block or warp, with a cache.
pub(crate) struct Threads {
    count: u64,
    /// Whether to take every unknown value for zero.
    guess: bool,
    known: FxHashMap<Temp, Option<PerThread>>,
}

impl Threads {
    /// Creates an evaluator for `count` threads whose answers are exact.
    pub fn exact(count: u32) -> Threads {
        Threads { count: count.into(), guess: false, known: FxHashMap::default() }
    }

    /// Creates an evaluator for `count` threads that takes loop indices, parameters and loads for zero.
    pub fn guessing(count: u32) -> Threads {
        Threads { guess: true, ..Threads::exact(count) }
    }

    /// Returns the set of all threads.
    pub fn everyone(&self) -> Active {
        (0..self.count).map(|_| true).collect()
    }

    /// Makes `cond` evaluate to true in every thread from here on.
    pub fn assume(&mut self, cond: Value) {
        self.known.extend(cond.temp().map(|temp| (temp, Some((0..self.count).map(|_| 1).collect()))));
    }

    /// Returns `value` in each thread, or `None` if it depends on more than the thread's index.
    pub fn values(&mut self, b: &Builder, value: Value) -> Option<PerThread> {
        let temp = match value {
            Value::Const(constant) => return Some((0..self.count).map(|_| constant.bits()).collect()),
            Value::Temp(temp) => temp,
        };
        if let Some(known) = self.known.get(&temp) {
            return known.clone();
        }
        let values = match b.def(value) {
            Some(Expr::ThreadIndex) => Some((0..self.count).collect()),
            Some(Expr::Lookup(table, _, index)) => self.values(b, index).map(|indices| {
                let entries = &b.kernel.tables[table.0 as usize];
                indices
                    .iter()
                    .map(|&index| entries.get(index as usize).map_or(0, |entry| entry.bits()))
                    .collect()
            }),
            Some(def) if def.is_exact() => self.eval(b, def),
            _ => self.guess.then(|| (0..self.count).map(|_| 0).collect()),
        };
        self.known.insert(temp, values.clone());
        values
    }

    /// Returns the residue in each thread of a `U64` index that [`Threads::values`] cannot evaluate. At worst
    /// the modulus is 1.
    pub fn columns(&mut self, b: &Builder, index: Value) -> Columns {
        let exact = self.split(b, &Poly::exact(b, index), 0);
        // The modular polynomial equals the index only modulo a power of two, so the modulus must divide one.
        let modular = self.split(b, &Poly::modular(b, index), 1 << 32);
        if exact.modulus > modular.modulus { exact } else { modular }
    }

    /// Computes residues from the terms of `poly` that can be evaluated. The modulus is a common divisor of
    /// the other terms and of `period`, which is 0 if there is no such constraint.
    fn split(&mut self, b: &Builder, poly: &Poly, period: u128) -> Columns {
        let (mut known, mut modulus) = (Vec::new(), period);
        for (monomial, factor) in poly.terms() {
            match monomial
                .iter()
                .map(|&atom| Some((atom, self.values(b, atom.into())?)))
                .collect::<Option<Vec<_>>>()
            {
                Some(atoms) => known.push((atoms, factor)),
                None => {
                    let odd = factor.unsigned_abs() >> factor.trailing_zeros();
                    modulus = gcd(modulus, (odd % (1 << 64)) << term_zeros(b, monomial, factor).min(32));
                    modulus = if odd >> 64 == 0 { modulus } else { 1 };
                }
            }
        }
        let modulus =
            i128::try_from(modulus).ok().filter(|modulus| (1..=1 << 32).contains(modulus)).unwrap_or(1);
        let residue = |thread: usize| {
            let term = |(atoms, factor): &(Vec<(Temp, PerThread)>, i128)| {
                atoms.iter().fold(factor % modulus, |product, (atom, values)| {
                    product * (Scalar::new(atom.ty, values[thread]).int() % modulus) % modulus
                })
            };
            known.iter().map(term).sum::<i128>().rem_euclid(modulus) as u64
        };
        Columns { residues: (0..self.count as usize).map(residue).collect(), modulus: modulus as u64 }
    }

    fn eval(&mut self, b: &Builder, def: Expr) -> Option<PerThread> {
        let operands: Vec<_> =
            def.operands().map(|x| Some((x, self.values(b, x)?))).collect::<Option<_>>()?;
        let in_thread = |thread: usize| {
            let bits =
                |x: Value| operands.iter().find(|found| found.0 == x).map_or(0, |found| found.1[thread]);
            def.eval(|x| Scalar::new(x.ty(), bits(x))).map(Scalar::bits)
        };
        (0..self.count as usize).map(in_thread).collect()
    }

    /// Returns the threads of `active` in which `cond` may equal `holds`.
    pub fn narrowed(&mut self, b: &Builder, active: &Active, cond: Value, holds: bool) -> Active {
        let parts = if holds { b.conjuncts(cond) } else { vec![cond] };
        parts.into_iter().filter_map(|part| self.values(b, part)).fold(active.clone(), |active, values| {
            active.iter().zip(values.iter()).map(|(&was, &value)| was && (value != 0) == holds).collect()
        })
    }

    /// Calls `visit` on each statement that has no nested block, with the threads that may execute it.
    pub fn walk(
        &mut self,
        b: &Builder,
        block: &[Stmt],
        active: &Active,
        visit: &mut impl FnMut(&mut Self, &Stmt, &Active),
    ) {
        for stmt in block {
            match &stmt.op {
                Op::If { cond, then, otherwise } => {
                    for (arm, holds) in [(then, true), (otherwise, false)] {
                        let inside = self.narrowed(b, active, *cond, holds);
                        self.walk(b, arm, &inside, visit);
                    }
                }
                op if op.is_structured() => op.blocks().for_each(|inner| self.walk(b, inner, active, visit)),
                op => {
                    let guard = match op.effects().accesses[..] {
                        [only] => only.guard,
                        _ => Value::TRUE,
                    };
                    let inside = self.narrowed(b, active, guard, true);
                    visit(self, stmt, &inside);
                }
            }
        }
    }
}
