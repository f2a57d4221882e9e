//! The traits that match a launch's arguments and outputs with a kernel's signature, and flatten them to
//! words.
//!
//! An *operand* is an argument or an output. Each operand appends itself to a [`Passed`]:
//!
//! | Operand | Words | Resource use |
//! |---|---|---|
//! | an element | one for each scalar | none |
//! | a vector or uniform | address, length | read or modify |
//! | a texture or surface | object, width, height | read or write |
//! | an output | none; it goes in `outputs` | overwrite |
//!
//! Users cannot name these traits. That seals them, which matters because a launch trusts their
//! implementations.

use pitchstone_dsl::{Element, Mutable, Pull, Push};
use smallvec::SmallVec;

use crate::device::{Access, CudarcSlice, Device, SliceBorrow, Use};
use crate::driver::INLINE_WORDS;
use crate::{
    CUDASlice, CUDASliceMut, CUDAVector, Cuda, Pool, Readable, Result, Surface, Texel, Texture, Uniform,
    Writable,
};

/// The operands of one launch with their types erased, in the order of the signature.
pub struct Passed<'a> {
    /// The value of each parameter of the CUDA function.
    pub(crate) words: SmallVec<[u64; INLINE_WORDS]>,
    /// The address and the length of each output.
    pub(crate) outputs: SmallVec<[(u64, u64); 16]>,
    pub(crate) uses: SmallVec<[Use<'a>; 36]>,
    pub(crate) cudarc_operands: Vec<CudarcOperand<'a>>,
    /// The number of operands added so far.
    pub(crate) count: usize,
    /// The position and device of the first operand that does not belong to the kernel's device.
    pub(crate) wrong_device: Option<(usize, &'a Device)>,
    pub(crate) device: &'a Device,
}

impl<'a> Passed<'a> {
    #[inline]
    pub(super) fn new(device: &'a Device) -> Passed<'a> {
        let (words, outputs, uses) = (SmallVec::new(), SmallVec::new(), SmallVec::new());
        Passed { words, outputs, uses, cudarc_operands: Vec::new(), count: 0, wrong_device: None, device }
    }

    /// Returns the name of the operand at `position` for an error message, such as "argument 2".
    pub(crate) fn operand(&self, position: usize) -> String {
        match position.checked_sub(self.count - self.outputs.len()) {
            None => format!("argument {}", position + 1),
            Some(output) => format!("output {}", output + 1),
        }
    }

    /// Fails if an operand belongs to another device than the kernel.
    #[inline]
    pub(super) fn check_devices(&self) -> Result<(), String> {
        self.wrong_device
            .map_or(Ok(()), |(position, device)| Err(self.describe_wrong_device(position, device)))
    }

    #[cold]
    fn describe_wrong_device(&self, position: usize, device: &Device) -> String {
        let [theirs, ours] = [device, self.device].map(|device| device.driver.properties().ordinal);
        format!(
            "{} belongs to another `Cuda` (device {theirs}) than the kernel (device {ours}); copy it over with \
             `copy_from_async`, or share one `Cuda` by cloning it",
            self.operand(position)
        )
    }

    #[inline]
    fn value<T: Element>(&mut self, value: &T) {
        value.__scalars(0, &mut |_, scalar| self.words.push(scalar.bits()));
        self.count += 1;
    }

    /// Adds an operand that uses a resource, and whose parameters are `words`.
    #[inline(always)]
    fn resource(&mut self, used: Use<'a>, words: &[u64]) {
        if !std::ptr::eq(&*used.resource.device, self.device) {
            self.wrong_device.get_or_insert((self.count, &used.resource.device));
        }
        words.iter().for_each(|&word| self.words.push(word));
        self.uses.push(used);
        self.count += 1;
    }

    #[inline(always)]
    fn array<T>(&mut self, CUDASlice { span, len, .. }: CUDASlice<'a, T>, access: Access) {
        self.resource(span.used(access), &[span.address(), len as u64]);
    }

    fn image<T: Texel>(&mut self, texture: &'a Texture<T>, access: Access) {
        let object = if access == Access::Read { texture.sampled } else { texture.surface };
        self.resource(
            texture.resource.used(access),
            &[object, texture.width() as u64, texture.height() as u64],
        );
    }

    #[inline(always)]
    fn output<T>(&mut self, CUDASlice { span, len, .. }: CUDASlice<'a, T>) {
        self.resource(span.overwritten(), &[]);
        self.outputs.push((span.address(), len as u64));
    }
}

/// A cudarc slice among a launch's operands. Its address is filled in when the slice is borrowed.
pub(crate) struct CudarcOperand<'a> {
    slice: &'a mut dyn CudarcSlice,
    access: Access,
    /// Fails if the slice's element type cannot be shared with this access.
    check_element: fn(Access) -> Result<()>,
    /// The slice's position among the operands.
    position: usize,
    /// Where the address goes: an index into `outputs` if the slice is an output, and otherwise into `words`.
    index: usize,
}

/// The cudarc slices that one launch has borrowed.
pub(crate) struct SliceBorrows<'a>(Vec<(SliceBorrow<'a>, Access)>);

