//! Maps a foreign kernel's declared signature to its C parameters, and a launch's operands to their values.

use pitchstone_dsl::Element;
use pitchstone_dsl::element::declared::{Operand, Passing, Taken};
use smallvec::SmallVec;

use crate::driver::INLINE_WORDS;
use crate::error::refuse;
use crate::kernel::args::Passed;
use crate::{Result, Texel, Texture, Uniform};

macro_rules! taken {
    ($($type:ident<T: $Bound:ident> => $passing:ident),*) => {$(
        impl<T: $Bound> Taken for $type<T> {
            fn operand() -> Operand {
                Operand::of::<T>(Passing::$passing)
            }
        }
    )*};
}

taken!(Uniform<T: Element> => Uniform, Texture<T: Texel> => Image);

/// The address of an empty slice, which in Rust must be aligned and not null.
const DANGLING: u64 = 256;

/// The declared operands of a foreign kernel, and the layout of its parameters.
pub struct Parameters {
    /// The arguments, and then the outputs.
    operands: Vec<Operand>,
    arguments: usize,
    /// The word at which each of the function's parameters starts.
    pub starts: Vec<usize>,
}

/// The parameter values of one launch.
pub struct Packed {
    pub words: SmallVec<[u64; INLINE_WORDS]>,
    /// The length of the longest vector or texture among the operands. `None` if there is none.
    pub longest: Option<u64>,
}

/// Returns the sizes of the C parameters that one operand becomes.
fn sizes(operand: &Operand) -> Vec<u32> {
    match operand.passing {
        Passing::Value if operand.layout.size == 0 => vec![],
        Passing::Value => vec![operand.layout.size],
        Passing::Slice | Passing::SliceMut => vec![8, 8],
        Passing::Pointer | Passing::Uniform | Passing::Image => vec![8],
    }
}

/// Returns the word at which each parameter starts, given the parameters' sizes in bytes.
fn starts(sizes: &[u32]) -> Vec<usize> {
    sizes
        .iter()
        .scan(0, |next, size| Some(std::mem::replace(next, *next + size.div_ceil(8) as usize)))
        .collect()
}

impl Parameters {
    pub fn new([arguments, outputs]: [Vec<Operand>; 2]) -> Result<Parameters> {
        let (count, operands) = (arguments.len(), [arguments, outputs].concat());
        if let Some(record) = operands.iter().find_map(|operand| operand.shape.unfixed()) {
            let name = record.name;
            refuse!(
                InvalidInput,
                "`{name}` has no layout that other code can rely on; use a `#[repr(C)]` struct of numbers"
            );
        }
        let starts = starts(&operands.iter().flat_map(sizes).collect::<Vec<_>>());
        Ok(Parameters { operands, arguments: count, starts })
    }

    /// Checks the declared signature against the `real` sizes of the function's parameters, and adopts their
    /// layout.
    pub fn fit(&mut self, real: &[u32]) -> Result<()> {
        let mut rest = real;
        let unfit = self.operands.iter().position(|operand| {
            let apart = sizes(operand);
            // rustc passes a slice as one parameter.
            let together = (apart.len() == 2).then(|| rest.strip_prefix(&[16])).flatten();
            rest.strip_prefix(&apart[..]).or(together).map(|after| rest = after).is_none()
        });
        if unfit.is_none() && rest.is_empty() {
            self.starts = starts(real);
            return Ok(());
        }
        let declared: Vec<u32> = self.operands.iter().flat_map(sizes).collect();
        let from = match unfit {
            Some(index) if index < self.arguments => format!("argument {} does not fit", index + 1),
            Some(index) => format!("output {} does not fit", index - self.arguments + 1),
            None => "some are left over".to_owned(),
        };
        refuse!(
            InvalidInput,
            "it takes parameters of {real:?} bytes, but the signature stands for {declared:?}, and {from}; a `Pull`, \
             `Mutable` or `Push` is a pointer and a length, and a lone pointer is `*const T` or `*mut T`"
        )
    }

    /// Converts operands from the form that a generated kernel takes, with a word for each scalar, to the C
    /// layout.
    pub fn pack(&self, passed: &Passed<'_>) -> Packed {
        let outputs = passed.outputs.iter().flat_map(|&(address, len)| [address, len]);
        let mut given = passed.words.iter().copied().chain(outputs);
        let mut next = || given.next().expect("the operands fit the signature");
        let (mut words, mut longest) = (SmallVec::new(), None);
        for Operand { passing, layout, .. } in &self.operands {
            if *passing == Passing::Value {
                let start = words.len();
                words.resize(start + layout.size.div_ceil(8) as usize, 0);
                // A scalar is aligned to its size, so it lies within one word.
                for field in &layout.fields {
                    words[start + field.offset as usize / 8] |= next() << (field.offset % 8 * 8);
                }
                continue;
            }
            let first = next();
            let len = if *passing == Passing::Image { next() * next() } else { next() };
            match passing {
                Passing::Slice | Passing::SliceMut => {
                    words.extend([if len == 0 { DANGLING } else { first }, len])
                }
                _ => words.push(first),
            }
            if *passing != Passing::Uniform {
                longest = longest.max(Some(len));
            }
        }
        Packed { words, longest }
    }
}
