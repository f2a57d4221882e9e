//! Generates enum values, calls of std's methods on enums, `?`, and uses of derived traits. The tables hold
//! templates, grouped by result type; see [`template`](super::template).

use super::types::{AGGREGATES, ENUMS, Type};
use super::{Generator, Target};

const MAYBE: &[&str] = &[
    "$Maybe.map($[U32 > U32])",
    "$Spot.map($[Point > U32])",
    "$Maybe.and_then($[U32 > Maybe])",
    "$Maybe.filter($[&U32 > Bool])",
    "$Maybe.$(or xor and)($Maybe)",
    "$Maybe.or($?Maybe)",
    "$Maybe.or_else($[> Maybe])",
    "$Maybe.zip($Maybe).map($[Couple > U32])",
    "Some($Maybe).flatten()",
    "$Maybe.as_ref().copied()",
    "$Parsed.ok()",
    "$@Maybe.take()",
    "$@Maybe.replace($U32)",
    "$Bool.then($[> U32])",
    "$Bool.then_some($U32)",
    "$U32.$(checked_add checked_sub checked_mul checked_div checked_rem checked_shl)($U32)",
    "$U32.$(checked_ilog2 checked_next_power_of_two checked_neg)()",
    "u32::try_from($I64 - 2).ok()",
    "({ let got: Option<u32> = ($I128 - 1).try_into().ok(); got })",
    "$Char.to_digit(36)",
    "$Maybe.$(min max)($Maybe)",
];

const SPOT: &[&str] = &["$Maybe.map($[U32 > Point])", "$Spot.filter($[&Point > Bool])", "$@Spot.take()"];

const PARSED: &[&str] = &[
    "$Maybe.ok_or($U8)",
    "$Maybe.ok_or_else($[> U8])",
    "$Parsed.map($[U32 > U32])",
    "$Parsed.map_err($[U8 > U8])",
    "$Parsed.and_then($[U32 > Parsed])",
    "$Parsed.or_else($[U8 > Parsed])",
    "$Parsed.$(and or)($Parsed)",
    "u32::try_from($I64 - 2).map_err(|_| 9u8)",
];

const ORDER: &[&str] = &[
    "$Order.reverse()",
    "$Order.then($Order)",
    "$Order.then_with($[> Order])",
    "$U32.cmp($!&$U32)",
    "({ $I128 }).cmp(&$I128)",
    "$~Couple.cmp(&$~Couple)",
    "$~Point.cmp(&$~Point)",
    "$Suit.cmp($!&$Suit)",
    "({ $Maybe }).cmp(&$Maybe)",
    "({ $Shape }).partial_cmp(&$Shape).unwrap()",
    "($~U32 as f32 / $~U32 as f32).partial_cmp(&1.0).unwrap_or($Order)",
    "(-($~U32 as f32)).total_cmp(&($~U32 as f32 - 1.0))",
];

const WORD: &[&str] = &[
    "$Maybe.unwrap_or($U32)",
    "$Maybe.unwrap_or_else($[> U32])",
    "$Maybe.unwrap_or_default()",
    "$Maybe.or($Maybe).$(unwrap unwrap_or_default)()",
    "$Maybe.map_or($U32, $[U32 > U32])",
    "$Spot.map_or_else($[> U32], $[Point > U32])",
    "$Parsed.unwrap_or($U32)",
    "$Parsed.unwrap_or_else($[U8 > U32])",
    "$Parsed.or($Parsed).expect(\"a number\")",
    "({ *$@Maybe.$(get_or_insert insert)($U32) })",
    "next($@Maybe.get_or_insert(2))",
    "$@Shape.grow($U32)",
    "$Shape.volume($!$U32)",
    "areas::<_, Point>($Shape, &$Point)",
];

const CONDITION: &[&str] = &[
    "$Maybe.$(is_some is_none)()",
    "$Maybe.$(is_some_and is_none_or)($[U32 > Bool])",
    "$Parsed.$(is_ok is_err)()",
    "$Parsed.is_ok_and($[U32 > Bool])",
    "$Order.$(is_lt is_le is_eq is_ne is_gt is_ge)()",
    "($Maybe $(== !=) $!$?Maybe)",
];

/// Templates for comparisons. A left operand that is a place stays borrowed while the right one is evaluated.
const COMPARISON: &[&str] = &["($T $(== != < <= > >=) $!$T)", "(({ $~T }) $(== != < <= > >=) $~T)"];

