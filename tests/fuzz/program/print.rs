//! Prints programs in a notation close to Rust, for failure reports. `u32(a * b)` means `a * b` evaluated in
//! `u32`.

use std::fmt::{Debug, Formatter, Result};

use super::{Array, Cond, Exit, Expr, Form, LOCALS, Loop, NAMES, Op, Program, Relation, Stmt, Ty};

fn name(ty: Ty) -> String {
    format!("{ty:?}").to_lowercase()
}

impl Debug for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match *self {
            Expr::Var(number) => f.write_str(NAMES[number]),
            Expr::Const(value) if (value as i64).unsigned_abs() < 10_000 => write!(f, "{}", value as i64),
            Expr::Const(value) => write!(f, "{value:#x}"),
            Expr::In(ty, inner @ Expr::Binary(..)) => write!(f, "{}{inner:?}", name(ty)),
            Expr::In(ty, inner) => write!(f, "{}({inner:?})", name(ty)),
            Expr::If(cond, then, otherwise) => {
                write!(f, "(if {cond:?} {{ {then:?} }} else {{ {otherwise:?} }})")
            }
            Expr::Binary(op, a, b) => {
                let op = match op {
                    Op::Add => "+",
                    Op::Sub => "-",
                    Op::Mul => "*",
                    Op::Div => "/",
                    Op::Rem => "%",
                    Op::And => "&",
                    Op::Or => "|",
                    Op::Xor => "^",
                    Op::Shl => "<<",
                    Op::Shr => ">>",
                    Op::Min => "min",
                    Op::Max => "max",
                    Op::SaturatingAdd => "saturating_add",
                    Op::SaturatingSub => "saturating_sub",
                    Op::SaturatingMul => "saturating_mul",
                };
                write!(f, "({a:?} {op} {b:?})")
            }
        }
    }
}

impl Debug for Cond {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match *self {
            Cond::And(a, b) => write!(f, "({a:?} && {b:?})"),
            Cond::Or(a, b) => write!(f, "({a:?} || {b:?})"),
            Cond::Not(a) => write!(f, "!{a:?}"),
            Cond::Compare(relation, ty, a, b) => {
                let relation = match relation {
                    Relation::Lt => "<",
                    Relation::Le => "<=",
                    Relation::Gt => ">",
                    Relation::Ge => ">=",
                    Relation::Eq => "==",
                    Relation::Ne => "!=",
                };
                let ty = if ty == Ty::Usize { String::new() } else { name(ty) };
                write!(f, "{ty}({a:?} {relation} {b:?})")
            }
        }
    }
}

impl Debug for Array {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(["xs", "ys", "cells", "u8s", "u16s", "u32s", "u64s"][*self as usize])
    }
}

/// Returns `lines` indented and wrapped in braces.
fn block(lines: &str) -> String {
    format!("{{\n{}}}", lines.lines().map(|line| format!("    {line}\n")).collect::<String>())
}

impl Debug for Stmt {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let braced = |stmt: &Stmt| block(&format!("{stmt:?}"));
        match self {
            Stmt::Nothing => Ok(()),
            Stmt::Then(first, second) => write!(f, "{first:?}{second:?}"),
            Stmt::Mix(value) => writeln!(f, "acc = mix(acc, {value:?});"),
            Stmt::Set(value) => writeln!(f, "acc = {value:?};"),
            Stmt::Let(var, value, body) => writeln!(f, "let {var:?} = {value:?} in {}", braced(body)),
            Stmt::Read(var, array, index, Stmt::Mix(value)) if var == value => {
                writeln!(f, "acc = mix(acc, {array:?}[{index:?}]);")
            }
            Stmt::Read(var, array, index, body) => {
                writeln!(f, "let {var:?} = {array:?}[{index:?}] in {}", braced(body))
            }
            Stmt::Write(array, index, value) => writeln!(f, "{array:?}[{index:?}] = {value:?};"),
            Stmt::AtomicAdd(index, value) => writeln!(f, "cells.atomic_add({index:?}, {value:?});"),
            Stmt::Assert(cond) => writeln!(f, "assert!({cond:?});"),
            Stmt::If(cond, then, Stmt::Nothing) => writeln!(f, "if {cond:?} {}", braced(then)),
            Stmt::If(cond, then, other) => writeln!(f, "if {cond:?} {} else {}", braced(then), braced(other)),
            Stmt::For(it) => writeln!(f, "{it:?}"),
            Stmt::Each(var, count, body) => {
                writeln!(f, "indices({count:?}).for_each(|{var:?}| {});", braced(body))
            }
            Stmt::Sum(var, count, body) => {
                writeln!(f, "acc = mix(acc, from_fn({count:?}, |{var:?}| {}).sum());", braced(body))
            }
        }
    }
}

impl Debug for Loop {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Loop { counter, ty, from, to, form, first, exit, rest } = *self;
        let range = match form {
            Form::Up => format!("{from:?}..{to:?}"),
            Form::Inclusive => format!("{from:?}..={to:?}"),
            Form::Rev => format!("({from:?}..{to:?}).rev()"),
            Form::StepBy(step) => format!("({from:?}..{to:?}).step_by({step:?})"),
            Form::StepByRev(step) => format!("({from:?}..{to:?}).step_by({step:?}).rev()"),
            Form::While(step) => format!("{from:?}; while {counter:?} < {to:?}; {counter:?} += {step:?}"),
        };
        let exit = match exit {
            Exit::Never => String::new(),
            Exit::Break(cond) => format!("if {cond:?} {{ break }}\n"),
            Exit::Continue(cond) => format!("if {cond:?} {{ continue }}\n"),
        };
        write!(f, "for {counter:?}: {} in {range} {}", name(ty), block(&format!("{first:?}{exit}{rest:?}")))
    }
}

impl Debug for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let locals = LOCALS.iter().zip(self.locals).filter(|&(_, len)| len > 0);
        let locals: String = locals.map(|(array, len)| format!("let {array:?} = filled({len});\n")).collect();
        let body = block(&format!("{locals}{:?}", self.body));
        write!(f, "for (r, s) in {:?}, by {:?} {body}", self.items, self.level)
    }
}
