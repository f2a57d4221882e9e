//! The way from recorded IR to thread-level IR, one file for each pass.

mod allocate;
mod dead;
mod distribute;
mod footprint;
mod give_up;
mod group_checks;
mod mapping;
mod narrow;
mod pad;
mod prove;
mod ranges;
mod registers;
mod runs;
mod simplify;
mod synchronise;
mod threads;
mod uniform;
mod vectorise;

use std::mem;

use crate::Options;
use crate::build::Builder;
use crate::ir::{self, Block, Fault, Form, Kernel, Op, Param};
use crate::plan::{Plan, Planner};

pub(crate) fn lower(mut kernel: Kernel, options: &Options) -> Result<(Kernel, Plan), Fault> {
    let body = mem::take(&mut kernel.body);
    let b = &mut Builder::new(kernel, std::panic::Location::caller());
    let mut planner = Planner::default();
    let body = checked(b, body, Form::Levelled, "recording");

    let body = simplify::first(b, &body, &mut planner);
    uniform::analyse(b, &body)?;
    let body = if options.optimise { ranges::run(b, &body, &mut planner) } else { body };
    let body = tidied(b, &body, Form::Levelled, "ranges");
    let body = give_up::run(b, &body)?;
    let body = checked(b, body, Form::Levelled, "give_up");

    let body = distribute::run(b, &body, &mut planner, options)?;
    let body = tidied(b, &body, Form::Distributed, "distribute");
    let body = registers::run(b, &body, options)?;
    let mut body = tidied(b, &body, Form::Distributed, "registers");
    if options.optimise {
        let (with_fast_paths, admissions) = vectorise::run(b, &body);
        let with_fast_paths = checked(b, with_fast_paths, Form::Distributed, "vectorise");
        let padded = pad::run(b, &with_fast_paths, &admissions);
        body = tidied(b, &padded, Form::Distributed, "pad");
    }
    let body = allocate::run(b, &body)?;
    let body = checked(b, body, Form::Distributed, "allocate");
    let body = synchronise::run(b, body);
    let body = narrow::run(b, &body, options);
    let body = if options.optimise { group_checks::run(b, &body) } else { body };
    if ir::any(&body, &|op| matches!(op, Op::Check { .. } | Op::Faulted(_))) {
        b.param(Param::Fault);
    }
    b.kernel.body = tidied(b, &body, Form::Final, "narrow and group_checks");
    Ok((mem::take(&mut b.kernel), planner.plan))
}

fn tidied(b: &mut Builder, body: &Block, form: Form, pass: &str) -> Block {
    let body = simplify::run(b, body);
    checked(b, body, form, pass)
}

/// Debug builds verify after each pass, and every build before code is printed.
fn checked(b: &Builder, body: Block, form: Form, pass: &str) -> Block {
    if (cfg!(debug_assertions) || form == Form::Final)
        && let Err(problem) = ir::verify(&b.kernel, &body, form)
    {
        panic!("a bug in Pitchstone: after `{pass}`, {problem}");
    }
    body
}
