//! Makes IR, folding and sharing expressions as it goes. The recorder and every pass write through it.
//!
//! Statements pile up in one list. [`Builder::mark`] and [`Builder::close`] cut a nested block off its end, and
//! from then on that block's values are out of scope.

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

/// No address space holds a longer array of anything but empty elements.
const LONGEST_ARRAY: i128 = 1 << 56;

/// What is known about a value.
#[derive(Clone, Copy)]
struct Info {
    def: Option<Expr>,
    bounds: Bounds,
    /// If the host can compute it from the arguments, a number that all equal expressions share.
    constant: Option<u32>,
    /// See [`Builder::age`].
    age: u32,
    /// See [`Builder::is_data`].
    data: bool,
    visible: bool,
}

/// The start of a block that is being built.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    stmts: usize,
    live: usize,
    assumptions: usize,
}

/// See the module's documentation.
pub struct Builder {
    /// The kernel's tables. Its body is not used.
    pub kernel: Kernel,
    /// The line that new statements belong to.
    pub at: Location,
    /// How many statements and folds have been asked for.
    pub steps: usize,
    /// Whether a value was used out of its scope.
    pub escaped: bool,
    /// Whether a float product and the sum that uses it become one operation, which rounds once.
    pub fuses: bool,
    /// What the version that is being built takes for granted about its launch.
    pub(crate) launch: Assumed,
    /// The number of each launch-constant expression, with its operands replaced by their own numbers.
    constants: FxHashMap<Expr, u32>,
    tables: FxHashMap<std::sync::Arc<[crate::ir::Scalar]>, crate::ir::TableId>,
    stmts: Vec<Stmt>,
    info: Vec<Info>,
    live: Vec<Temp>,
    shared: FxHashMap<Expr, Temp>,
    assumed: FxHashMap<Temp, Value>,
    /// What [`Builder::declare_upper_bound`] was told.
    upper_bounds: FxHashMap<Temp, Value>,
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
    /// Starts on the tables of `kernel`, with its parameters in scope.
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
            builder.admit(position);
        }
        builder
    }

    /// Adds a parameter. An array's `Pointer` comes just before its `Len`.
    pub fn param(&mut self, param: Param) {
        self.kernel.params.push(param);
        self.admit(self.kernel.params.len() - 1);
    }

    fn admit(&mut self, position: usize) {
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

    /// Says what a planned parameter can be, in the version that is being built.
    pub(crate) fn bound_param(&mut self, param: Value, bounds: Bounds) {
        self.launch.bound(self.constant_number(param), bounds);
    }

    /// A fresh value about which nothing is known, for the next statement to define.
    pub fn temp(&mut self, ty: Type) -> Temp {
        self.opaque(ty, Bounds::of(ty))
    }

    /// A fresh index that runs from `start` in steps of `step` and stays below `end`.
    pub fn index(&mut self, start: Value, end: Value, step: Value) -> Temp {
        let (first, limit) = (self.bounds(start), self.bounds(end));
        let zeros = first.zeros.min(self.bounds(step).zeros);
        let bounds = Bounds { low: first.low, high: (limit.high - 1).max(first.low), zeros };
        self.opaque(start.ty(), bounds)
    }

    /// A fresh value with the bounds of `old`, for the statement that replaces the one which defines that.
    pub(crate) fn like(&mut self, old: Temp) -> Temp {
        self.opaque(old.ty, self.bounds(old.into()))
    }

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

    /// The expression that defines a value.
    pub fn def(&self, value: Value) -> Option<Expr> {
        self.info[value.temp()?.id as usize].def
    }

    /// What an integer can be.
    pub fn bounds(&self, value: Value) -> Bounds {
        match value {
            Value::Const(scalar) => Bounds::exactly(scalar),
            Value::Temp(temp) => {
                let info = &self.info[temp.id as usize];
                self.launch.tightened(info.constant, info.bounds)
            }
        }
    }

    /// Whether the host can compute it before the launch.
    pub fn is_launch_constant(&self, value: Value) -> bool {
        value.temp().is_none_or(|temp| self.info[temp.id as usize].constant.is_some())
    }

    /// Orders values by the latest loop index, load or other statement that they depend on. It is 0 for what is constant
    /// for a launch. A value is invariant in a loop exactly if it is older than the loop's index.
    pub fn age(&self, value: Value) -> u32 {
        value.temp().map_or(0, |temp| self.info[temp.id as usize].age)
    }

    /// Whether it is computed from something that [`Builder::load`] read.
    pub fn is_data(&self, value: Value) -> bool {
        value.temp().is_some_and(|temp| self.info[temp.id as usize].data)
    }

    /// Whether it is in scope.
    pub fn is_visible(&self, value: Value) -> bool {
        value.temp().is_none_or(|temp| self.info[temp.id as usize].visible)
    }

    /// An integer as something plus a constant, which is zero if there is none to split off.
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

    /// `end - start`, wrapping, with the terms that they share cancelled. So from `i * n` to `(i + 1) * n` is `n`.
    pub fn distance(&mut self, start: Value, end: Value) -> Value {
        let (first, last) = (Poly::modular(self, start), Poly::modular(self, end));
        let terms = first.terms().count() + last.terms().count();
        match last.minus(&first).filter(|rest| rest.terms().count() < terms) {
            Some(rest) if rest.atoms().all(|atom| self.is_visible(atom.into())) => rest.emit(self, end.ty()),
            _ => self.sub(end, start),
        }
    }

    /// `end - start`, wrapping, if their terms cancel but for a constant.
    pub fn known_distance(&self, start: Value, end: Value) -> Option<i128> {
        Poly::modular(self, end).minus(&Poly::modular(self, start))?.known()
    }

    /// The conditions whose conjunction `cond` is.
    pub fn conjuncts(&self, cond: Value) -> Vec<Value> {
        self.parts(cond, Binary::And)
    }

    /// The conditions that `op`, `And` or `Or`, joins into `cond`. The end of a long chain is left in one piece.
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

    /// The value of an expression: folded, found already computed, or newly defined.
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

    /// Applies an operation.
    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.expr(Expr::Binary(op, a, b))
    }

    binary_shorthands!(add Add, sub Sub, mul Mul, div Div, rem Rem, min Min, max Max);
    binary_shorthands!(and And, or Or, eq Eq, ne Ne, lt Lt, le Le);

    /// [`Unary::Not`].
    pub fn not(&mut self, a: Value) -> Value {
        self.expr(Expr::Unary(Unary::Not, a))
    }

    /// [`Expr::Select`].
    pub fn select(&mut self, cond: Value, then: Value, otherwise: Value) -> Value {
        self.expr(Expr::Select(cond, then, otherwise))
    }

    /// [`Expr::Cast`].
    pub fn cast(&mut self, a: Value, to: Type) -> Value {
        self.expr(Expr::Cast(a, to))
    }

    /// The bits of any scalar, extended with zeros to the unsigned type `to`.
    pub fn to_bits(&mut self, a: Value, to: Type) -> Value {
        let bits = if a.ty() == Type::Bool { a } else { self.expr(Expr::Bitcast(a, a.ty().unsigned())) };
        self.cast(bits, to)
    }

    /// The scalar of type `ty` that the low bits of the unsigned `bits` make.
    pub fn with_bits(&mut self, bits: Value, ty: Type) -> Value {
        let bits = self.cast(bits, ty.unsigned());
        if ty == Type::Bool {
            self.ne(bits, Value::int(Type::U8, 0))
        } else {
            self.expr(Expr::Bitcast(bits, ty))
        }
    }

    /// Appends a statement, unless it plainly does nothing.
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

    /// Reads one scalar.
    pub fn load(&mut self, ty: Type, from: Place, guard: Value) -> Value {
        let to = self.temp(ty);
        self.info[to.id as usize].data = true;
        self.push(Op::Load { to: smallvec![to], from, guard });
        to.into()
    }

    /// Writes one scalar.
    pub fn store(&mut self, to: Place, value: Value, guard: Value) {
        self.push(Op::Store { to, values: smallvec![value], guard });
    }

    /// A fresh variable for values like this one.
    pub fn var_for(&mut self, value: Value) -> Var {
        let name = value.temp().and_then(|temp| self.kernel.temps[temp.id as usize]);
        self.kernel.new_var(value.ty(), name)
    }

    /// Reads a variable.
    pub fn get(&mut self, var: Var) -> Value {
        let to = self.temp(var.ty);
        self.push(Op::Get(to, var));
        to.into()
    }

    /// Runs a collective.
    pub fn collective(&mut self, op: Collective, operand: Value) -> Value {
        let to = self.temp(if op == Collective::BlockAny { Type::Bool } else { Type::U32 });
        self.push(Op::Collective { to, op, operand });
        to.into()
    }

    /// Shuffles a scalar of any type, 32 bits at a time.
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

    /// The start of a block.
    pub fn mark(&self) -> Mark {
        Mark { stmts: self.stmts.len(), live: self.live.len(), assumptions: self.assumptions.len() }
    }

    /// The statements since `mark`.
    pub fn since(&self, mark: Mark) -> &[Stmt] {
        &self.stmts[mark.stmts..]
    }

    /// Takes the statements since `mark` away, and their values out of scope.
    pub fn close(&mut self, mark: Mark) -> Block {
        for temp in self.live.drain(mark.live..) {
            self.info[temp.id as usize].visible = false;
        }
        for temp in self.assumptions.drain(mark.assumptions..) {
            self.assumed.remove(&temp);
        }
        self.stmts.split_off(mark.stmts)
    }

    /// The statements that `build` makes.
    pub fn block(&mut self, build: impl FnOnce(&mut Builder)) -> Block {
        let mark = self.mark();
        build(self);
        self.close(mark)
    }

    /// Appends a closed block in line, with its effects happening only if `cond` holds. Its values are in scope
    /// again, and are arbitrary where `cond` does not hold. No `Break` may leave it.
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

    /// Whether the last statement is a `Break`, after which nothing may follow.
    pub(crate) fn has_left(&self) -> bool {
        matches!(self.stmts.last(), Some(Stmt { op: Op::Break(_), .. }))
    }

    /// Until the current block closes, `value` stands for `equal`.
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

    /// Computes `value` again from the values in `given` and those that `keep` accepts. `None` if it depends
    /// on something else that is no expression.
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