impl SliceBorrows<'_> {
    /// Hands every slice back to cudarc.
    pub fn end(self) -> Result<()> {
        self.0.into_iter().try_for_each(|(borrowed, _)| borrowed.end())
    }
}

impl<'a> Passed<'a> {
    /// Adds a cudarc slice as an operand, with a placeholder for its address.
    pub(crate) fn cudarc_operand(
        &mut self,
        slice: &'a mut dyn CudarcSlice,
        access: Access,
        check_element: fn(Access) -> Result<()>,
    ) {
        let len = slice.len() as u64;
        let index = if access == Access::Overwrite {
            self.outputs.push((0, len));
            self.outputs.len() - 1
        } else {
            self.words.extend([0, len]);
            self.words.len() - 2
        };
        self.cudarc_operands.push(CudarcOperand {
            slice,
            access,
            check_element,
            position: self.count,
            index,
        });
        self.count += 1;
    }

    /// Borrows each cudarc slice among the operands, and fills in its address.
    pub(crate) fn borrow_cudarc_operands(&mut self, cuda: &Cuda) -> Result<SliceBorrows<'a>> {
        let mut borrows = Vec::new();
        for CudarcOperand { slice, access, check_element, position, index } in
            std::mem::take(&mut self.cudarc_operands)
        {
            let borrowed = check_element(access)
                .and_then(|()| SliceBorrow::new(cuda.device_state(), slice))
                .map_err(|error| error.context(self.operand(position)))?;
            *(if access == Access::Overwrite {
                &mut self.outputs[index].0
            } else {
                &mut self.words[index]
            }) = borrowed.address;
            borrows.push((borrowed, access));
        }
        Ok(SliceBorrows(borrows))
    }

    /// Returns a copy of these operands whose uses include the borrowed slices.
    pub(crate) fn with<'b>(&'b self, borrows: &'b SliceBorrows<'_>) -> Passed<'b> {
        let theirs = borrows.0.iter().map(|(borrowed, access)| borrowed.resource().used(*access));
        Passed {
            words: self.words.clone(),
            outputs: self.outputs.clone(),
            uses: self.uses.iter().copied().chain(theirs).collect(),
            cudarc_operands: Vec::new(),
            ..*self
        }
    }
}

/// A type that can be passed for a kernel parameter of type `P`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a parameter of type `{P}`",
    note = "an element takes a value of its type, a `Pull<T>` takes `<> vector` or `&vector`, and a `Mutable<T>` \
            takes `<:> vector` or `&mut vector`"
)]
pub trait Arg<P> {
    /// Appends this argument to a launch's operands.
    fn pass<'a>(&'a mut self, to: &mut Passed<'a>);
}

