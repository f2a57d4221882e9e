//! The part of `prove` that moves a check to the launch plan. If the check fails there, the launch returns
//! its error before anything runs.
//!
//! A check on launch constants alone, such as the equal lengths of a `zip`, moves as it is. A comparison that
//! is linear in loop indices is evaluated at the indices' worst values: `i + 1 < len` for `i` in `0..n`
//! becomes `n < len`.
//!
//! The launch must not be refused unless the kernel would have panicked. So a check moves only if the host
//! can tell that it is reached, and only if each of its loops is certain to take the worst value.

use rustc_hash::FxHashMap;

use super::Ranges;
use crate::analysis::affine::Poly;
use crate::builder::Builder;
use crate::ir::{Binary, Expr, SiteId, Temp, Value};

impl Ranges<'_> {
    /// Moves a check to the launch plan, if the plan's check would fail exactly when the kernel's would.
    /// Returns `None` if the check must stay.
    pub(super) fn move_to_launch(&mut self, ok: Value, site: SiteId, details: [Value; 2]) -> Option<()> {
        let is_decided = self.reached.iter().all(|&cond| self.b.is_launch_constant(cond));
        (self.planner.is_some() && is_decided && self.left.is_empty()).then_some(())?;
        let mut worst =
            if self.b.is_launch_constant(ok) { FxHashMap::default() } else { self.worst_indices(ok)? };
        let [at_worst, first, second] = [ok, details[0], details[1]].map(|value| {
            let again = self.b.recompute(value, &mut worst, Builder::is_launch_constant);
            again.filter(|&again| self.b.is_launch_constant(again))
        });
        let (at_worst, details) = (at_worst?, [first?, second?]);
        self.planner.as_mut()?.check(
            self.b,
            &self.reached,
            at_worst,
            self.b.kernel.sites[site.0 as usize].clone(),
            details,
        );
        self.holds(ok);
        self.b.assume(ok, Value::TRUE);
        self.b.conjuncts(ok).into_iter().for_each(|part| self.unify(part));
        Some(())
    }

    /// Returns the value of each enclosing index at which the comparison `ok` comes closest to failing, or
    /// `None` unless it is linear in indices whose ranges are known.
    fn worst_indices(&self, ok: Value) -> Option<FxHashMap<Temp, Value>> {
        let Expr::Binary(Binary::Lt | Binary::Le, low, high) = self.b.def(ok)? else { return None };
        let slack = Poly::slack(self.b, low, 0, high).filter(|_| low.ty().is_int())?;
        let varying =
            slack.filtered(|atoms| atoms.iter().any(|&atom| !self.b.is_launch_constant(atom.into())));
        let worst = |(monomial, factor): (&[Temp], i128)| match *monomial {
            [index] => Some((index, self.indices.get(&index)?[usize::from(factor < 0)])),
            _ => None,
        };
        varying.terms().map(worst).collect()
    }

    /// If `cond` says that two launch constants are equal, replaces the newer by the older from here on, so
    /// that later checks against either can be proved. A product is kept, since its factors give the prover
    /// the shape of a matrix.
    fn unify(&mut self, cond: Value) {
        if let Some(Expr::Binary(Binary::Eq, x, y)) = self.b.def(cond)
            && x.ty().is_int()
            && self.b.is_launch_constant(cond)
            && let (older, newer) = if y.temp() < x.temp() { (y, x) } else { (x, y) }
            && (older.known().is_some()
                || !matches!(self.b.def(newer), Some(Expr::Binary(Binary::Mul, _, Value::Temp(_)))))
        {
            self.b.assume(newer, older);
        }
    }
}
