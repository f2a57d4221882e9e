//! The constants of a kernel. Random inputs would seldom hit the one value at which `x == 1234` or `x < 0.7` turns.

use std::collections::HashMap;

use pitchstone_codegen::ir::{self, Binary, Expr, Kernel, Op, Scalar, Type, Value};

/// The constants that a recorded kernel computes with, each once.
#[derive(Default)]
pub struct Constants {
    /// Those that it compares something with.
    compared: Vec<Scalar>,
    others: Vec<Scalar>,
}

/// The most of each kind that are kept.
const MOST: usize = 128;

fn note(list: &mut Vec<Scalar>, constant: Scalar) {
    if list.len() < MOST && constant.ty() != Type::Bool && !list.contains(&constant) {
        list.push(constant);
    }
}

fn constant(value: Value) -> Option<Scalar> {
    if let Value::Const(scalar) = value { Some(scalar) } else { None }
}

impl Constants {
    pub fn of(kernel: &Kernel) -> Constants {
        let (mut found, mut offsets) = (Constants::default(), HashMap::new());
        ir::walk(&kernel.body, &mut |stmt| match stmt.op {
            Op::Let(_, Expr::Binary(op, a, b))
                if op.is_comparison() || matches!(op, Binary::Min | Binary::Max) =>
            {
                for (bound, other) in [(a, b), (b, a)] {
                    let Some(bound) = constant(bound) else { continue };
                    note(&mut found.compared, bound);
                    // `x + 5 < 9` turns at 4.
                    if let Some(&offset) = offsets.get(&other) {
                        note(&mut found.compared, Binary::Sub.eval(bound, offset));
                    }
                }
            }
            Op::Let(to, Expr::Binary(op @ (Binary::Add | Binary::Sub), _, Value::Const(term)))
                if !term.ty().is_half() =>
            {
                let negated = ir::Unary::Neg.eval(term);
                offsets.insert(Value::from(to), if op == Binary::Add { term } else { negated });
                [term, negated].into_iter().for_each(|term| note(&mut found.others, term));
            }
            ref op => op
                .operands(|operand| constant(operand).into_iter().for_each(|it| note(&mut found.others, it))),
        });
        kernel.tables.iter().flat_map(|table| table.iter()).for_each(|&entry| note(&mut found.others, entry));
        found
    }

    /// All of them, those that it compares with first.
    pub fn all(&self) -> impl Iterator<Item = Scalar> {
        self.compared.iter().chain(&self.others).copied()
    }

    /// Those that it may compare a length with, and their neighbours.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        let sizes = self.compared.iter().filter(|it| it.ty() == Type::U64).map(|it| it.bits() as usize);
        sizes.flat_map(|size| [size.saturating_sub(1), size, size.saturating_add(1)])
    }
}
