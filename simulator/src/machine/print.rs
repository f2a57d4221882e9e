//! Device-side `printf`, for CUDA C. Pitchstone's own `println!` does not come here.

use super::access::Request;
use super::{Executor, Step};
use crate::FaultKind;
use crate::lanes::{Mask, Row, each, sign_extend};
use crate::program::{Inst, Space};
use crate::sanitizer::AccessClass;

/// The most output that a launch keeps. The rest is dropped, as when a GPU's buffer is full. This also limits
/// the length of each string that is read.
const MAX_BYTES: usize = 1 << 20;

/// A conversion such as `%-8.3f`.
#[derive(Default)]
struct Conversion<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    /// `l`, `hh` and so on.
    length: &'a str,
    letter: char,
}

impl<'a> Conversion<'a> {
    /// Parses a conversion from the text after a `%`, and returns it with the remaining text.
    fn parse(mut text: &'a str) -> Option<(Conversion<'a>, &'a str)> {
        let mut take = |allowed: &str| {
            let (taken, rest) = text.split_at(text.find(|c| !allowed.contains(c)).unwrap_or(text.len()));
            text = rest;
            taken
        };
        let number = |digits: &str| digits.parse().unwrap_or(0).min(4096);
        let (flags, width) = (take("-+ #0"), number(take("0123456789")));
        let precision = (take(".") == ".").then(|| number(take("0123456789")));
        let (length, letter) = (take("hlz"), text.chars().next()?);
        Some((Conversion { flags, width, precision, length, letter }, &text[letter.len_utf8()..]))
    }

    fn argument_bytes(&self) -> usize {
        if "cdiouxX".contains(self.letter) && !self.length.contains(['l', 'z']) { 4 } else { 8 }
    }

    /// Formats an integer conversion, as whether it is negative and its digits. Returns `None` for other
    /// conversions.
    fn integer(&self, bits: u64) -> Option<(bool, String)> {
        let width = match self.length {
            "hh" => 8,
            "h" => 16,
            _ => 8 * self.argument_bytes() as u32,
        };
        let (signed, unsigned) = (sign_extend(bits, width), bits & u64::MAX >> (64 - width));
        let (digits, alternate) = (self.precision.unwrap_or(1), self.flags.contains('#') && unsigned != 0);
        Some(match self.letter.to_ascii_lowercase() {
            'd' | 'i' => (signed < 0, format!("{:0digits$}", signed.unsigned_abs())),
            'u' => (false, format!("{unsigned:0digits$}")),
            'o' => (false, format!("{}{unsigned:0digits$o}", if alternate { "0" } else { "" })),
            'x' => (false, format!("{}{unsigned:0digits$x}", if alternate { "0x" } else { "" })),
            'p' => (false, format!("{unsigned:#x}")),
            _ => return None,
        })
    }

    /// Formats a float conversion, as whether it is negative and its digits. Returns `None` for other
    /// conversions.
    fn float(&self, x: f64) -> Option<(bool, String)> {
        let precision = self.precision.unwrap_or(6);
        let scientific = |precision: usize| {
            let text = format!("{:.precision$e}", x.abs());
            let (mantissa, exponent) = text.split_once('e')?;
            Some((mantissa.to_owned(), exponent.parse::<i32>().ok()?))
        };
        let trim = |digits: String| match digits.contains('.') {
            true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
            false => digits,
        };
        let text = match self.letter.to_ascii_lowercase() {
            'e' | 'f' | 'g' if !x.is_finite() => x.abs().to_string().to_lowercase(),
            'f' => format!("{:.precision$}", x.abs()),
            'e' => scientific(precision).map(|(mantissa, exponent)| format!("{mantissa}e{exponent:+03}"))?,
            'g' => match (precision.max(1) as i32, scientific(precision.max(1) - 1)?) {
                (digits, (_, exponent)) if (-4..digits).contains(&exponent) => {
                    trim(format!("{:.*}", (digits - 1 - exponent) as usize, x.abs()))
                }
                (_, (mantissa, exponent)) => format!("{}e{exponent:+03}", trim(mantissa)),
            },
            _ => return None,
        };
        Some((x.is_sign_negative(), text))
    }

    /// Formats a numeric argument with its sign and zero padding.
    fn number(&self, bits: u64) -> Option<String> {
        let (negative, digits) = self.integer(bits).or_else(|| self.float(f64::from_bits(bits)))?;
        let asked =
            ["+", " "].into_iter().find(|sign| self.flags.contains(sign) && !"ouxXp".contains(self.letter));
        let sign = if negative { "-" } else { asked.unwrap_or("") };
        let zeros = self.flags.contains('0') && !self.flags.contains('-');
        let text = format!(
            "{sign}{digits:0>width$}",
            width = if zeros { self.width.saturating_sub(sign.len()) } else { 0 }
        );
        Some(if self.letter.is_uppercase() { text.to_uppercase() } else { text })
    }

    fn pad(&self, text: &str) -> String {
        let width = self.width;
        if self.flags.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") }
    }
}

impl Executor<'_, '_> {
    /// Reads `size` bytes at a generic address, as an access by `lane`.
    fn read_generic(&mut self, pc: usize, lane: usize, address: u64, size: usize) -> Step<u64> {
        let (space, mut value) = (Space::of(address), Row::ZERO);
        let mut request =
            Request::new(pc, space, size, AccessClass::Read, 1 << lane, Row::splat(address - space.window()));
        self.resolve(&mut request)?;
        request.gather(size, 0, &mut value);
        Ok(value[lane])
    }

    /// Reads a C string of up to `most` bytes.
    fn read_string(&mut self, pc: usize, lane: usize, address: u64, most: usize) -> Step<String> {
        let mut bytes = Vec::new();
        while bytes.len() < most {
            match self.read_generic(pc, lane, address.wrapping_add(bytes.len() as u64), 1)? {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Executes `vprintf` for each lane in turn.
    pub fn print(&mut self, pc: usize, inst: &Inst, on: Mask) -> Step {
        for lane in each(on) {
            let [format, mut next] = [0, 2].map(|i| self.warp.row(inst.src[i])[lane]);
            let format = self.read_string(pc, lane, format, MAX_BYTES)?;
            let (mut rest, mut text, mut arguments) = (&format[..], String::new(), 0);
            while let Some((before, after)) = rest.split_once('%').filter(|_| text.len() < MAX_BYTES) {
                text += before;
                let conversion;
                (conversion, rest) = Conversion::parse(after).unwrap_or_default();
                if conversion.letter == '%' {
                    text.push('%');
                    continue;
                }
                let size = conversion.argument_bytes();
                let address = next.checked_next_multiple_of(size as u64).unwrap_or(0);
                let bits = self.read_generic(pc, lane, address, size)?;
                (next, arguments) = (address + size as u64, arguments + 1);
                let field = match conversion.letter {
                    'c' => Some(char::from(bits as u8).to_string()),
                    's' => {
                        Some(self.read_string(pc, lane, bits, conversion.precision.unwrap_or(MAX_BYTES))?)
                    }
                    _ => conversion.number(bits),
                };
                let why =
                    || format!("the simulator does not know conversion {arguments} of the format {format:?}");
                text += &conversion
                    .pad(&field.ok_or_else(|| self.fault(FaultKind::Trap, why(), pc, lane, "prints"))?);
            }
            if self.machine.printed.len() < MAX_BYTES {
                self.machine.printed += &(text + rest);
            }
            self.warp.write(inst.dst[0], &Row::splat(arguments), 1 << lane);
        }
        Ok(())
    }
}
