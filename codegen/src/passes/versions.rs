//! Lowers a kernel up to three times, each time for fewer assumptions. One test at the top of the kernel chooses.
//!
//! | Version | Assumes | Gains |
//! |---|---|---|
//! | aligned | what `small` does; that pointers and widths are multiples of 16 bytes | wide accesses |
//! | small | that sizes are below 2^31, and that the hoisted checks hold | 32-bit indices, no checks, coalesced accesses |
//! | general | nothing | |
//!
//! In a kernel that feeds tensor cores, `small` still assumes that their factors are aligned. So an odd width of the output
//! does not cost the product its asynchronous copies.
//!
//! A version that would assume nothing more than the next is left out. A large kernel has only one version, in which the
//! fast paths of `vectorise` test alignment: its index arithmetic is a small share, and each copy would cost compile time.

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

/// One version, lowered.
struct Lowered {
    assumed: Assumed,
    body: Block,
    work: Vec<(Value, u64)>,
    shared_bytes: u32,
}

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
        options.optimise && ir::size(&body) <= MOST_STATEMENTS && precompute::has_room(&cx.b.kernel);
    let (params, effort) = (cx.b.kernel.params.len(), cx.effort);
    let versions = match may_fork.then(|| cx.fork(&body)).flatten() {
        Some(versions) => versions,
        None => {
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
    /// The versions, the fastest first. `None` if one is refused, or if a slower one needs much more shared memory, which
    /// every launch would then pay for.
    fn fork(&mut self, body: &Block) -> Option<Vec<Lowered>> {
        (self.small, self.specialises) = (limit::pays(&self.b, body), true);
        let name = if self.small { "small launches" } else { "all launches" };
        self.version = name;
        let sized = self.run(FOR_SIZES, body.clone()).ok()?;
        let of_size = self.b.launch.clone();

        self.version = "aligned launches";
        let mut versions = vec![self.layout(&sized).ok()?];
        if versions[0].assumed.count() > of_size.count() {
            (self.b.launch, self.version, self.effort) = (of_size.clone(), name, Effort::Striped);
            self.aligns_factors = ir::any(&sized, &|op| matches!(op, Op::Tile(_)));
            let second = self.layout(&sized);
            let is_repeat = |second: &Lowered| second.assumed.count() >= versions[0].assumed.count();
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

    /// Runs the last stage on a copy of `body` that has buffers of its own, since passes pad and place those.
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

    /// Gives each version its test, and the plan the work of the version that a launch will run.
    fn join(mut self, mut versions: Vec<Lowered>) -> (Kernel, Plan) {
        self.b.launch = Assumed::default();
        self.b.kernel.shared_bytes = versions.iter().map(|version| version.shared_bytes).max().unwrap_or(0);
        if self.planner.plan.shared_bytes.is_some() {
            self.planner.needs_shared(Value::u64(self.b.kernel.shared_bytes.into()));
        }
        let (mut tests, mut earlier) = (Vec::new(), Value::FALSE);
        for Lowered { assumed, work, .. } in &versions {
            // The plan cannot see pointers. Where only they fail a version, its blocks serve the next as well as any.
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

    /// The statements that decide on the device whether a version applies, and their result.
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
                let stray = b.and(addresses, Value::u32((1 << same[0].1) - 1));
                let aligned = b.eq(stray, Value::u32(0));
                applies = b.and(applies, aligned);
            }
        });
        (test, applies)
    }
}