macro_rules! args {
    ($($(#[$attribute:meta])* [$($generics:tt)*] $parameter:ty: $argument:ty => |$this:ident, $to:ident| $passed:expr;)*) => {$(
        $(#[$attribute])*
        impl<$($generics)*> Arg<$parameter> for $argument {
            #[inline(always)]
            fn pass<'a>(&'a mut self, to: &mut Passed<'a>) {
                let ($this, $to) = (&*self, to);
                $passed
            }
        }
    )*};
}

args! {
    [T: Element] T: T => |value, to| to.value(value);
    [T: Element] T: &T => |value, to| to.value(*value);
    [V: Readable] Pull<V::Item>: &V => |vector, to| to.array(vector.view(), Access::Read);
    [T: Element] Pull<T>: CUDASlice<'_, T> => |slice, to| to.array(*slice, Access::Read);
    [V: Writable] Mutable<V::Item>: &mut V => |vector, to| to.array(vector.view(), Access::Modify);
    [T: Element] Mutable<T>: CUDASliceMut<'_, T> => |slice, to| to.array(slice.view(), Access::Modify);
    [T: Element] Uniform<T>: &Uniform<T> => |uniform, to| to.array(uniform.0.view(), Access::Read);
    [T: Element] Uniform<T>: &&Uniform<T> => |uniform, to| to.array(uniform.0.view(), Access::Read);
    [T: Element] Uniform<T>: &&mut Uniform<T> => |uniform, to| to.array(uniform.0.view(), Access::Read);
    [T: Texel] Texture<T>: &Texture<T> => |texture, to| to.image(texture, Access::Read);
    [T: Texel] Texture<T>: &&Texture<T> => |texture, to| to.image(texture, Access::Read);
    [T: Texel] Texture<T>: &&mut Texture<T> => |texture, to| to.image(texture, Access::Read);
    [T: Texel] Surface<T>: &mut Texture<T> => |texture, to| to.image(texture, Access::Write);
    // A foreign kernel's pointers.
    #[diagnostic::do_not_recommend]
    [V: Readable] *const V::Item: &V => |vector, to| to.array(vector.view(), Access::Read);
    #[diagnostic::do_not_recommend]
    [T: Element] *const T: CUDASlice<'_, T> => |slice, to| to.array(*slice, Access::Read);
    #[diagnostic::do_not_recommend]
    [V: Writable] *mut V::Item: &mut V => |vector, to| to.array(vector.view(), Access::Modify);
    #[diagnostic::do_not_recommend]
    [T: Element] *mut T: CUDASliceMut<'_, T> => |slice, to| to.array(slice.view(), Access::Modify);
}

/// A kernel's signature, written as a function pointer.
pub trait Signature {
    /// The parameter types, as a tuple.
    type Params;
    /// The return type.
    type Output;
}

/// A tuple with an argument for each of the parameters `P`.
#[diagnostic::on_unimplemented(
    message = "these arguments do not fit a kernel whose parameters are `{P}`",
    note = "pass one argument for each parameter; without the macros they form a tuple, such as `(&xs,)`"
)]
pub trait Args<P> {
    /// Appends these arguments to a launch's operands.
    #[doc(hidden)]
    fn pass<'a>(&'a mut self, to: &mut Passed<'a>);
}

/// A type that can receive the outputs of a kernel that returns `R`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot receive a kernel's `{R}`",
    note = "each `Push<T>` needs a mutable vector or slice of `T`; a kernel that returns nothing takes `exec`"
)]
pub trait Outputs<R> {
    /// Appends these outputs to a launch's operands.
    #[doc(hidden)]
    fn pass<'a>(&'a mut self, to: &mut Passed<'a>);
}

/// The return type of a kernel that has outputs, for which `Kernel::call` can allocate vectors.
#[diagnostic::on_unimplemented(message = "a kernel that returns `{Self}` has no outputs; use `exec`")]
pub trait Returns {
    /// A vector for each output.
    type Vectors;

    /// Allocates a vector for each of `shapes`. A vector is zeroed if the kernel may skip elements, and
    /// otherwise left unfilled.
    #[doc(hidden)]
    fn allocate(pool: &Pool, shapes: &mut dyn Iterator<Item = OutputShape>) -> Result<Self::Vectors>;

    /// Appends `vectors` to a launch's operands, as its outputs.
    #[doc(hidden)]
    fn pass<'a>(vectors: &'a Self::Vectors, to: &mut Passed<'a>);
}

