//! The interpreter of loops, for counters of every integer type. Plain Rust cannot iterate over a range of a
//! generic type, so the kernel side and the host side are written separately.

pub mod on_device {
    use pitchstone::prelude::*;

    use crate::program::evaluate::on_device::{Vars, bind, eval, holds, size};
    use crate::program::execute::on_device::{Arrays, exec};
    use crate::program::{ACC, Exit, Form, Loop};

    /// Defines a function that runs a [`Loop`] with the given loop header. Its exit is a real `break` or
    /// `continue`.
    macro_rules! loop_over {
        ($name:ident($from:ident, $to:ident, $step:ident: $Step:ident) $i:ident
            [$($setup:tt)*] [$($head:tt)*] [$($advance:tt)*]) => {
            #[kernel]
            fn $name<T: Int>(
                #[comptime] it: &'static Loop,
                ($from, $to, $step): (T, T, $Step),
                vars: Vars,
                arrays: Arrays,
                mut acc: u32,
            ) -> u32 {
                $($setup)*
                $($head)* {
                    $($advance)*
                    let vars = bind(vars, comptime!(it.counter), $i.cast::<usize>());
                    acc = exec(comptime!(&it.first), vars, arrays, acc);
                    match comptime!(&it.exit) {
                        Exit::Never => {}
                        Exit::Break(cond) => {
                            if holds(cond, &bind(vars, comptime!(ACC), acc as usize)) {
                                break;
                            }
                        }
                        Exit::Continue(cond) => {
                            if holds(cond, &bind(vars, comptime!(ACC), acc as usize)) {
                                continue;
                            }
                        }
                    }
                    acc = exec(comptime!(&it.rest), vars, arrays, acc);
                }
                acc
            }
        };
    }

    loop_over!(up(from, to, _step: usize) i [] [for i in from..to] []);
    loop_over!(inclusive(from, to, _step: usize) i [] [for i in from..=to] []);
    loop_over!(rev(from, to, _step: usize) i [] [for i in (from..to).rev()] []);
    loop_over!(step_by(from, to, step: usize) i [] [for i in (from..to).step_by(step)] []);
    loop_over!(step_by_rev(from, to, step: usize) i [] [for i in (from..to).step_by(step).rev()] []);
    loop_over!(by_hand(from, to, step: T) i [let mut next = from;] [while next < to] [let i = next; next += step;]);

    #[kernel]
    pub fn counted<T: Int>(#[comptime] it: &'static Loop, vars: Vars, arrays: Arrays, acc: u32) -> u32 {
        let (from, to) = (eval::<T>(comptime!(&it.from), &vars), eval::<T>(comptime!(&it.to), &vars));
        match comptime!(&it.form) {
            Form::Up => up::<T>(it, (from, to, 1), vars, arrays, acc),
            Form::Inclusive => inclusive::<T>(it, (from, to, 1), vars, arrays, acc),
            Form::Rev => rev::<T>(it, (from, to, 1), vars, arrays, acc),
            Form::StepBy(step) => step_by::<T>(it, (from, to, size(step, &vars)), vars, arrays, acc),
            Form::StepByRev(step) => step_by_rev::<T>(it, (from, to, size(step, &vars)), vars, arrays, acc),
            Form::While(step) => by_hand::<T>(it, (from, to, eval::<T>(step, &vars)), vars, arrays, acc),
        }
    }
}

pub mod on_host {
    use std::iter::successors;

    use crate::model::prelude::*;
    use crate::program::evaluate::on_host::{Vars, bind, eval, holds, size};
    use crate::program::execute::on_host::{Arrays, exec};
    use crate::program::{ACC, Exit, Form, Loop};

    /// Returns the values that the loop's counter takes, as `i128`s, which hold every counter type exactly.
    fn counters<T: Int>(it: &Loop, vars: &Vars) -> Box<dyn Iterator<Item = i128>> {
        let (first, end) = (eval::<T>(&it.from, vars), eval::<T>(&it.to, vars));
        let (from, to) = (first.widen(), end.widen());
        let stepped = |step| {
            let step = size(step, vars) as i128;
            require(step != 0);
            let step = step.max(1);
            (0..((to - from).max(0) + step - 1) / step).map(move |turn| from + turn * step)
        };
        match &it.form {
            Form::Up => Box::new(from..to),
            Form::Inclusive => Box::new(from..=to),
            Form::Rev => Box::new((from..to).rev()),
            Form::StepBy(step) => Box::new(stepped(step)),
            Form::StepByRev(step) => Box::new(stepped(step).rev()),
            Form::While(step) => {
                let step = eval::<T>(step, vars);
                let all = successors(Some(first), move |&i| Some(i + step));
                Box::new(all.take_while(move |&i| i < end).map(T::widen))
            }
        }
    }

    pub fn counted<T: Int>(it: &'static Loop, vars: Vars, arrays: Arrays, mut acc: u32) -> u32 {
        for i in counters::<T>(it, &vars) {
            spend(1);
            let vars = bind(vars, it.counter, i as usize);
            acc = exec(&it.first, vars, arrays, acc);
            match &it.exit {
                Exit::Break(cond) if holds(cond, &bind(vars, ACC, acc as usize)) => break,
                Exit::Continue(cond) if holds(cond, &bind(vars, ACC, acc as usize)) => continue,
                _ => acc = exec(&it.rest, vars, arrays, acc),
            }
        }
        acc
    }
}
