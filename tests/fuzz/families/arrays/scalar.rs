//! Random scalar code for `Step::Map`. Its interpreter is compiled twice: as plain Rust, and as kernel code.
//! The kernel version interprets the program during capture, so only the program's own operations are
//! recorded.

pub const OPERATIONS: usize = 26;

#[derive(Clone, Copy, Debug)]
pub enum Expr {
    Var(usize),
    Const(u32),
    Binary(usize, &'static Expr, &'static Expr),
    If(&'static Expr, &'static Expr, &'static Expr),
    /// One of the four variables, selected by a run-time index.
    Element(&'static Expr),
    /// An element of the kernel's input. The read is guarded by a bounds test unless the second field is
    /// zero.
    Input(&'static Expr, usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Stmt {
    Assign(usize, &'static Expr),
    AddAt(&'static Expr, &'static Expr),
    Then(&'static Stmt, &'static Stmt),
    If(&'static Expr, &'static Stmt, &'static Stmt),
    Loop(usize, &'static Expr, &'static Stmt),
}

macro_rules! interpreter {
    ($module:ident, $Array:ty, [$($kernel:tt)*] [$($comptime:tt)*] [$($unroll:tt)*]) => {
        pub mod $module {
            #[allow(unused_imports)]
            use pitchstone::prelude::*;

            use super::{Expr, Stmt};

            #[$($kernel)*]
            fn binary(op: usize, a: u32, b: u32) -> u32 {
                match op {
                    0 | 1 => a + b,
                    2 => a - b,
                    3 => a * b,
                    4 => a / (b | 1),
                    5 => a % b.max(1),
                    6 => a / (b % 521),
                    7 => a & b,
                    8 => a ^ b,
                    9 => a << b,
                    10 => a >> b,
                    11 => (a as i32 >> b) as u32,
                    12 => a.min(b),
                    13 => (a as i32).max(b as i32) as u32,
                    14 => (a < b) as u32,
                    15 => (a % 4 == b % 4 || a as i8 > b as i8 && b > 7) as u32,
                    16 => (a as u8 * b as u8) as i8 as u32,
                    17 => (a as i16).wrapping_div(b as i16 | 1) as u32,
                    18 => ((a as u64 * b as u64) >> 17) as u32,
                    19 => ((a as usize + 5 + b as usize) / 4) as u32,
                    20 => ((a as usize * 8 + b as usize % 8 + 19) % 16) as u32,
                    21 => ((a as usize - 3 - (b as usize + 2)) / 7) as u32,
                    22 => (a as f32 * 0.37 - b as f32) as i32 as u32,
                    23 => a.saturating_sub(b),
                    24 => ((a % 9) as usize * 6 / 3 + (b as u8 as usize) - 200).min(1 << 33) as u32,
                    _ => a.count_ones() + b.leading_zeros(),
                }
            }

            #[$($kernel)*]
            fn eval(#[$($comptime)*] expr: &Expr, vars: [u32; 4], xs: $Array) -> u32 {
                match *expr {
                    Expr::Var(n) => vars[n],
                    Expr::Const(x) => x,
                    Expr::Binary(op, a, b) => binary(op, eval(a, vars, xs), eval(b, vars, xs)),
                    Expr::If(c, a, b) => if eval(c, vars, xs) % 2 == 1 { eval(a, vars, xs) } else { eval(b, vars, xs) },
                    Expr::Element(i) => vars[eval(i, vars, xs) as usize % 4],
                    Expr::Input(i, safe) => {
                        let i = eval(i, vars, xs) as usize % 32;
                        if safe == 0 || i < xs.len() { xs[i] } else { 3 }
                    }
                }
            }

            #[$($kernel)*]
            fn repeat(form: usize, #[$($comptime)*] test: &Expr, #[$($comptime)*] body: &Stmt, vars: &mut [u32; 4], xs: $Array) {
                if form == 0 {
                    for i in (0..eval(test, *vars, xs) % 7).step_by(2).rev() {
                        vars[1] ^= i;
                        exec(body, vars, xs);
                    }
                } else if form == 1 {
                    #[$($unroll)*]
                    for i in 0..2 {
                        match eval(test, *vars, xs) % 5 {
                            0 => break,
                            1 => continue,
                            2 => return,
                            _ => exec(body, vars, xs),
                        }
                        vars[0] += i;
                    }
                } else {
                    let mut rounds = 0;
                    'outer: while rounds < 3 {
                        rounds += 1;
                        for i in 0..form as u32 {
                            match eval(test, *vars, xs) % 6 {
                                0 => continue 'outer,
                                1 => break,
                                2 if i > 0 => return,
                                3 => break 'outer,
                                _ => exec(body, vars, xs),
                            }
                        }
                        vars[2] += rounds;
                    }
                }
                vars[0] += 1;
            }

            #[$($kernel)*]
            fn exec(#[$($comptime)*] stmt: &Stmt, vars: &mut [u32; 4], xs: $Array) {
                match *stmt {
                    Stmt::Assign(n, value) => vars[n] = eval(value, *vars, xs),
                    Stmt::AddAt(i, value) => vars[eval(i, *vars, xs) as usize % 3] += eval(value, *vars, xs),
                    Stmt::Then(first, second) => {
                        exec(first, vars, xs);
                        exec(second, vars, xs);
                    }
                    Stmt::If(c, a, b) => if eval(c, *vars, xs) % 2 == 1 { exec(a, vars, xs) } else { exec(b, vars, xs) },
                    Stmt::Loop(form, test, body) => repeat(form, test, body, vars, xs),
                }
            }

            #[$($kernel)*]
            pub fn apply(#[$($comptime)*] stmt: &Stmt, i: usize, x: u32, arg: u32, xs: $Array) -> u32 {
                let mut vars = [x, i as u32, 5, arg];
                exec(stmt, &mut vars, xs);
                vars[0] + 3 * vars[1] + 7 * vars[2] + x
            }

            /// Composes two affine maps `x -> a * x + b` on 16 bits, each packed as `a << 16 | b`.
            /// Composition is associative but not commutative, so it detects a reduction or scan that
            /// reorders its operands.
            #[$($kernel)*]
            pub fn then(f: u32, g: u32) -> u32 {
                ((f >> 16) * (g >> 16)) << 16 | ((f & 0xFFFF) * (g >> 16) + g) & 0xFFFF
            }
        }
    };
}

/// The identity of `then`. Setting this bit in any map makes its multiplier odd, so the map is invertible and
/// a product depends on every factor.
pub const IDENTITY: u32 = 1 << 16;

interpreter!(on_host, &[u32], [allow(unused)][allow(unused)][allow(unused)]);
interpreter!(on_device, Pull<u32>, [kernel][comptime][unroll]);