impl Generator {
    /// Generates an expression that may rely on type inference from its context, such as a bare `None`.
    pub(super) fn inferred(&mut self, ty: Type) -> String {
        match self.dice.pick_any(ty.variants()) {
            Some(variant) if self.dice.chance(50) => self.aggregate(variant, Self::expr),
            None if !ty.parts().is_empty() && ty != Type::Bag && self.dice.chance(4) => {
                self.is_risky |= ty == Type::Two;
                "Default::default()".into()
            }
            _ => self.expr(ty),
        }
    }

    /// Generates a random variant of `ty` with explicit type arguments. `part` generates the fields.
    pub(super) fn variant(&mut self, ty: Type, part: fn(&mut Self, Type) -> String) -> String {
        let variant = self.dice.pick(ty.variants());
        let text = self.aggregate(variant, part);
        let arguments = ty.name().find('<').map_or("", |at| &ty.name()[at..]);
        match text[1..].find(['(', ')']).filter(|_| !arguments.is_empty() && !text.starts_with("(Some")) {
            Some(end) => format!("{}::{arguments}{}", &text[..=end], &text[end + 1..]),
            None => text,
        }
    }

    /// Generates a call that returns a `ty` whose variant depends on `number` at run time.
    pub(super) fn chosen(&mut self, ty: Type, number: &str) -> String {
        let function = match ty {
            Type::Maybe => "maybe",
            Type::Spot => "spot",
            Type::Parsed => "parse",
            Type::Order => "order",
            Type::Suit => "suit",
            Type::Shape => "Shape::of",
            _ => "either",
        };
        format!("{function}({number})")
    }

    pub(super) fn enum_value(&mut self, ty: Type) -> Option<String> {
        let templates = match (ty, self.dice.below(10)) {
            (_, 0 | 1) => return Some(self.variant(ty, Self::expr)),
            (Type::Maybe, 2..4) => return Some(self.consumed(ty)),
            (Type::Maybe, 4) if let Some(found) = self.of_slice(ty) => return Some(found),
            (Type::Maybe | Type::Parsed, 5) => return self.attempt(ty),
            (Type::Maybe, _) => MAYBE,
            (Type::Spot, _) => SPOT,
            (Type::Parsed, _) => PARSED,
            (Type::Order, _) => ORDER,
            (Type::Shape | Type::Suit, 2) => &["$#T::default()"],
            _ => {
                let number = self.expr(Type::U32);
                return Some(self.chosen(ty, &number));
            }
        };
        self.one_of(templates, ty)
    }

    pub(super) fn word_of_enum(&mut self) -> Option<String> {
        self.one_of(WORD, Type::U32)
    }

    pub(super) fn test_of_enum(&mut self) -> Option<String> {
        self.one_of(CONDITION, Type::Bool)
    }

    pub(super) fn comparison(&mut self) -> Option<String> {
        let types = self.dice.pick(&[AGGREGATES, ENUMS]);
        let ty = Some(self.dice.pick(types)).filter(|&ty| ty != Type::Bag)?;
        self.one_of(COMPARISON, ty)
    }

    /// Generates a `?` expression of type `ty`, if the enclosing function's return type allows one.
    pub(super) fn question(&mut self, ty: Type) -> Option<String> {
        let operand = match (self.targets.first()?, ty) {
            (Target::Return(Type::Maybe | Type::Spot), Type::U32) => Type::Maybe,
            (Target::Return(Type::Maybe | Type::Spot), Type::Point) => Type::Spot,
            (Target::Return(Type::Parsed), Type::U32) => Type::Parsed,
            _ => return None,
        };
        self.is_risky |= self.is_jump_risky;
        Some(format!("{}?", if self.spend() { self.expr(operand) } else { self.plain_leaf(operand) }))
    }

    /// Generates and calls a function or a closure that returns a `ty`, so that its body can use `?`.
    fn attempt(&mut self, ty: Type) -> Option<String> {
        self.fuel += 2;
        if self.dice.chance(60) {
            return self.inner_function(ty);
        }
        let closure = self.sharing(|this| this.closure(Some(ty), |_| String::new(), |this| this.block(ty)));
        Some(format!("({})()", closure.replacen("|| ", &format!("|| -> {} ", ty.name()), 1)))
    }
}