/// The length of one output that `Kernel::call` allocates, and whether the kernel may leave elements
/// unwritten.
pub struct OutputShape {
    pub(super) len: usize,
    pub(super) may_have_holes: bool,
}

macro_rules! outputs {
    ($($(#[$attribute:meta])* [$($generics:tt)*] $result:ty: $output:ty;)*) => {$(
        $(#[$attribute])*
        impl<$($generics)*> Outputs<$result> for $output {
            #[inline(always)]
            fn pass<'a>(&'a mut self, to: &mut Passed<'a>) {
                to.output(Readable::view(self));
            }
        }
    )*};
}

outputs! {
    [V: Writable] Push<V::Item>: &mut V;
    [T: Element] Push<T>: CUDASliceMut<'_, T>;
    #[diagnostic::do_not_recommend]
    [V: Writable] *mut V::Item: &mut V;
    #[diagnostic::do_not_recommend]
    [T: Element] *mut T: CUDASliceMut<'_, T>;
}

impl<T: Element> Returns for Push<T> {
    type Vectors = CUDAVector<T>;

    fn allocate(pool: &Pool, shapes: &mut dyn Iterator<Item = OutputShape>) -> Result<CUDAVector<T>> {
        match shapes.next().expect("a program has a length for each output") {
            OutputShape { len, may_have_holes: true } => pool.vector(len),
            OutputShape { len, .. } => pool.unfilled(len),
        }
    }

    fn pass<'a>(vector: &'a CUDAVector<T>, to: &mut Passed<'a>) {
        to.output(vector.view());
    }
}

/// Implements the traits for the tuples of every length up to that of the list.
macro_rules! tuples {
    () => {};
    ($first:tt $($rest:tt)*) => {
        tuple!($first $($rest)*);
        tuples!($($rest)*);
    };
}

macro_rules! tuple {
    ($(($P:ident $A:ident $a:ident))*) => {
        impl<R, $($P),*> Signature for fn($($P),*) -> R {
            type Params = ($($P,)*);
            type Output = R;
        }

        impl<$($P, $A: Arg<$P>),*> Args<($($P,)*)> for ($($A,)*) {
            #[inline(always)]
            fn pass<'a>(&'a mut self, to: &mut Passed<'a>) {
                let ($($a,)*) = self;
                $(Arg::pass($a, to);)*
            }
        }

        impl<$($P, $A: Outputs<$P>),*> Outputs<($($P,)*)> for ($($A,)*) {
            #[inline(always)]
            fn pass<'a>(&'a mut self, to: &mut Passed<'a>) {
                let ($($a,)*) = self;
                $(Outputs::pass($a, to);)*
            }
        }

        impl<$($P: Element),*> Returns for ($(Push<$P>,)*) {
            type Vectors = ($(CUDAVector<$P>,)*);

            fn allocate(pool: &Pool, shapes: &mut dyn Iterator<Item = OutputShape>) -> Result<Self::Vectors> {
                Ok(($(Push::<$P>::allocate(pool, shapes)?,)*))
            }

            fn pass<'a>(($($a,)*): &'a Self::Vectors, to: &mut Passed<'a>) {
                $(to.output($a.view());)*
            }
        }
    };
}

tuples! {
    (P1 A1 a1) (P2 A2 a2) (P3 A3 a3) (P4 A4 a4) (P5 A5 a5) (P6 A6 a6) (P7 A7 a7) (P8 A8 a8) (P9 A9 a9)
    (P10 A10 a10) (P11 A11 a11) (P12 A12 a12) (P13 A13 a13) (P14 A14 a14) (P15 A15 a15) (P16 A16 a16)
}

impl<R> Signature for fn() -> R {
    type Params = ();
    type Output = R;
}

impl Args<()> for () {
    #[inline]
    fn pass<'a>(&'a mut self, _: &mut Passed<'a>) {}
}

/// Lets the macros borrow a `mut` variable, and reborrow a `&mut` one, with the same tokens.
pub trait Reborrow {
    /// Returns `self`. Method-call syntax supplies the borrow or the reborrow.
    #[inline]
    fn __reborrow(&mut self) -> &mut Self {
        self
    }
}

impl<T: ?Sized> Reborrow for T {}
