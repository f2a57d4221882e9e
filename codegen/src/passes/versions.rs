//! Multi-versioning: lowers a kernel up to three times, under fewer assumptions each time, and joins the
//! results with a test at the top of the kernel.
//!
//! | Version | Assumes | Gains |
//! |---|---|---|
//! | aligned | as `small`, and that pointers and row widths are multiples of 16 bytes | vector accesses |
//! | small | that sizes are below 2^31, and that no hoisted check can fail | 32-bit indices, fewer checks |
//! | general | nothing | |
//!
//! The assumptions are not chosen in advance. Passes add them as they go, through [`Builder::require`] and
//! its relatives, and a version's test is whatever has accumulated by its end. The host evaluates the
//! conditions on launch constants, and passes the result as the parameter `%applies`. The device tests the
//! pointers, which the plan cannot see:
//!
//! ```text
//! %1: u64 = address @xs
//! %2: u32 = cast %1
//! %3: u32 = and %2, 15
//! %4: bool = eq %3, 0
//! %5: bool = and %applies, %4
//! if %5 {
//!   ..                      the aligned version
//! } else {
//!   if %applies.2 {
//!     ..                    the small version
//!   } else {
//!     ..                    the general version
//!   }
//! }
//! ```
//!
//! # Soundness
//!
//! Each version is lowered from the same IR, and is correct for every launch that satisfies its assumptions.
//! The last version assumes nothing. The test is the same in all threads, so the barriers inside a version
//! are never under divergent control flow.
//!
//! # Fewer versions
//!
//! A version that would assume no more than the next is left out. A large kernel has only one version, in
//! which the fast paths of `vectorise` test alignment at run time: index arithmetic is a small share of its
//! work, and each copy would cost compile time.
//!
//! In a kernel that uses tensor cores, the small version still assumes that their factors are aligned. An
//! output of odd width then does not cost the product its asynchronous copies.

use std::mem;

use rustc_hash::FxHashMap;

use super::optimise::{dead, limit, precompute};
use super::{COMMON, Context, FOR_LAYOUT, FOR_SIZES};
use crate::Options;
use crate::analysis::mapping::Effort;
use crate::builder::{Assumed, Builder};
use crate::ir::{self, Block, Expr, Fault, Form, Kernel, Op, Param, Space, Type, Value, Version};
use crate::plan::{Plan, Planner};

/// The most statements in a kernel that has several versions.
const MOST_STATEMENTS: usize = 2500;

/// One lowered version of the kernel.
struct Lowered {
    assumed: Assumed,
    body: Block,
    /// See [`Context::work`].
    work: Vec<(Value, u64)>,
    shared_bytes: u32,
}

/// Runs the whole pipeline on a recorded kernel, and returns the thread-level kernel and its launch plan.
pub(crate) fn lower(
    mut kernel: Kernel,
    options: &Options,
    dumps: &mut String,
) -> Result<(Kernel, Plan), Fault> {
    let body = mem::take(&mut kernel.body);
    let mut cx = Context {
        b: Builder::new(kernel, std::panic::Location::caller()),
        planner: Planner::default(),
        options,
        version: "all launches",
        small: false,
        effort: if options.optimise { Effort::Blocked } else { Effort::None },
        specialises: false,
        aligns_factors: false,
        work: Vec::new(),
        fast_paths: Vec::new(),
        dumps,
    };
    let body = cx.run(COMMON, body)?;
    let may_fork =
        options.optimise && ir::size(&body) <= MOST_STATEMENTS && precompute::can_add_params(&cx.b.kernel);
    let (params, effort) = (cx.b.kernel.params.len(), cx.effort);
    let versions = match may_fork.then(|| cx.fork(&body)).flatten() {
        Some(versions) => versions,
        None => {
            // Discard whatever an abandoned attempt to fork left behind, and lower one version for all
            // launches.
            cx.b.kernel.params.truncate(params);
            cx.planner.forget_params();
            (cx.b.launch, cx.small, cx.specialises) = (Assumed::default(), false, false);
            (cx.version, cx.effort) = ("all launches", effort);
            let body = cx.run(FOR_SIZES, body)?;
            vec![cx.layout(&body)?]
        }
    };
    Ok(cx.join(versions))
}

