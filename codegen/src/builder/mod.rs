//! Builds IR, with constant folding and common-subexpression elimination as it goes. The recorder and the
//! passes emit their statements through a [`Builder`].
//!
//! Statements are appended to one list. To build a nested block, take a [`Builder::mark`], emit the block's
//! statements, and cut them off the list with [`Builder::close`]. The block's values are then out of scope.
//!
//! The builder also remembers what it knows about every value that it has ever defined, in this pass or an
//! earlier one. The analyses start from these facts:
//!
//! - the expression that [defines](Builder::def) the value;
//! - its [interval and alignment](Builder::bounds);
//! - whether it is a [launch constant](Builder::is_launch_constant), which the host can compute from the
//!   arguments;
//! - its [age](Builder::age), which tells in which loops it is invariant.

mod arrays;
mod constants;
mod fold;
mod rewrite;
mod tiles;
mod upper_bound;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

pub(crate) use constants::Assumed;
pub(crate) use rewrite::{Renames, Rewrite};

use crate::analysis::affine::Poly;
pub use crate::analysis::bounds::Bounds;
use crate::ir::{
    Binary, Block, Collective, Expr, Kernel, Location, Op, Param, Place, Stmt, Temp, Type, Unary, Value, Var,
};

/// An upper bound on the length of an array whose elements are not zero-sized. No address space holds more.
const LONGEST_ARRAY: i128 = 1 << 56;

/// The facts that the builder keeps about one value.
#[derive(Clone, Copy)]
struct Info {
    /// The defining expression, or `None` for a parameter, a loop index, a load or another statement's
    /// result.
    def: Option<Expr>,
    bounds: Bounds,
    /// The value number of a launch constant, which all equal expressions share. `None` for any other value.
    constant: Option<u32>,
    /// See [`Builder::age`].
    age: u32,
    /// See [`Builder::is_data`].
    data: bool,
    /// Whether the value is in scope.
    visible: bool,
}

/// The position at which a nested block starts. See [`Builder::mark`].
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    stmts: usize,
    live: usize,
    assumptions: usize,
}

/// Emits statements, and tracks what is known about their values. See the [module](self) for the model.
pub struct Builder {
    /// The kernel's parameters, buffers and other tables. Its body is not used.
    pub kernel: Kernel,
    /// The line of Rust that new statements are attributed to.
    pub at: Location,
    /// How many statements and expressions have been requested, including those that were folded away.
    pub steps: usize,
    /// Whether some statement has used a value that was out of scope.
    pub escaped: bool,
    /// Whether to contract a float multiplication and an addition into a fused multiply-add, which rounds
    /// once.
    pub fuses: bool,
    /// The assumptions that the current version of the kernel makes about its launch.
    pub(crate) launch: Assumed,
    /// The value number of each launch-constant expression, keyed with value numbers as its operands.
    constants: FxHashMap<Expr, u32>,
    /// The id of each constant table, by its contents.
    tables: FxHashMap<std::sync::Arc<[crate::ir::Scalar]>, crate::ir::TableId>,
    /// The statements of all open blocks, the outermost first.
    stmts: Vec<Stmt>,
    /// The facts about each value, indexed by its id.
    info: Vec<Info>,
    /// The values that the open blocks define, in order.
    live: Vec<Temp>,
    /// The value that last computed each expression, for common-subexpression elimination.
    shared: FxHashMap<Expr, Temp>,
    /// The replacements that [`Builder::assume`] has made.
    assumed: FxHashMap<Temp, Value>,
    /// The bounds that were given to [`Builder::declare_upper_bound`].
    upper_bounds: FxHashMap<Temp, Value>,
    /// The keys of `assumed` in order, so that closing a block can undo its assumptions.
    assumptions: Vec<Temp>,
    pub(crate) renames: Renames,
    shapes: tiles::Shapes,
}

macro_rules! binary_shorthands {
    ($($name:ident $op:ident),*) => {$(
        #[doc = concat!("[`Binary::", stringify!($op), "`].")]
        pub fn $name(&mut self, a: Value, b: Value) -> Value {
            self.binary(Binary::$op, a, b)
        }
    )*};
}

