//! The interpreter of expressions and conditions.

use super::{ARGS, Cond, Expr, Op, Relation, Ty, VARS};

twice! {
    use [];

    pub type Vars = [usize; VARS];

    /// Returns the variables' initial values. All are stored as `usize`. Capture folds away a cast to `usize`
    /// and back, so an expression in the arguments' own type still uses them directly.
    #[kernel]
    pub fn start<A: Int>(args: [A; ARGS], xs_len: usize, ys_len: usize) -> Vars {
        let [n, k, c, d, p, q] = args.map(|arg| arg.cast::<usize>());
        [n, k, c, d, p, q, 0, 0, 0, 0, 0, 0, 0, 0, xs_len, ys_len]
    }

    #[kernel]
    pub fn bind(mut vars: Vars, #[comptime] var: Expr, value: usize) -> Vars {
        vars[comptime!(var.number())] = value;
        vars
    }

    #[kernel]
    fn binary<T: Int>(#[comptime] op: Op, a: T, b: T) -> T {
        match op {
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a * b,
            Op::Div => quotient(a, b),
            Op::Rem => remainder(a, b),
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::Shl => a << b.cast::<u32>(),
            Op::Shr => a >> b.cast::<u32>(),
            Op::Min => a.min(b),
            Op::Max => a.max(b),
            Op::SaturatingAdd => a.saturating_add(b),
            Op::SaturatingSub => a.saturating_sub(b),
            Op::SaturatingMul => a.saturating_mul(b),
        }
    }

    #[kernel]
    pub fn eval<T: Int>(#[comptime] expr: &Expr, vars: &Vars) -> T {
        match *expr {
            Expr::Var(number) => vars[number].cast::<T>(),
            Expr::Const(value) => convert::<u64, T>(value),
            Expr::Binary(op, a, b) => binary::<T>(op, eval::<T>(a, vars), eval::<T>(b, vars)),
            Expr::If(cond, a, b) => if holds(cond, vars) { eval::<T>(a, vars) } else { eval::<T>(b, vars) },
            Expr::In(Ty::U8, inner) => eval::<u8>(inner, vars).cast::<T>(),
            Expr::In(Ty::I8, inner) => eval::<i8>(inner, vars).cast::<T>(),
            Expr::In(Ty::U16, inner) => eval::<u16>(inner, vars).cast::<T>(),
            Expr::In(Ty::I16, inner) => eval::<i16>(inner, vars).cast::<T>(),
            Expr::In(Ty::U32, inner) => eval::<u32>(inner, vars).cast::<T>(),
            Expr::In(Ty::I32, inner) => eval::<i32>(inner, vars).cast::<T>(),
            Expr::In(Ty::U64, inner) => eval::<u64>(inner, vars).cast::<T>(),
            Expr::In(Ty::I64, inner) => eval::<i64>(inner, vars).cast::<T>(),
            Expr::In(Ty::Usize, inner) => eval::<usize>(inner, vars).cast::<T>(),
            Expr::In(Ty::Isize, inner) => eval::<isize>(inner, vars).cast::<T>(),
        }
    }

    #[kernel]
    pub fn convert<From: Num, To: Num>(x: From) -> To {
        x.cast::<To>()
    }

    #[kernel]
    pub fn size(#[comptime] expr: &Expr, vars: &Vars) -> usize {
        eval::<usize>(expr, vars)
    }

    #[kernel]
    fn compare<T: Int>(
        #[comptime] relation: &Relation,
        #[comptime] a: &Expr,
        #[comptime] b: &Expr,
        vars: &Vars,
    ) -> bool {
        let (a, b) = (eval::<T>(a, vars), eval::<T>(b, vars));
        match *relation {
            Relation::Lt => a < b,
            Relation::Le => a <= b,
            Relation::Gt => a > b,
            Relation::Ge => a >= b,
            Relation::Eq => a == b,
            Relation::Ne => a != b,
        }
    }

    #[kernel]
    pub fn holds(#[comptime] cond: &Cond, vars: &Vars) -> bool {
        match cond {
            Cond::And(a, b) => holds(a, vars) && holds(b, vars),
            Cond::Or(a, b) => holds(a, vars) || holds(b, vars),
            Cond::Not(a) => !holds(a, vars),
            Cond::Compare(relation, ty, a, b) => match *ty {
                Ty::U8 => compare::<u8>(relation, a, b, vars),
                Ty::I8 => compare::<i8>(relation, a, b, vars),
                Ty::U16 => compare::<u16>(relation, a, b, vars),
                Ty::I16 => compare::<i16>(relation, a, b, vars),
                Ty::U32 => compare::<u32>(relation, a, b, vars),
                Ty::I32 => compare::<i32>(relation, a, b, vars),
                Ty::U64 => compare::<u64>(relation, a, b, vars),
                Ty::I64 => compare::<i64>(relation, a, b, vars),
                Ty::Usize => compare::<usize>(relation, a, b, vars),
                Ty::Isize => compare::<isize>(relation, a, b, vars),
            },
        }
    }

    /// Folds a value into a hash that depends on all its bits, and on the order of the values.
    #[kernel]
    pub fn mix(hash: u32, value: u64) -> u32 {
        hash * 31 + value as u32 + (value >> 32) as u32 * 40503
    }
}
