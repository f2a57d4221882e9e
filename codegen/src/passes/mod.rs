//! The pass pipeline, which takes recorded IR to thread-level IR.
//!
//! The passes in `lower` are required. Those in `optimise` only make code faster, and never change a result.
//! Each pass's module opens with what it does, why that is sound, and an example. The examples are in the
//! syntax of `PITCHSTONE_DUMP`, but are trimmed, and some values are renamed.
//!
//! The pipeline forks into [versions] of the kernel, so it has three stages. [`COMMON`] runs once.
//! [`FOR_SIZES`] runs once for small launches and once for all others. [`FOR_LAYOUT`] runs once for each
//! version.

mod lower;
mod optimise;
mod staging;
mod versions;

use std::mem;

pub(crate) use versions::lower;

use crate::Options;
use crate::analysis::mapping::Effort;
use crate::analysis::uniform;
use crate::builder::Builder;
use crate::ir::{self, Block, Fault, Form, Value};
use crate::plan::Planner;

/// The state that the passes share, besides the body.
struct Context<'a> {
    b: Builder,
    planner: Planner,
    options: &'a Options,
    /// The current version's name in dumps.
    version: &'static str,
    /// Whether the current version is for small launches, whose sizes are below 2^31.
    small: bool,
    /// How much code size the current version may spend on speed.
    effort: Effort,
    /// Whether a pass may require alignment of the launch. It may if there will be another version to take
    /// the launches that lack it.
    specialises: bool,
    /// Whether the current version requires the factors of tensor-core products to be aligned, although it
    /// requires no other alignment.
    aligns_factors: bool,
    /// For each grid-level statement, its number of items and how many of them one block takes at a time.
    /// `distribute` fills this in, and the plan computes the size of the grid from it.
    work: Vec<(Value, u64)>,
    /// The condition of each fast path that `vectorise` made. `pad` optimises for those paths.
    fast_paths: Vec<Value>,
    /// The IR after each pass that [`Options::dump`] names.
    dumps: &'a mut String,
}

/// The versions in which a pass runs.
#[derive(Clone, Copy)]
enum When {
    Always,
    /// In every version, unless the optional passes are off.
    Optimising,
    /// In the versions that are built for speed. That leaves out the general version of a kernel that has a
    /// faster one, and every version if the optional passes are off.
    Hot,
    /// Only in the versions for small launches.
    Small,
}

/// One row of the pipeline.
struct Pass {
    /// The name by which `PITCHSTONE_DUMP` and the manual know the pass.
    name: &'static str,
    when: When,
    /// The form that the pass's result must have, which a debug build verifies.
    form: Form,
    /// Whether `simplify` runs on the pass's result.
    tidied: bool,
    run: fn(&mut Context, Block) -> Result<Block, Fault>,
}

macro_rules! passes {
    ($($name:literal $when:ident $form:ident $tidied:literal $run:expr;)*) => {
        &[$(Pass { name: $name, when: When::$when, form: Form::$form, tidied: $tidied, run: $run }),*]
    };
}

const COMMON: &[Pass] = passes! {
    "record"        Always     Levelled    false |_, body| Ok(body);
    "simplify"      Always     Levelled    false |cx, body| Ok(optimise::simplify::first(cx, body));
    "uniform"       Always     Levelled    false |cx, body| uniform::analyse(&cx.b, &body).map(|_| body);
    "shortcuts"     Optimising Levelled    true  |_, body| Ok(optimise::shortcuts::run(body));
    "prove"         Optimising Levelled    true  |cx, body| Ok(optimise::ranges::prove(cx, body));
    "unroll"        Optimising Levelled    true  |cx, body| Ok(optimise::unroll::run(cx, body));
};

const FOR_SIZES: &[Pass] = passes! {
    "limit"         Small      Levelled    true  |cx, body| Ok(optimise::limit::run(cx, body));
    "hoist_checks"  Hot        Levelled    true  |cx, body| Ok(optimise::ranges::hoist(cx, body));
    "exit_on_panic" Always     Levelled    false lower::exit_on_panic::run;
    "arrays"        Always     Levelled    true  |cx, body| Ok(lower::arrays::run(cx, body));
};