impl Context<'_> {
    /// Lowers the versions, and returns them with the fastest first.
    ///
    /// Returns `None` if a pass refuses one of them, or if a slower one needs much more shared memory than
    /// the first. Every launch requests the largest amount, so that would cost the fast version its
    /// occupancy.
    fn fork(&mut self, body: &Block) -> Option<Vec<Lowered>> {
        (self.small, self.specialises) = (limit::is_worthwhile(&self.b, body), true);
        let name = if self.small { "small launches" } else { "all launches" };
        self.version = name;
        let sized = self.run(FOR_SIZES, body.clone()).ok()?;
        let of_size = self.b.launch.clone();

        self.version = "aligned launches";
        let mut versions = vec![self.layout(&sized).ok()?];
        // If that version required alignment, lower another for launches of the same sizes that lack it.
        if versions[0].assumed.count() > of_size.count() {
            (self.b.launch, self.version, self.effort) = (of_size.clone(), name, Effort::Striped);
            self.aligns_factors = ir::any(&sized, &|op| matches!(op, Op::Tile(_)));
            let second = self.layout(&sized);
            let is_repeat = |second: &Lowered| second.assumed.count() >= versions[0].assumed.count();
            // If the factors were all that the first version aligned, this one would never run. Lower it
            // again without that requirement.
            if mem::take(&mut self.aligns_factors) && second.as_ref().is_ok_and(is_repeat) {
                self.b.launch = of_size.clone();
                versions.push(self.layout(&sized).ok()?);
            } else {
                versions.push(second.ok()?);
            }
        }
        if versions.last()?.assumed.count() > 0 {
            (self.b.launch, self.version) = (Assumed::default(), "all launches");
            (self.small, self.effort) = (false, Effort::Lean);
            let general = self.run(FOR_SIZES, body.clone()).ok()?;
            versions.push(self.layout(&general).ok()?);
        }
        let first = versions[0].shared_bytes;
        let allowed = if first <= 40 << 10 { first + first / 8 + 1024 } else { first };
        versions.iter().all(|version| version.shared_bytes <= allowed).then_some(versions)
    }

    /// Runs [`FOR_LAYOUT`] on a copy of `body`. The copy gets its own stored arrays, since the passes resize
    /// and place those in the kernel's table of buffers.
    fn layout(&mut self, body: &Block) -> Result<Lowered, Fault> {
        let (mut body, mut copies, kernel) = (body.clone(), FxHashMap::default(), &mut self.b.kernel);
        let mut copy_of = |id: &mut ir::BufferId| {
            if !matches!(kernel.buffer(*id).space, Space::Global(_)) {
                *id = *copies.entry(*id).or_insert_with(|| kernel.new_buffer(kernel.buffer(*id).clone()));
            }
        };
        ir::walk_mut(&mut body, &mut |stmt| match &mut stmt.op {
            Op::Alloc(id) => copy_of(id),
            op => op.places_mut().for_each(|place| copy_of(&mut place.buffer)),
        });
        self.work.clear();
        let body = self.run(FOR_LAYOUT, body)?;
        let (assumed, shared_bytes) = (self.b.launch.clone(), self.b.kernel.shared_bytes);
        Ok(Lowered { assumed, body, work: mem::take(&mut self.work), shared_bytes })
    }

    /// Combines the versions into one kernel, each with its test. Also completes the plan, which sizes the
    /// grid for the version that a launch will run.
    fn join(mut self, mut versions: Vec<Lowered>) -> (Kernel, Plan) {
        self.b.launch = Assumed::default();
        self.b.kernel.shared_bytes = versions.iter().map(|version| version.shared_bytes).max().unwrap_or(0);
        if self.planner.plan.shared_bytes.is_some() {
            self.planner.needs_shared(Value::u64(self.b.kernel.shared_bytes.into()));
        }
        let (mut tests, mut earlier) = (Vec::new(), Value::FALSE);
        for Lowered { assumed, work, .. } in &versions {
            // The plan cannot see pointers, so it may size the grid for a version that the device then
            // rejects. That is harmless, since every version is correct on any number of blocks.
            let holds = self.planner.all(&self.b, &assumed.conditions);
            let counts = self.planner.unless(earlier, holds);
            work.iter().for_each(|&(items, each)| self.planner.work(&self.b, counts, items, each));
            earlier = self.planner.either(earlier, holds);
            tests.push(self.test(assumed, holds));
        }
        let general = versions.pop().expect("there is at least one version").body;
        let with_test =
            |(version, (test, applies)): (Lowered, _)| Version { test, applies, body: version.body };
        self.b.kernel.versions = versions.into_iter().zip(tests).map(with_test).collect();
        self.b.kernel.body = general;
        let whole = self.b.kernel.all_versions();
        if ir::any(&whole, &|op| op.effects().accesses.iter().any(|it| it.target == ir::Target::FaultRecord))
        {
            self.b.param(Param::Fault);
        }
        self.verify(&dead::remove(&self.b.kernel, whole), Form::Final, "the last pass");
        (self.b.kernel, self.planner.plan)
    }

    /// Builds the statements that decide on the device whether a version applies, and returns them with their
    /// result. `planned` is the plan's value for the conditions that the host tests.
    fn test(&mut self, assumed: &Assumed, planned: Value) -> (Block, Value) {
        let holds = self.planner.param(&mut self.b, planned, Some("applies"));
        let mut applies = holds;
        let test = self.b.block(|b| {
            let mut by_zeros = assumed.aligned.clone();
            by_zeros.sort_by_key(|&(buffer, zeros)| (zeros, buffer));
            for same in by_zeros.chunk_by(|a, b| a.1 == b.1) {
                let addresses = same.iter().fold(Value::u32(0), |all, &(buffer, _)| {
                    let address = b.expr(Expr::Address(buffer));
                    let low = b.cast(address, Type::U32);
                    b.or(all, low)
                });
                let misalignment = b.and(addresses, Value::u32((1 << same[0].1) - 1));
                let aligned = b.eq(misalignment, Value::u32(0));
                applies = b.and(applies, aligned);
            }
        });
        (test, applies)
    }
}
