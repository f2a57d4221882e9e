//! The interpreter of statements and programs.

use super::{ACC, ARGS, Array, Expr, Items, Level, Loop, Program, R, S, Stmt, Ty};

twice! {
    use [crate::program::evaluate, crate::program::counted];

    pub type Arrays = (Pull<u32>, Pull<i32>, Mutable<u32>, Mutable<u8>, Mutable<u16>, Mutable<u32>, Mutable<u64>);

    #[kernel]
    fn read(#[comptime] array: &Array, index: usize, arrays: &Arrays) -> usize {
        match *array {
            Array::Xs => at(arrays.0, index) as usize,
            Array::Ys => at(arrays.1, index) as usize,
            Array::Cells => get(arrays.2, index) as usize,
            Array::Bytes => get(arrays.3, index) as usize,
            Array::Halves => get(arrays.4, index) as usize,
            Array::Words => get(arrays.5, index) as usize,
            Array::Longs => get(arrays.6, index) as usize,
        }
    }

    #[kernel]
    fn write(#[comptime] array: &Array, index: usize, #[comptime] value: &Expr, vars: &Vars, arrays: &Arrays) {
        match *array {
            Array::Xs | Array::Ys => unreachable!("an input is never written"),
            Array::Cells => set(arrays.2, index, eval::<u32>(value, vars)),
            Array::Bytes => set(arrays.3, index, eval::<u8>(value, vars)),
            Array::Halves => set(arrays.4, index, eval::<u16>(value, vars)),
            Array::Words => set(arrays.5, index, eval::<u32>(value, vars)),
            Array::Longs => set(arrays.6, index, eval::<u64>(value, vars)),
        }
    }

    #[kernel]
    fn run_loop(#[comptime] it: &'static Loop, vars: Vars, arrays: Arrays, acc: u32) -> u32 {
        match comptime!(it.ty) {
            Ty::U8 => counted::<u8>(it, vars, arrays, acc),
            Ty::I8 => counted::<i8>(it, vars, arrays, acc),
            Ty::U16 => counted::<u16>(it, vars, arrays, acc),
            Ty::I16 => counted::<i16>(it, vars, arrays, acc),
            Ty::U32 => counted::<u32>(it, vars, arrays, acc),
            Ty::I32 => counted::<i32>(it, vars, arrays, acc),
            Ty::U64 => counted::<u64>(it, vars, arrays, acc),
            Ty::I64 => counted::<i64>(it, vars, arrays, acc),
            Ty::Usize => counted::<usize>(it, vars, arrays, acc),
            Ty::Isize => counted::<isize>(it, vars, arrays, acc),
        }
    }

    /// Executes `stmt`, and returns the new value of `acc`.
    #[kernel]
    pub fn exec(#[comptime] stmt: &'static Stmt, vars: Vars, arrays: Arrays, acc: u32) -> u32 {
        let vars = bind(vars, comptime!(ACC), acc as usize);
        match stmt {
            Stmt::Nothing => acc,
            Stmt::Then(first, second) => exec(second, vars, arrays, exec(first, vars, arrays, acc)),
            Stmt::Mix(value) => mix(acc, eval::<u64>(value, &vars)),
            Stmt::Set(value) => eval::<u32>(value, &vars),
            Stmt::Let(var, value, body) => exec(body, bind(vars, comptime!(*var), size(value, &vars)), arrays, acc),
            Stmt::Read(var, array, index, body) => {
                let element = read(array, size(index, &vars), &arrays);
                exec(body, bind(vars, comptime!(*var), element), arrays, acc)
            }
            Stmt::Write(array, index, value) => {
                write(array, size(index, &vars), value, &vars, &arrays);
                acc
            }
            Stmt::AtomicAdd(index, value) => {
                arrays.2.atomic_add(size(index, &vars), eval::<u32>(value, &vars));
                acc
            }
            Stmt::Assert(cond) => {
                require(holds(cond, &vars));
                acc
            }
            Stmt::If(cond, then, otherwise) => {
                if holds(cond, &vars) { exec(then, vars, arrays, acc) } else { exec(otherwise, vars, arrays, acc) }
            }
            Stmt::For(it) => run_loop(it, vars, arrays, acc),
            Stmt::Each(var, count, body) => {
                Pull::indices(size(count, &vars)).for_each(move |i| {
                    exec(body, bind(vars, comptime!(*var), i), arrays, acc);
                });
                acc
            }
            Stmt::Sum(var, count, body) => {
                let term = move |i: usize| exec(body, bind(vars, comptime!(*var), i), arrays, acc);
                mix(acc, Pull::from_fn(size(count, &vars), term).sum() as u64)
            }
        }
    }

    #[kernel]
    fn items(#[comptime] which: &Items, vars: &Vars) -> Pull<(usize, usize)> {
        match which {
            Items::Indices(len) => Pull::indices(size(len, vars)).map(|r| (r, 0usize)),
            Items::Window { start, len } => {
                Pull::indices(usize::MAX).skip(size(start, vars)).take(size(len, vars)).map(|r| (r, 0usize))
            }
            Items::Indices2d(rows, cols) => Pull::indices_2d(size(rows, vars), size(cols, vars)),
            Items::Nested(rows, cols) => {
                let (rows, cols) = (size(rows, vars), size(cols, vars));
                Pull::from_fn(rows, move |r| Pull::from_fn(cols, move |s| (r, s))).flatten()
            }
        }
    }

    #[kernel]
    fn run(
        #[comptime] program: &'static Program,
        vars: Vars,
        xs: Pull<u32>,
        ys: Pull<i32>,
        cells: Mutable<u32>,
    ) -> Push<u32> {
        let item = move |(r, s): (usize, usize)| {
            let arrays = (
                xs,
                ys,
                cells,
                Mutable::filled(comptime!(program.locals[0]), 1u8),
                Mutable::filled(comptime!(program.locals[1]), 2u16),
                Mutable::filled(comptime!(program.locals[2]), 3u32),
                Mutable::filled(comptime!(program.locals[3]), 4u64),
            );
            exec(comptime!(&program.body), bind(bind(vars, comptime!(R), r), comptime!(S), s), arrays, 0)
        };
        let items = items(comptime!(&program.items), &vars);
        match comptime!(program.level) {
            Level::View => items.map(item).push(),
            Level::Thread => items.per_thread(item),
            Level::Warp => items.per_warp(item),
            Level::Block => items.per_block(item),
        }
    }

    #[kernel]
    pub fn top<A: Int>(
        #[comptime] program: &'static Program,
        xs: Pull<u32>,
        ys: Pull<i32>,
        cells: Mutable<u32>,
        args: [A; ARGS],
    ) -> Push<u32> {
        run(program, start(args, xs.len(), ys.len()), xs, ys, cells)
    }
}