impl Builder {
    /// Creates a builder that extends `kernel`, with its parameters in scope.
    pub fn new(kernel: Kernel, at: Location) -> Builder {
        let unknown = Info {
            def: None,
            bounds: Bounds::of(Type::U64),
            constant: None,
            age: 0,
            data: false,
            visible: false,
        };
        let mut builder = Builder {
            info: vec![unknown; kernel.temps.len()],
            kernel,
            at,
            steps: 0,
            escaped: false,
            fuses: false,
            launch: Assumed::default(),
            constants: FxHashMap::default(),
            tables: FxHashMap::default(),
            stmts: Vec::new(),
            live: Vec::new(),
            shared: FxHashMap::default(),
            assumed: FxHashMap::default(),
            upper_bounds: FxHashMap::default(),
            assumptions: Vec::new(),
            renames: Renames::default(),
            shapes: tiles::Shapes::default(),
        };
        for position in 0..builder.kernel.params.len() {
            builder.declare_param(position);
        }
        builder
    }

    /// Adds a parameter. An array's `Pointer` must come just before its `Len`.
    pub fn param(&mut self, param: Param) {
        self.kernel.params.push(param);
        self.declare_param(self.kernel.params.len() - 1);
    }

    /// Brings the parameter at `position` into scope, as a launch constant.
    fn declare_param(&mut self, position: usize) {
        let Some(temp) = self.kernel.params[position].temp() else { return };
        let mut bounds = Bounds::of(temp.ty);
        if let [.., Param::Pointer(buffer), Param::Len { .. }] = self.kernel.params[..=position]
            && self.kernel.buffer(buffer).layout.size > 0
        {
            bounds.high = LONGEST_ARRAY;
        }
        self.info[temp.id as usize] =
            Info { def: None, bounds, constant: Some(temp.id), age: 0, data: false, visible: true };
    }

    /// Records the bounds of a planned parameter, for the current version only.
    pub(crate) fn bound_param(&mut self, param: Value, bounds: Bounds) {
        self.launch.bound(self.constant_number(param), bounds);
    }

    /// Creates a value about which nothing is known. The caller must emit a statement that defines it.
    pub fn temp(&mut self, ty: Type) -> Temp {
        self.opaque(ty, Bounds::of(ty))
    }

    /// Creates the induction variable of a loop from `start` to `end` by `step`, with the bounds that follow.
    pub fn index(&mut self, start: Value, end: Value, step: Value) -> Temp {
        let (first, limit) = (self.bounds(start), self.bounds(end));
        let zeros = first.zeros.min(self.bounds(step).zeros);
        let bounds = Bounds { low: first.low, high: (limit.high - 1).max(first.low), zeros };
        self.opaque(start.ty(), bounds)
    }

    /// Creates a value with the type and bounds of `old`, for a copy of the statement that defines `old`.
    pub(crate) fn like(&mut self, old: Temp) -> Temp {
        self.opaque(old.ty, self.bounds(old.into()))
    }

    /// Creates a value that has no defining expression, and that is newer than every existing value.
    fn opaque(&mut self, ty: Type, bounds: Bounds) -> Temp {
        let age = self.info.len() as u32 + 2;
        self.define(ty, Info { def: None, bounds, constant: None, age, data: false, visible: true })
    }

    fn define(&mut self, ty: Type, info: Info) -> Temp {
        let temp = self.kernel.new_temp(ty, None);
        self.info.push(info);
        self.live.push(temp);
        temp
    }

    /// Gives a value a name, unless it has one.
    pub fn name(&mut self, value: Value, name: Option<&'static str>) {
        if let Value::Temp(temp) = value {
            let slot = &mut self.kernel.temps[temp.id as usize];
            *slot = slot.or(name);
        }
    }

    /// Returns the expression that defines a value, if a `Let` defines it.
    pub fn def(&self, value: Value) -> Option<Expr> {
        self.info[value.temp()?.id as usize].def
    }

    /// Returns the interval and alignment of an integer, under the current version's assumptions.
    pub fn bounds(&self, value: Value) -> Bounds {
        match value {
            Value::Const(scalar) => Bounds::exactly(scalar),
            Value::Temp(temp) => {
                let info = &self.info[temp.id as usize];
                self.launch.tightened(info.constant, info.bounds)
            }
        }
    }

    /// Returns whether `value` is a *launch constant*: one that the host can compute from the arguments.
    pub fn is_launch_constant(&self, value: Value) -> bool {
        value.temp().is_none_or(|temp| self.info[temp.id as usize].constant.is_some())
    }

