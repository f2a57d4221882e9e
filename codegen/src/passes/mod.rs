//! The way from recorded IR to thread-level IR. The passes in `lower` are needed; those in `optimise` only make code
//! faster, and never change a result.
//!
//! The pipeline has three stages, since it forks into [versions](versions). [`COMMON`] runs once. [`FOR_SIZES`] runs once
//! for small launches and once for all others. [`FOR_LAYOUT`] runs for each version.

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

/// What the passes work on, besides the body.
struct Context<'a> {
    b: Builder,
    planner: Planner,
    options: &'a Options,
    /// What the version is called in a dump.
    version: &'static str,
    /// Whether this version is for launches with sizes below 2^31.
    small: bool,
    effort: Effort,
    /// Whether other versions will take the launches that this one does not suit, so that it may require alignment.
    specialises: bool,
    /// Whether this version requires the factors of tensor cores to be aligned, although it requires nothing else to be.
    aligns_factors: bool,
    /// The items of each statement at the grid, and how many of them one block takes.
    work: Vec<(Value, u64)>,
    /// The condition of each fast path that `vectorise` made.
    fast_paths: Vec<Value>,
    /// The IR after each pass that [`Options::dump`] names.
    dumps: &'a mut String,
}

/// When a pass runs.
#[derive(Clone, Copy)]
enum When {
    Always,
    /// Unless the optional passes are off.
    Optimising,
    /// As `Optimising`, but not in the general version of a kernel that has a faster one.
    Hot,
    /// In the version for small launches.
    Small,
}

struct Pass {
    name: &'static str,
    when: When,
    /// The form of its result.
    form: Form,
    /// Whether `simplify` tidies its result.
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

/// The name of each pass, in order.
pub fn pass_names() -> impl Iterator<Item = &'static str> {
    [COMMON, FOR_SIZES, FOR_LAYOUT].into_iter().flatten().map(|pass| pass.name)
}

impl Context<'_> {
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

    /// Adds to the dump what the version requires of a launch, from the condition at `first` on.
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
