//! The programs of this family, and their interpreter.

use crate::program::{ACC, ARGS, Cond, Expr, R};

/// An array that can be read.
#[derive(Clone, Copy, Debug)]
pub enum Table {
    // The two local arrays, which are the only ones that are written.
    A,
    B,
    Constant,
    Uniform,
    /// A kernel argument that is passed by value.
    Argument,
}

/// A statement, which changes the local arrays `a` and `b`, or reads a table into `acc`, the thread's running
/// hash.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    Nothing,
    Then(&'static Change, &'static Change),
    /// Hashes an element into `acc`.
    Read(Table, Expr),
    /// Hashes all the elements, with `for x in table`.
    ReadAll(Table),
    /// `a[index] = acc`. `Add` is the variant with `+=`.
    Set(Expr),
    Add(Expr),
    /// `a[to] = table[from] + 1`.
    Move {
        to: Expr,
        table: Table,
        from: Expr,
    },
    /// `a = table`.
    Copy(Table),
    /// `b = a`.
    Save,
    Swap,
    /// `a = if cond { first } else { second }`.
    Choose(Cond, Table, Table),
    /// Copies `a`, makes a change, and then reads the copy at an index.
    ReadOld(&'static Change, Expr),
    If(Cond, &'static Change, &'static Change),
    /// `for counter in 0..count { first; if leave { break } rest }`.
    For {
        counter: Expr,
        count: Expr,
        first: &'static Change,
        leave: Option<Cond>,
        rest: &'static Change,
    },
}

#[derive(Debug)]
pub struct Tables<T, const LEN: usize> {
    pub changes: Change,
    /// Whether a warp runs each item, rather than a thread.
    pub by_warps: bool,
    pub constant: [T; LEN],
}

twice! {
    use [crate::program::evaluate];

    #[kernel]
    fn choose<T: Int, const LEN: usize>(
        #[comptime] table: &Table,
        a: [T; LEN],
        b: [T; LEN],
        fixed: &[[T; LEN]; 3],
    ) -> [T; LEN] {
        match *table {
            Table::A => a,
            Table::B => b,
            Table::Constant => fixed[0],
            Table::Uniform => fixed[1],
            Table::Argument => fixed[2],
        }
    }

    #[kernel]
    fn apply<T: Int, const LEN: usize>(
        #[comptime] change: &'static Change,
        vars: Vars,
        a: &mut [T; LEN],
        b: &mut [T; LEN],
        acc: &mut u32,
        fixed: &[[T; LEN]; 3],
    ) {
        let vars = bind(vars, comptime!(ACC), *acc as usize);
        match change {
            Change::Nothing => {}
            Change::Then(first, second) => {
                apply(first, vars, a, b, acc, fixed);
                apply(second, vars, a, b, acc, fixed);
            }
            Change::Read(table, index) => {
                *acc = mix(*acc, choose(table, *a, *b, fixed)[size(index, &vars)].cast::<u64>());
            }
            Change::ReadAll(table) => {
                for x in choose(table, *a, *b, fixed) {
                    *acc = mix(*acc, x.cast::<u64>());
                }
            }
            Change::Set(index) => a[size(index, &vars)] = acc.cast::<T>(),
            Change::Add(index) => a[size(index, &vars)] += (*acc | 1).cast::<T>(),
            Change::Move { to, table, from } => {
                let x = choose(table, *a, *b, fixed)[size(from, &vars)];
                a[size(to, &vars)] = x + convert::<u8, T>(1);
            }
            Change::Copy(table) => *a = choose(table, *a, *b, fixed),
            Change::Save => *b = *a,
            Change::Swap => (*a, *b) = (*b, *a),
            Change::Choose(cond, first, second) => {
                *a = if holds(cond, &vars) { choose(first, *a, *b, fixed) } else { choose(second, *a, *b, fixed) };
            }
            Change::ReadOld(change, index) => {
                let old = *a;
                apply(change, vars, a, b, acc, fixed);
                *acc = mix(*acc, old[size(index, &vars)].cast::<u64>());
            }
            Change::If(cond, then, otherwise) => {
                if holds(cond, &vars) {
                    apply(then, vars, a, b, acc, fixed);
                } else {
                    apply(otherwise, vars, a, b, acc, fixed);
                }
            }
            Change::For { counter, count, first, leave, rest } => {
                for i in 0..size(count, &vars) {
                    let vars = bind(vars, comptime!(*counter), i);
                    apply(first, vars, a, b, acc, fixed);
                    let leaves = match leave {
                        Some(cond) => holds(cond, &bind(vars, comptime!(ACC), *acc as usize)),
                        None => false,
                    };
                    if leaves {
                        break;
                    }
                    apply(rest, vars, a, b, acc, fixed);
                }
            }
        }
    }

    #[kernel]
    pub fn top<T: Int, const LEN: usize>(
        #[comptime] program: &'static Tables<T, LEN>,
        uniform: [T; LEN],
        argument: [T; LEN],
        args: [usize; ARGS],
    ) -> Push<u32> {
        let (vars, fixed) = (start(args, 0, 0), [comptime!(program.constant), uniform, argument]);
        let item = move |r: usize| {
            let (mut a, mut b, mut acc) = ([r.cast::<T>(); LEN], fixed[0], r as u32 * 2654435761 + 1);
            apply(comptime!(&program.changes), bind(vars, comptime!(R), r), &mut a, &mut b, &mut acc, &fixed);
            acc
        };
        let items = Pull::indices(args[0]);
        if comptime!(program.by_warps) { items.per_warp(item) } else { items.per_thread(item) }
    }
}