    /// Returns a value's *age*: a timestamp of the latest loop index, load or other non-expression that it
    /// depends on. A greater age means a *newer* value.
    ///
    /// Launch constants have age 0. An expression that depends on nothing newer than the thread and block
    /// indices has age 1. A value is invariant in a loop exactly if its age is less than that of the loop's
    /// index.
    pub fn age(&self, value: Value) -> u32 {
        value.temp().map_or(0, |temp| self.info[temp.id as usize].age)
    }

    /// Returns whether `value` depends on the result of a [`Builder::load`].
    pub fn is_data(&self, value: Value) -> bool {
        value.temp().is_some_and(|temp| self.info[temp.id as usize].data)
    }

    /// Returns whether `value` is in scope.
    pub fn is_visible(&self, value: Value) -> bool {
        value.temp().is_none_or(|temp| self.info[temp.id as usize].visible)
    }

    /// Splits an integer into `(base, constant)`, whose sum it is. The constant is zero if there is none to
    /// split off.
    pub fn split(&self, value: Value) -> (Value, i64) {
        let signed = |bits: u64| {
            let spare = 64 - value.ty().bits();
            (bits << spare) as i64 >> spare
        };
        match (value, self.def(value)) {
            (Value::Const(constant), _) => (Value::int(value.ty(), 0), signed(constant.bits())),
            (_, Some(Expr::Binary(Binary::Add, base, Value::Const(constant)))) => {
                (base, signed(constant.bits()))
            }
            _ => (value, 0),
        }
    }

    /// Emits the wrapping difference `end - start`, with common terms cancelled. For example, the distance
    /// from `i * n` to `(i + 1) * n` is `n`.
    pub fn distance(&mut self, start: Value, end: Value) -> Value {
        let (first, last) = (Poly::modular(self, start), Poly::modular(self, end));
        let terms = first.terms().count() + last.terms().count();
        match last.minus(&first).filter(|rest| rest.terms().count() < terms) {
            Some(rest) if rest.atoms().all(|atom| self.is_visible(atom.into())) => rest.emit(self, end.ty()),
            _ => self.sub(end, start),
        }
    }

    /// Returns the wrapping difference `end - start`, if it is a constant once common terms are cancelled.
    pub fn known_distance(&self, start: Value, end: Value) -> Option<i128> {
        Poly::modular(self, end).minus(&Poly::modular(self, start))?.known()
    }

    /// Splits `a && b && ..` into its operands. The constant `true` has none.
    pub fn conjuncts(&self, cond: Value) -> Vec<Value> {
        self.parts(cond, Binary::And)
    }

    /// Splits `cond` into the operands of a chain of `op`, which is `And` or `Or`. There are at most about
    /// 16: the rest of a longer chain stays in one piece.
    pub fn parts(&self, cond: Value, op: Binary) -> Vec<Value> {
        let (mut parts, mut rest) = (Vec::new(), vec![cond]);
        while let Some(part) = rest.pop() {
            match self.def(part) {
                Some(Expr::Binary(found, a, b)) if found == op && parts.len() + rest.len() < 16 => {
                    rest.extend([b, a])
                }
                _ if part == Value::Const((op == Binary::And).into()) => {}
                _ => parts.push(part),
            }
        }
        parts
    }

    /// Returns the value of `expr`. It emits a `Let` only if the expression cannot be folded, and is not
    /// already available in scope.
    pub fn expr(&mut self, expr: Expr) -> Value {
        self.steps += 1;
        self.escaped |= !expr.operands().all(|operand| self.is_visible(operand));
        if let Some(value) = self.fold(expr) {
            return self.under_assumptions(value);
        }
        if let Some(&temp) = self.shared.get(&expr)
            && self.is_visible(temp.into())
        {
            return self.under_assumptions(temp.into());
        }
        let (ty, constant) = (expr.ty(), self.number_constant(expr));
        let bounds = self.launch.tightened(constant, self.bounds_of(expr));
        if bounds.low == bounds.high && !ty.is_float() {
            return Value::int(ty, bounds.low as u64);
        }
        let age = expr.operands().map(|operand| self.age(operand)).fold(constant.is_none().into(), u32::max);
        let data = expr.operands().any(|operand| self.is_data(operand));
        let temp = self.define(ty, Info { def: Some(expr), bounds, constant, age, data, visible: true });
        self.shared.insert(expr, temp);
        let op = Op::Let(temp, expr);
        self.follow_shapes(&op);
        self.stmts.push(Stmt { op, at: self.at });
        temp.into()
    }

