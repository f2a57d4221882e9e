//! A recursive-descent parser from PTX tokens to a [`Unit`].

use std::collections::HashMap;

use super::lex::{self, Token};
use super::refuse;
use super::syntax::{
    Function, Instruction, Literal, Operand, Position, Statement, Storage, Type, Unit, Variable,
};
use crate::{Error, Result};

/// How deeply braces and brackets may nest, which bounds the parser's own stack.
const MAX_NESTING: u32 = 32;

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
    depth: u32,
    /// For each open scope, the number of elements in each vector register, and in each register that may
    /// shadow one.
    lanes: Vec<HashMap<&'a str, u32>>,
}

/// Parses a module. A declaration that cannot be parsed is kept as its error, if it can be skipped.
pub fn parse(text: &str) -> Result<Unit<'_>> {
    let mut parser = Parser { tokens: lex::tokens(text)?, next: 0, depth: 0, lanes: Vec::new() };
    let mut unit = Unit::default();
    parser.expect(".version")?;
    parser.take()?;
    while !parser.peek().is_empty() {
        let start = parser.next;
        if let Err(error) = parser.item(&mut unit) {
            parser.skip_declaration(start, error, &mut unit)?;
        }
    }
    Ok(unit)
}

fn literal(text: &str) -> Option<Literal> {
    let digits = text.strip_suffix('U').unwrap_or(text);
    let int = |digits, radix| u64::from_str_radix(digits, radix).ok().map(Literal::Int);
    match digits.split_at_checked(2) {
        Some(("0f" | "0F", hex)) if hex.len() == 8 => u32::from_str_radix(hex, 16).ok().map(Literal::F32),
        Some(("0d" | "0D", hex)) if hex.len() == 16 => u64::from_str_radix(hex, 16).ok().map(Literal::F64),
        Some(("0x" | "0X", hex)) => int(hex, 16),
        Some(("0b" | "0B", binary)) => int(binary, 2),
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(|x: f64| Literal::F64(x.to_bits())),
        _ => int(digits, if digits.starts_with('0') { 8 } else { 10 }),
    }
}

fn is_name(token: &str) -> bool {
    token.bytes().next().is_some_and(|byte| lex::is_word(byte) && byte != b'.' && !byte.is_ascii_digit())
}

fn storage(directive: &str) -> Option<Storage> {
    match directive {
        ".global" | ".const" => Some(Storage::Global),
        ".shared" => Some(Storage::Shared),
        ".local" => Some(Storage::Local),
        ".param" => Some(Storage::Param),
        _ => None,
    }
}