const FOR_LAYOUT: &[Pass] = passes! {
    "pipeline"      Optimising Levelled    false optimise::pipeline::run;
    "tiles"         Always     Levelled    false lower::tiles::run;
    "distribute"    Always     Distributed true  lower::distribute::run;
    "registers"     Always     Distributed true  optimise::registers::run;
    "halves"        Optimising Distributed false |cx, body| Ok(optimise::halves::run(cx, body));
    "vectorise"     Optimising Distributed false |cx, body| Ok(optimise::vectorise::run(cx, body));
    "pad"           Optimising Distributed true  |cx, body| Ok(optimise::pad::run(cx, body));
    "allocate"      Always     Distributed false lower::allocate::run;
    "synchronise"   Always     Placed      false |cx, body| Ok(lower::synchronise::run(&cx.b, body));
    "group_checks"  Optimising Placed      false |cx, body| Ok(optimise::group_checks::run(cx, body));
    "addresses"     Optimising Placed      false |cx, body| Ok(optimise::addresses::run(cx, body));
    "variables"     Optimising Placed      false |cx, body| Ok(optimise::variables::run(cx, body));
    "narrow"        Optimising Placed      true  |cx, body| Ok(optimise::narrow::run(cx, body));
    "conditions"    Hot        Placed      true  |cx, body| Ok(optimise::conditions::run(cx, body));
    "precompute"    Optimising Placed      false |cx, body| Ok(optimise::precompute::run(cx, body));
    "safe_division" Always     Placed      true  |cx, body| Ok(lower::safe_division::run(cx, body));
    "pin"           Hot        Placed      false |cx, body| Ok(optimise::pin::run(cx, body));
};

/// Returns the name of each pass, in the order in which they run.
pub fn pass_names() -> impl Iterator<Item = &'static str> {
    [COMMON, FOR_SIZES, FOR_LAYOUT].into_iter().flatten().map(|pass| pass.name)
}

impl Context<'_> {
    /// Runs those of `passes` that apply to the current version.
    fn run(&mut self, passes: &[Pass], mut body: Block) -> Result<Block, Fault> {
        for pass in passes {
            let runs = match pass.when {
                When::Always => true,
                When::Optimising => self.effort > Effort::None,
                When::Hot => self.effort > Effort::Lean,
                When::Small => self.small,
            };
            if !runs {
                continue;
            }
            let required = self.b.launch.conditions.len();
            body = (pass.run)(self, mem::take(&mut body))?;
            if cfg!(debug_assertions) {
                self.verify(&body, pass.form, pass.name);
            }
            if pass.tidied {
                body = optimise::simplify::run(&mut self.b, &body);
            }
            if self.options.dump.contains(&pass.name) {
                let text = ir::display(&self.b.kernel, &optimise::dead::remove(&self.b.kernel, body.clone()));
                *self.dumps += &format!("// after {}, for {}\n{text}", pass.name, self.version);
                self.dump_conditions(required);
            }
        }
        Ok(body)
    }

    /// Appends to the dump, as comments, the computation of the launch conditions from position `first` on. A
    /// condition that only bounds a launch constant folds away here, since the builder already assumes it.
    fn dump_conditions(&mut self, first: usize) {
        let conditions = self.b.launch.conditions[first..].to_vec();
        let steps = self.b.block(|b| {
            let all = conditions.iter().fold(Value::TRUE, |all, &condition| {
                let condition = b.in_scope(condition);
                b.and(all, condition)
            });
            b.name(all, Some("required"));
        });
        for line in ir::display(&self.b.kernel, &steps).lines().filter(|line| line.starts_with(' ')) {
            *self.dumps += &format!("//{line}\n");
        }
    }

    fn verify(&self, body: &Block, form: Form, pass: &str) {
        if let Err(problem) = ir::verify(&self.b.kernel, body, form) {
            panic!("a bug in Pitchstone: after `{pass}`, {problem}");
        }
    }
}