    /// Emits a binary operation.
    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.expr(Expr::Binary(op, a, b))
    }

    binary_shorthands!(add Add, sub Sub, mul Mul, div Div, rem Rem, min Min, max Max);
    binary_shorthands!(and And, or Or, eq Eq, ne Ne, lt Lt, le Le);

    /// Emits [`Unary::Not`].
    pub fn not(&mut self, a: Value) -> Value {
        self.expr(Expr::Unary(Unary::Not, a))
    }

    /// Emits [`Expr::Select`].
    pub fn select(&mut self, cond: Value, then: Value, otherwise: Value) -> Value {
        self.expr(Expr::Select(cond, then, otherwise))
    }

    /// Emits [`Expr::Cast`].
    pub fn cast(&mut self, a: Value, to: Type) -> Value {
        self.expr(Expr::Cast(a, to))
    }

    /// Emits the bits of any scalar, zero-extended or truncated to the unsigned type `to`.
    pub fn to_bits(&mut self, a: Value, to: Type) -> Value {
        let bits = if a.ty() == Type::Bool { a } else { self.expr(Expr::Bitcast(a, a.ty().unsigned())) };
        self.cast(bits, to)
    }

    /// Emits the scalar of type `ty` whose bits are the low bits of the unsigned value `bits`.
    pub fn with_bits(&mut self, bits: Value, ty: Type) -> Value {
        let bits = self.cast(bits, ty.unsigned());
        if ty == Type::Bool {
            self.ne(bits, Value::int(Type::U8, 0))
        } else {
            self.expr(Expr::Bitcast(bits, ty))
        }
    }

    /// Appends a statement, unless it is a check that always passes, a store or atomic that never runs, or an
    /// empty `If`.
    pub fn push(&mut self, op: Op) {
        self.steps += 1;
        let mut visible = true;
        op.operands(|operand| visible &= self.is_visible(operand));
        self.escaped |= !visible;
        let idle = match &op {
            Op::Check { ok, .. } => *ok == Value::TRUE,
            Op::Store { guard, .. } | Op::Atomic { old: None, guard, .. } => *guard == Value::FALSE,
            Op::If { then, otherwise, .. } => then.is_empty() && otherwise.is_empty(),
            _ => false,
        };
        if !idle {
            self.follow_shapes(&op);
            self.stmts.push(Stmt { op, at: self.at });
        }
    }

    /// Emits a load of one scalar.
    pub fn load(&mut self, ty: Type, from: Place, guard: Value) -> Value {
        let to = self.temp(ty);
        self.info[to.id as usize].data = true;
        self.push(Op::Load { to: smallvec![to], from, guard });
        to.into()
    }

    /// Emits a store of one scalar.
    pub fn store(&mut self, to: Place, value: Value, guard: Value) {
        self.push(Op::Store { to, values: smallvec![value], guard });
    }

    /// Creates a variable with the type and name of `value`.
    pub fn var_for(&mut self, value: Value) -> Var {
        let name = value.temp().and_then(|temp| self.kernel.temps[temp.id as usize]);
        self.kernel.new_var(value.ty(), name)
    }

    /// Emits a read of a variable.
    pub fn get(&mut self, var: Var) -> Value {
        let to = self.temp(var.ty);
        self.push(Op::Get(to, var));
        to.into()
    }

    /// Emits a collective, and returns its result.
    pub fn collective(&mut self, op: Collective, operand: Value) -> Value {
        let to = self.temp(if op == Collective::BlockAny { Type::Bool } else { Type::U32 });
        self.push(Op::Collective { to, op, operand });
        to.into()
    }

    /// Emits a shuffle of a scalar of any type, 32 bits at a time.
    pub fn shuffle(&mut self, op: Collective, value: Value) -> Value {
        if value.known().is_some() {
            return value;
        }
        let low = self.to_bits(value, Type::U32);
        let mut bits = self.collective(op, low);
        if value.ty().size() == 8 {
            let whole = self.to_bits(value, Type::U64);
            let high = self.binary(Binary::Shr, whole, Value::u32(32));
            let high = self.cast(high, Type::U32);
            let high = self.collective(op, high);
            let (low, high) = (self.cast(bits, Type::U64), self.cast(high, Type::U64));
            let high = self.binary(Binary::Shl, high, Value::u32(32));
            bits = self.or(high, low);
        }
        self.with_bits(bits, value.ty())
    }

    /// Opens a nested block, which [`Builder::close`] ends.
    pub fn mark(&self) -> Mark {
        Mark { stmts: self.stmts.len(), live: self.live.len(), assumptions: self.assumptions.len() }
    }

    /// Returns the statements that have been emitted since `mark`.
    pub fn since(&self, mark: Mark) -> &[Stmt] {
        &self.stmts[mark.stmts..]
    }

    /// Removes and returns the statements since `mark`. Their values go out of scope, and assumptions made
    /// since then are forgotten.
    pub fn close(&mut self, mark: Mark) -> Block {
        for temp in self.live.drain(mark.live..) {
            self.info[temp.id as usize].visible = false;
        }
        for temp in self.assumptions.drain(mark.assumptions..) {
            self.assumed.remove(&temp);
        }
        self.stmts.split_off(mark.stmts)
    }

    /// Returns the statements that `build` emits, as a closed block.
    pub fn block(&mut self, build: impl FnOnce(&mut Builder)) -> Block {
        let mark = self.mark();
        build(self);
        self.close(mark)
    }

    /// Appends the statements of a closed block, predicated on `cond` (if-conversion). No `Break` may leave
    /// the block.
    ///
    /// Accesses and checks take `cond` into their guards, and a structured statement is wrapped in an `If`.
    /// Other statements run unconditionally. The block's values are in scope again, but are arbitrary where
    /// `cond` is false.
    pub fn splice(&mut self, block: Block, cond: Value) {
        let outer = self.at;
        for Stmt { mut op, at } in block {
            self.at = at;
            for &temp in op.results() {
                self.info[temp.id as usize].visible = true;
                self.live.push(temp);
            }
            if let Some(guard) = op.guard_mut() {
                *guard = self.and(cond, *guard);
            } else if let Op::Check { ok, .. } = &mut op {
                let skipped = self.not(cond);
                *ok = self.or(skipped, *ok);
            } else if op.is_structured() && cond != Value::TRUE {
                op = Op::If { cond, then: vec![Stmt { op, at }], otherwise: Vec::new() };
            }
            self.stmts.push(Stmt { op, at });
        }
        self.at = outer;
    }

    /// Returns whether the last statement is a `Break`, after which nothing may be emitted in this block.
    pub(crate) fn has_left(&self) -> bool {
        matches!(self.stmts.last(), Some(Stmt { op: Op::Break(_), .. }))
    }

    /// Replaces `value` by `equal` in everything that is emitted until the current block closes.
    pub(crate) fn assume(&mut self, value: Value, equal: Value) {
        if let Value::Temp(temp) = value
            && self.assumed.insert(temp, equal).is_none()
        {
            self.assumptions.push(temp);
        }
    }

    fn under_assumptions(&self, value: Value) -> Value {
        value.temp().and_then(|temp| self.assumed.get(&temp).copied()).unwrap_or(value)
    }

    /// Rematerialises `value`: emits its expression tree again, with the substitutions in `given`.
    ///
    /// The recursion stops at values that `keep` accepts. Returns `None` if it reaches any other value that
    /// has no defining expression, such as a load. Each recomputed value is added to `given`.
    pub fn recompute(
        &mut self,
        value: Value,
        given: &mut FxHashMap<Temp, Value>,
        keep: fn(&Builder, Value) -> bool,
    ) -> Option<Value> {
        let Value::Temp(temp) = value else { return Some(value) };
        if let Some(&known) = given.get(&temp) {
            return Some(known);
        }
        if keep(self, value) {
            return Some(value);
        }
        let def = self.def(value)?;
        let operands: Option<Vec<Value>> = def.operands().map(|x| self.recompute(x, given, keep)).collect();
        let mut operands = operands?.into_iter();
        let again = self.expr(def.map(|old| operands.next().unwrap_or(old)));
        self.name(again, self.kernel.temps[temp.id as usize]);
        given.insert(temp, again);
        Some(again)
    }
}
