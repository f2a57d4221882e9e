//! Collecting a kernel's constants from its IR, to use as test inputs, like a fuzzer's dictionary. Random
//! inputs would seldom hit the one value at which `x == 1234` or `x < 0.7` changes.

use std::collections::HashMap;

use pitchstone_codegen::ir::{self, Binary, Expr, Kernel, Op, Scalar, Type, Value};

/// The distinct constants of a recorded kernel.
#[derive(Default)]
pub struct Constants {
    /// The constants that are operands of a comparison, a `min` or a `max`.
    compared: Vec<Scalar>,
    others: Vec<Scalar>,
}

/// The most constants that each list keeps.
const MAX_CONSTANTS: usize = 128;

fn insert(list: &mut Vec<Scalar>, constant: Scalar) {
    if list.len() < MAX_CONSTANTS && constant.ty() != Type::Bool && !list.contains(&constant) {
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
                    insert(&mut found.compared, bound);
                    // `x + 5 < 9` changes at `x == 4`, so that value is a boundary too.
                    if let Some(&offset) = offsets.get(&other) {
                        insert(&mut found.compared, Binary::Sub.eval(bound, offset));
                    }
                }
            }
            Op::Let(to, Expr::Binary(op @ (Binary::Add | Binary::Sub), _, Value::Const(term)))
                if !term.ty().is_half() =>
            {
                let negated = ir::Unary::Neg.eval(term);
                offsets.insert(Value::from(to), if op == Binary::Add { term } else { negated });
                [term, negated].into_iter().for_each(|term| insert(&mut found.others, term));
            }
            ref op => op.operands(|operand| {
                constant(operand).into_iter().for_each(|it| insert(&mut found.others, it))
            }),
        });
        kernel
            .tables
            .iter()
            .flat_map(|table| table.iter())
            .for_each(|&entry| insert(&mut found.others, entry));
        found
    }

    /// Returns all the constants, with those from comparisons first.
    pub fn all(&self) -> impl Iterator<Item = Scalar> {
        self.compared.iter().chain(&self.others).copied()
    }

    /// Returns the constants that the kernel may compare a length with, and their neighbours.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        let sizes = self.compared.iter().filter(|it| it.ty() == Type::U64).map(|it| it.bits() as usize);
        sizes.flat_map(|size| [size.saturating_sub(1), size, size.saturating_add(1)])
    }
}