impl<'a> Parser<'a> {
    /// Returns the next token, or an empty string at the end.
    fn peek(&self) -> &'a str {
        self.tokens.get(self.next).map_or("", |token| token.text)
    }

    fn line(&self) -> u32 {
        self.tokens.get(self.next).or(self.tokens.last()).map_or(1, |token| token.line)
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let found: String = self.peek().chars().take(80).collect();
        let found = if found.is_empty() { "the end".into() } else { format!("`{found}`") };
        refuse(self.line(), format!("expected {wanted}, but found {found}"))
    }

    /// Consumes the next token if `read` accepts it. Otherwise fails, saying that `wanted` was expected.
    fn read<T>(&mut self, wanted: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        let value = Some(self.peek()).filter(|text| !text.is_empty()).and_then(read);
        let value = value.ok_or_else(|| self.unexpected(wanted))?;
        self.next += 1;
        Ok(value)
    }

    fn take(&mut self) -> Result<&'a str> {
        self.read("more", Some)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    fn name(&mut self) -> Result<&'a str> {
        self.read("a name", |text| is_name(text).then_some(text))
    }

    fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        self.read("a number in range", |text| match literal(text)? {
            Literal::Int(value) => value.try_into().ok(),
            _ => None,
        })
    }

    fn ty(&mut self) -> Result<Type> {
        self.read("a type that the simulator knows", |text| Type::named(text.strip_prefix('.')?))
    }

    /// Consumes `.v2` or `.v4`, and returns the number of elements, which is 1 without either.
    fn lanes(&mut self) -> u32 {
        [(".v2", 2), (".v4", 4)].into_iter().find(|(word, _)| self.eat(word)).map_or(1, |(_, lanes)| lanes)
    }

    fn declare_register(&mut self, name: &'a str, lanes: u32) {
        if (lanes > 1 || self.lanes.iter().any(|scope| !scope.is_empty()))
            && let Some(scope) = self.lanes.last_mut()
        {
            scope.insert(name, lanes);
        }
    }

    /// Expands `name` to its elements, if it is a vector register.
    fn whole_vector(&self, name: &'a str) -> Option<Operand<'a>> {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let &lanes = self.lanes.iter().rev().find_map(|scope| scope.get(name).or(scope.get(prefix)))?;
        (lanes > 1).then(|| Operand::Vector((0..lanes).map(|lane| Operand::Element(name, lane)).collect()))
    }

    /// Parses comma-separated items, up to and including the token `end`.
    fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.nested(|parser| {
            let mut items = Vec::new();
            while !parser.eat(end) {
                if !items.is_empty() && !parser.eat(",") {
                    return Err(parser.unexpected(&format!("`,` or `{end}`")));
                }
                items.push(item(parser)?);
            }
            Ok(items)
        })
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(refuse(self.line(), format!("brackets nest more than {MAX_NESTING} deep")));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    fn skip_past(&mut self, end: &str) -> Result<()> {
        while self.take()? != end {}
        Ok(())
    }

    /// Recovers from `error` in the declaration at token `start`: skips it, and stores the error under its
    /// name. Fails if its name or its end cannot be found, since nothing after it could be trusted.
    fn skip_declaration(&mut self, start: usize, error: Error, unit: &mut Unit<'a>) -> Result<()> {
        let tokens = &self.tokens[start..];
        let (kind, mut depth, mut name) = (tokens[0].text, 0u32, None);
        let is_function = matches!(kind, ".entry" | ".func");
        let is_declaration =
            is_function || storage(kind).is_some() || matches!(kind, ".tex" | ".alias" | ".reg");
        let len = tokens.iter().position(|&Token { text, .. }| {
            match text {
                "{" | "(" => depth += 1,
                "}" | ")" => depth = depth.saturating_sub(1),
                _ if depth == 0 && is_name(text) => name = name.or(Some(text)),
                _ => {}
            }
            depth == 0 && (text == ";" || is_function && text == "}")
        });
        let (Some(len), Some(name), true) = (len, name, is_declaration) else { return Err(error) };
        match kind {
            ".entry" if tokens[len].text == ";" => {}
            ".entry" => unit.entries.push((name, Err(error))),
            ".func" => _ = unit.functions.entry(name).or_insert(Err(error)),
            _ => _ = unit.unknown.insert(name, error),
        }
        (self.next, self.lanes) = (start + len + 1, Vec::new());
        Ok(())
    }

    /// Parses one top-level directive or declaration.
    fn item(&mut self, unit: &mut Unit<'a>) -> Result<()> {
        if let Some(storage) =
            storage(self.peek()).filter(|&s| matches!(s, Storage::Global | Storage::Shared))
        {
            self.next += 1;
            let variable = self.variable(storage)?;
            return self.expect(";").map(|()| unit.variables.push(variable));
        }
        match self.take()? {
            ".visible" | ".extern" | ".weak" | ".common" => {}
            ".target" => loop {
                let number = self.name()?.strip_prefix("sm_").map(|rest| rest.trim_end_matches(['a', 'f']));
                unit.target = unit.target.or(number.and_then(|number| number.parse().ok()));
                if !self.eat(",") {
                    break;
                }
            },
            ".address_size" => self.expect("64")?,
            ".file" => {
                let number = self.number()?;
                unit.files
                    .insert(number, self.read("a file's name", |s| s.strip_prefix('"')?.strip_suffix('"'))?);
                while self.eat(",") {
                    self.number::<u64>()?;
                }
            }
            ".section" => self.skip_past("}")?,
            ".pragma" => self.skip_past(";")?,
            ".entry" => unit.entries.extend(self.function()?.map(|entry| (entry.name, Ok(entry)))),
            ".func" => unit.functions.extend(self.function()?.map(|function| (function.name, Ok(function)))),
            _ => {
                self.next -= 1;
                return Err(self.unexpected("a directive that the simulator knows"));
            }
        }
        Ok(())
    }

    /// Parses a variable's declaration, from after its state space to before its semicolon.
    fn variable(&mut self, storage: Storage) -> Result<Variable<'a>> {
        let line = self.line();
        if self.eat(".attribute") {
            self.skip_past(")")?;
        }
        let stated = if self.eat(".align") { Some(self.number::<u32>()?) } else { None };
        let (lanes, ty) = (self.lanes(), self.ty()?);
        if storage == Storage::Register {
            let name = self.name()?;
            self.declare_register(name, lanes);
            return Ok(Variable {
                line,
                name,
                storage,
                ty,
                lanes,
                alignment: 1,
                bytes: None,
                initial: Vec::new(),
            });
        }
        if self.eat(".ptr") {
            self.next += usize::from(self::storage(self.peek()).is_some());
            if self.eat(".align") {
                self.number::<u32>()?;
            }
        }
        let (name, mut bytes) = (self.name()?, Some(lanes * ty.bits / 8));
        let alignment = stated.unwrap_or(lanes * ty.bits / 8);
        if !alignment.is_power_of_two() || alignment > 1 << 16 || ty == Type::PREDICATE {
            return Err(refuse(line, format!("`{name}` has an impossible type or alignment")));
        }
        while self.eat("[") {
            let len = if self.peek() == "]" { None } else { Some(self.number::<u32>()?) };
            let size = bytes.zip(len).map(|(bytes, len)| bytes.checked_mul(len));
            bytes = size
                .map(|size| size.ok_or_else(|| refuse(line, format!("`{name}` is too large"))))
                .transpose()?;
            self.expect("]")?;
        }
        let initial = match self.eat("=") {
            true if self.eat("{") => self.list("}", Self::initial)?,
            true => vec![self.initial()?],
            false => Vec::new(),
        };
        Ok(Variable { line, name, storage, ty, lanes, alignment, bytes, initial })
    }

    /// Parses one element of an initialiser.
    fn initial(&mut self) -> Result<Operand<'a>> {
        // A global address is its own generic address.
        if !self.eat("generic") {
            return self.operand();
        }
        self.expect("(")?;
        let name = self.name()?;
        self.expect(")")?;
        Ok(Operand::Name(name, self.offset()?))
    }

    fn params(&mut self) -> Result<Vec<Variable<'a>>> {
        if !self.eat("(") {
            return Ok(Vec::new());
        }
        self.list(")", |parser| match parser.eat(".reg") {
            true => parser.variable(Storage::Register),
            false => parser.expect(".param").and_then(|()| parser.variable(Storage::Param)),
        })
    }

    fn dimensions(&mut self) -> Result<[u32; 3]> {
        let mut sizes = [self.number()?, 1, 1];
        for size in &mut sizes[1..] {
            if self.eat(",") {
                *size = self.number()?;
            }
        }
        Ok(sizes)
    }

    /// Parses a function. Returns `None` for a declaration with no body.
    fn function(&mut self) -> Result<Option<Function<'a>>> {
        self.lanes = vec![HashMap::new()];
        let (line, results, name, params) = (self.line(), self.params()?, self.name()?, self.params()?);
        let mut function = Function { line, name, results, params, ..Function::default() };
        loop {
            match self.take()? {
                ";" => return Ok(None),
                "{" => return Ok(Some(Function { body: self.scope()?, ..function })),
                ".maxntid" => function.max_threads = Some(self.dimensions()?),
                ".reqntid" => function.required_threads = Some(self.dimensions()?),
                ".minnctapersm" | ".maxnctapersm" | ".maxnreg" => _ = self.number::<u32>()?,
                ".noreturn" => {}
                ".pragma" => self.skip_past(";")?,
                _ => {
                    self.next -= 1;
                    return Err(self.unexpected("a body, or a directive that the simulator knows"));
                }
            }
        }
    }

    /// Parses statements up to and including the closing brace.
    fn scope(&mut self) -> Result<Vec<Statement<'a>>> {
        self.nested(|parser| {
            let mut statements = Vec::new();
            parser.lanes.push(HashMap::new());
            while !parser.eat("}") {
                parser.statement(&mut statements)?;
            }
            parser.lanes.pop();
            Ok(statements)
        })
    }

    fn position(&mut self) -> Result<Position> {
        Ok([self.number()?, self.number()?, self.number()?])
    }

    fn statement(&mut self, statements: &mut Vec<Statement<'a>>) -> Result<()> {
        if self.eat("{") {
            statements.push(Statement::Scope(self.scope()?));
        } else if self.eat(".reg") {
            let (lanes, ty) = (self.lanes(), self.ty()?);
            statements.extend(self.list(";", |parser| {
                let (name, count) = (parser.name()?, parser.eat("<").then(|| parser.number()).transpose()?);
                count.map_or(Ok(()), |_| parser.expect(">"))?;
                parser.declare_register(name, lanes);
                Ok(Statement::Registers { name, ty, lanes, count })
            })?);
        } else if let Some(storage) = storage(self.peek()).filter(|&storage| storage != Storage::Global) {
            self.next += 1;
            statements.push(Statement::Variable(self.variable(storage)?));
            self.expect(";")?;
        } else if self.eat(".loc") {
            let (at, mut inlined_at) = (self.position()?, None);
            while self.eat(",") {
                if self.eat("inlined_at") {
                    inlined_at = Some(self.position()?);
                } else {
                    self.expect("function_name").and_then(|()| self.operand())?;
                }
            }
            statements.push(Statement::Location { at, inlined_at });
        } else if self.eat(".pragma") {
            self.skip_past(";")?;
        } else if self.tokens.get(self.next + 1).is_some_and(|token| token.text == ":") {
            let name = self.name()?;
            self.next += 1;
            statements.push(match self.eat(".branchtargets") {
                true => Statement::Targets(name, self.list(";", Self::name)?),
                false => Statement::Label(name),
            });
        } else if !self.eat(";") {
            statements.push(Statement::Instruction(self.instruction()?));
        }
        Ok(())
    }

    fn instruction(&mut self) -> Result<Instruction<'a>> {
        let line = self.line();
        let wanted = self.eat("@").then(|| !self.eat("!"));
        let guard = wanted.map(|wanted| Ok::<_, Error>((self.name()?, wanted))).transpose()?;
        let mut opcode =
            self.name().map_err(|_| self.unexpected("a statement that the simulator knows"))?.to_owned();
        while self.peek().starts_with('.') {
            opcode += self.take()?;
        }
        Ok(Instruction { line, guard, opcode, operands: self.list(";", Self::operand)? })
    }

    /// Parses the signed offset after a name, or returns zero if there is none.
    fn offset(&mut self) -> Result<u64> {
        match (self.eat("+"), self.eat("-")) {
            (false, false) => Ok(0),
            (_, negative) => self.number().map(|x: u64| if negative { x.wrapping_neg() } else { x }),
        }
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        let negative = self.eat("-");
        if negative || self.peek().starts_with(|c: char| c.is_ascii_digit()) {
            let sign = u32::from(negative);
            return Ok(Operand::Literal(match self.read("a number", literal)? {
                Literal::Int(x) => Literal::Int(if negative { x.wrapping_neg() } else { x }),
                Literal::F32(x) => Literal::F32(x ^ sign << 31),
                Literal::F64(x) => Literal::F64(x ^ u64::from(sign) << 63),
            }));
        }
        Ok(if self.eat("{") {
            Operand::Vector(self.list("}", Self::operand)?)
        } else if self.eat("[") {
            Operand::Address(self.list("]", Self::operand)?)
        } else if self.eat("(") {
            Operand::List(self.list(")", Self::operand)?)
        } else if self.eat("!") {
            Operand::Not(self.name()?)
        } else {
            let name = self.name()?;
            if self.eat("|") {
                Operand::Pair(name, self.name()?)
            } else if let Some(vector) = self.whole_vector(name) {
                vector
            } else {
                Operand::Name(name, self.offset()?)
            }
        })
    }
}
