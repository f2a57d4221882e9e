//! Moves a check to the launch, which then fails before anything runs.
//!
//! Only a check that is certain to execute may move, since the launch must not refuse what Rust would run.

use rustc_hash::FxHashMap;

use super::Ranges;
use crate::analysis::affine::Poly;
use crate::builder::Builder;
use crate::ir::{Binary, Expr, SiteId, Temp, Value};

impl Ranges<'_> {
    /// Hands a check to the launch, if that would fail exactly when the kernel would.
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

    /// The values of the enclosing indices at which a linear comparison comes closest to failing.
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

    /// If `cond` says that two launch constants are equal, uses the older for both from now on. A product stays, since
    /// its factors are the shape of a matrix.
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
